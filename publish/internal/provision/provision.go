// Package provision creates the streams and buckets that are missing, and
// reviews those that exist. It never alters one.
package provision

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/schema"
)

// Settings apply when a stream or a bucket is created. Zero values mean the defaults.
type Settings struct {
	Replicas        int
	DuplicateWindow time.Duration
	MaxAge          time.Duration
	MaxBytes        int64
	LeaseTTL        time.Duration
	LeasesInMemory  bool
	// SyncsAlways says that the server syncs each write, which only atomic batches make fast.
	SyncsAlways bool
}

// Reach returns an error unless JetStream answers.
func Reach(ctx context.Context, c *conn.Conn) error {
	_, err := c.JS.AccountInfo(ctx)
	switch domain := c.JS.Options().Domain; {
	case err == nil:
		return nil
	case domain != "" && errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		// Not a setup error: a leaf node says the same while its link is down.
		return fmt.Errorf("nothing answers for the JetStream domain %s: check nats.domain, and the server's link to that domain", domain)
	}
	return c.Explain("reach JetStream", err)
}

// EnsureAll creates the buckets, and the streams of these kinds, if they are missing.
func EnsureAll(ctx context.Context, c *conn.Conn, settings Settings, kinds []schema.Kind) error {
	if err := Reach(ctx, c); err != nil {
		return err
	}
	for _, kind := range kinds {
		if _, err := EnsureStream(ctx, c, settings, kind); err != nil {
			return err
		}
	}
	_, err := EnsureBuckets(ctx, c, settings)
	return err
}

// codeInvalidConfig is the server's answer to a setting that it or its limits forbid.
const codeInvalidConfig jetstream.ErrorCode = 10052

func explainCreate(c *conn.Conn, what string, err error) error {
	switch conn.ErrorCode(err) {
	case conn.CodeSubjectOverlap:
		return conn.SetupErrorf("create %s: %w: set nats.prefix, or take those subjects from the other stream", what, err)
	case conn.CodeNotClustered:
		return conn.SetupErrorf("create %s: %w: set nats.replicas to 1, or use a cluster", what, err)
	case conn.CodeStorageTooSmall:
		return conn.SetupErrorf("create %s: %w: lower nats.max_bytes, or give JetStream more storage", what, err)
	case conn.CodeMaxBytesRequired:
		return conn.SetupErrorf("create %s: %w: set nats.max_bytes", what, err)
	case conn.CodeTooManyStreams:
		return conn.SetupErrorf("create %s: %w: feedgate needs one for each kind of source, and three for its buckets", what, err)
	case codeInvalidConfig:
		return conn.SetupErrorf("create %s: %w: change that setting in the config's nats section, or the server's limit", what, err)
	case conn.CodeNoPeers: // the cluster may still be forming
		return fmt.Errorf("create %s: %w: nats.replicas needs as many running servers", what, err)
	}
	return c.Explain("create "+what, err)
}
