// Package inspect is the view of the broker behind `status`, `tail`,
// `rejected`, `doctor` and the broker's metrics. It only reads, apart from a test
// value that [Inspector.Diagnose] stores and removes.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/publish/embedded"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/provision"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// ErrNoStream means that a kind's stream does not exist, as when no source of that kind has run.
var ErrNoStream = jetstream.ErrStreamNotFound

// Options are filled in by publish.Broker.Inspect.
type Options struct {
	Dialer   *conn.Dialer
	Settings provision.Settings
	// Kinds are the kinds of source in the config.
	Kinds []schema.Kind
	// Embedded is nil unless this process runs the server.
	Embedded *embedded.Server
	// URL is the broker's address, without credentials.
	URL string
	Log *slog.Logger
}

// An Inspector reads a broker. It is safe for concurrent use.
type Inspector struct{ opts Options }

// New returns an Inspector.
func New(opts Options) *Inspector { return &Inspector{opts: opts} }

// openStream opens the kind's stream, and does not create it.
func (in *Inspector) openStream(ctx context.Context, kind schema.Kind) (*stream.Stream, error) {
	c, err := in.opts.Dialer.Conn()
	if err != nil {
		return nil, err
	}
	name := c.Names.Stream(kind)
	s, err := stream.Open(ctx, c, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("open stream %s: %w: `feedgate run` creates it for a source of this kind; if that has run, check nats.prefix", name, err)
	}
	if err != nil {
		return nil, c.Explain("open stream "+name, err)
	}
	return s, nil
}
