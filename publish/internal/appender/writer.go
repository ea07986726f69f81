package appender

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// A Writer is what the sources of one process share of a stream. They take
// turns, so each knows the sequence to expect and they never collide.
type Writer struct {
	// turn is a fair lock on the fields below it.
	turn chan struct{}
	wire wire
	// last is the stream's last sequence, as far as this process knows.
	last uint64
	// resyncs counts the times that last turned out to be wrong.
	resyncs uint64
	// skew is how far the sequence that the broker expects is ahead of last. See correctLast.
	skew uint64
	// synced is the answer to the request that sync sent at syncedAt.
	synced   *stream.Stream
	syncedAt time.Time

	preferAtomic atomic.Bool
}

// NewWriter returns the writer for one stream.
func NewWriter() *Writer { return &Writer{turn: make(chan struct{}, 1)} }

// PreferAtomic chooses atomic batches over fast ingest. A server that syncs every
// write syncs an atomic batch once, and a fast-ingest batch once per message.
func (w *Writer) PreferAtomic() { w.preferAtomic.Store(true) }

// Sync asks the broker where the stream ends, and returns the stream as it is now.
func (w *Writer) Sync(ctx context.Context, s *stream.Stream) (current *stream.Stream, err error) {
	asked := time.Now()
	err = w.inTurn(ctx, func() error {
		current, err = w.sync(ctx, s, asked)
		return err
	})
	return current, err
}

// inTurn calls f when no other source of this process is writing.
func (w *Writer) inTurn(ctx context.Context, f func() error) error {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
		return f()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// sync is Sync for a caller that has the turn, and began to wait for it at asked.
// Sources that wait together share one request.
func (w *Writer) sync(ctx context.Context, s *stream.Stream, asked time.Time) (*stream.Stream, error) {
	if w.syncedAt.After(asked) && w.synced.Conn() == s.Conn() && w.synced.Info().State.LastSeq == w.last {
		return w.synced, nil
	}
	sent := time.Now()
	current, err := s.Reopen(ctx)
	if err != nil {
		return nil, fmt.Errorf("inspect stream %s: %w", s.Name(), err)
	}
	w.synced = current
	w.syncedAt = sent
	w.skew = 0 // the server may have restarted
	w.setLast(current.Info().State.LastSeq)
	return current, nil
}

// correctLast takes the last sequence that the broker named when it refused a
// message. The caller has the turn.
//
// Before nats-server 2.12, an unreplicated stream can also count each message that a full
// account refused. It then expects a higher sequence than its last one, until it restarts.
func (w *Writer) correctLast(ctx context.Context, s *stream.Stream, expected uint64) error {
	last := expected
	if s.Info().Config.Replicas <= 1 && !s.Conn().ServerAtLeast(conn.AtomicSince) {
		current, err := s.Reopen(ctx)
		if err != nil {
			return err
		}
		last = min(last, current.Info().State.LastSeq)
	}
	w.skew = expected - last
	w.setLast(last)
	return nil
}

// setLast records the last sequence that the broker reported. The caller has the turn.
func (w *Writer) setLast(last uint64) {
	if last != w.last {
		w.last = last
		w.resyncs++
	}
}
