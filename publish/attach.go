package publish

import (
	"context"
	"errors"
	"fmt"

	"github.com/feedgate/feedgate/publish/embedded"
	"github.com/feedgate/feedgate/publish/internal/conn"
)

// ErrNotStarted means that the embedded server is not running and has no data yet.
var ErrNotStarted = errors.New("no gateway is running, and none has run here")

// Attach connects a tool, once, and creates nothing. With embedded settings it
// joins the running gateway's server, or else opens the data directory itself.
func Attach(ctx context.Context, opts Options) (*Broker, error) {
	b := newBroker(opts)
	var err error
	if opts.NATS.UsesEmbedded() {
		err = b.attachEmbedded(ctx)
	} else {
		_, err = b.dialer.Conn()
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Offline reports whether a tool has opened the data directory itself. No
// records can arrive then, and no gateway can start until Close.
func (b *Broker) Offline() bool { return b.embedded != nil && !b.embedded.Listening() }

// AwaitClaim returns when a gateway wants the data directory that an
// [Broker.Offline] tool has open, or ctx ends.
func (b *Broker) AwaitClaim(ctx context.Context) { b.dataDir().AwaitClaim(ctx) }

func (b *Broker) dataDir() embedded.DataDir { return embedded.DataDir(b.opts.Embedded.DataDir) }

func (b *Broker) attachEmbedded(ctx context.Context) error {
	c, err := b.dialer.Conn()
	switch {
	case conn.IsSetupError(err):
		return err
	case err != nil: // no gateway is on the port
		return b.openOffline(ctx)
	case c.NATS.ConnectedServerName() != embedded.ServerName:
		return fmt.Errorf("the NATS server on %s is not feedgate's embedded one: to use it, set NATS_URL or nats.url; "+
			"otherwise change embedded.listen", b.opts.Embedded.Listen)
	}
	return nil
}

func (b *Broker) openOffline(ctx context.Context) error {
	dir := b.dataDir()
	if !dir.HasData() {
		return fmt.Errorf("%w (tried %s and %s): start `feedgate run`, or name the broker with --config or NATS_URL",
			ErrNotStarted, b.opts.Embedded.Listen, dir)
	}
	if dir.BelongsToAnotherUser() {
		return fmt.Errorf("no gateway is running, and %s belongs to another user: run this command as that user", dir)
	}
	if err := b.startEmbedded(ctx, true); err != nil {
		return err
	}
	_, err := b.dialer.Conn()
	return err
}

// checkSameGateway keeps a tool from changing the gateway that happens to be on
// the port, when the config's own data lies elsewhere.
func (b *Broker) checkSameGateway() error {
	dir := b.dataDir()
	if b.opts.NATS.UsesEmbedded() && b.embedded == nil && dir.HasData() && !dir.InUse() {
		return fmt.Errorf("the gateway on %s does not use the data directory %s: to change that gateway's data, give its --config; "+
			"to change this directory's, stop it first", b.opts.Embedded.Listen, dir)
	}
	return nil
}
