// Package provision creates the streams and buckets that are missing, and
// reviews those that exist. It never alters one.
package provision

import (
	"context"
	"fmt"
	"log/slog"
	"time"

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
}

// EnsureAll creates what is missing, and logs the settings that were not applied.
func EnsureAll(ctx context.Context, c *conn.Conn, settings Settings, log *slog.Logger) error {
	if _, err := c.JS.AccountInfo(ctx); err != nil {
		return c.Explain("reach JetStream", err)
	}
	for _, kind := range schema.Kinds() {
		s, err := EnsureStream(ctx, c, settings, kind)
		if err != nil {
			return err
		}
		for _, finding := range ReviewStream(s, settings, kind) {
			log.Warn(finding.Detail, "mend", finding.Hint)
		}
	}
	_, err := EnsureBuckets(ctx, c, settings)
	return err
}

func explainCreate(c *conn.Conn, what string, err error) error {
	switch conn.ErrorCode(err) {
	case conn.CodeSubjectOverlap:
		return conn.SetupErrorf("create %s: %w: set nats.prefix, or take those subjects from the other stream", what, err)
	case conn.CodeNotClustered:
		return conn.SetupErrorf("create %s: %w: set nats.replicas to 1, or use a cluster", what, err)
	case conn.CodeStorageTooSmall:
		return conn.SetupErrorf("create %s: %w: lower nats.max_bytes, or give JetStream more storage", what, err)
	case conn.CodeMaxBytesRequired:
		return conn.SetupErrorf("create %s: %w: set nats.max_bytes, and create the buckets with a limit yourself", what, err)
	case conn.CodeNoPeers: // the cluster may still be forming
		return fmt.Errorf("create %s: %w: nats.replicas needs as many running servers", what, err)
	}
	return c.Explain("create "+what, err)
}
