package publish

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/singleflight"
)

// A writer is what a process's sources share of one stream. They take turns,
// so they know the sequence to expect and never collide.
type writer struct {
	link   *link
	census singleflight.Group

	// turn is a fair lock on the fields below it.
	turn chan struct{}
	wire wire
	// last is the stream's last sequence, as far as this process knows.
	last uint64
	// surprises counts the times that last turned out to be wrong.
	surprises uint64

	mu       sync.Mutex
	sessions map[*session]struct{}
}

func newWriter(l *link, stream, prefix string) *writer {
	return &writer{
		link: l, turn: make(chan struct{}, 1), wire: wire{stream: stream, prefix: prefix},
		sessions: map[*session]struct{}{},
	}
}

// inTurn calls f when no other source of this process is writing.
func (w *writer) inTurn(ctx context.Context, f func() error) error {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
		return f()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// observe takes the broker's word for the last sequence. It needs the turn.
func (w *writer) observe(last uint64) {
	if last != w.last {
		w.last = last
		w.surprises++
	}
}

// inspect asks the broker about the stream. It needs the turn.
func (w *writer) inspect(ctx context.Context) (*jetstream.StreamInfo, error) {
	s, err := openStream(ctx, w.link, w.wire.stream)
	if err != nil {
		return nil, fmt.Errorf("inspect stream %s: %w", w.wire.stream, err)
	}
	w.observe(s.CachedInfo().State.LastSeq)
	return s.CachedInfo(), nil
}

// join makes the session known until leave is called.
func (w *writer) join(s *session) (leave func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sessions[s] = struct{}{}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.sessions, s)
	}
}

func (w *writer) joined() []*session {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.sessions))
}

// interrupt sends every source through recovery.
func (w *writer) interrupt(cause error) {
	for _, s := range w.joined() {
		s.fail(cause)
	}
}
