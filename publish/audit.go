package publish

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/internal/retry"
)

const (
	auditInterval = 5 * time.Second
	// maxReplay is how many of other sources' records a quiet source lets pile
	// up behind its checkpoint. Its recovery has to read them.
	maxReplay = 5000
)

// audit looks after quiet sources, which have no append to tell them that
// their stream was cut short or replaced.
func (b *Broker) audit(ctx context.Context) {
	for retry.Sleep(ctx, auditInterval) == nil {
		for _, w := range b.link.Load().writers {
			if len(w.joined()) > 0 {
				w.audit(ctx)
			}
		}
	}
}

func (w *writer) audit(ctx context.Context) {
	var created time.Time
	err := w.inTurn(ctx, func() error {
		info, err := w.inspect(ctx)
		if err == nil {
			created = info.Created
		}
		return err
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		w.interrupt(err)
	}
	if err != nil {
		return
	}
	for _, s := range w.joined() {
		if !s.mu.TryLock() { // it is busy, and will find out for itself
			continue
		}
		if s.recovered && s.ctx.Err() == nil {
			if err := s.audit(created); err != nil {
				s.fail(err)
			}
		}
		s.mu.Unlock()
	}
}

func (s *session) audit(created time.Time) error {
	if !created.Equal(s.saved.StreamCreated) {
		return errors.New("the stream was recreated")
	}
	w := s.writer
	err := w.inTurn(s.ctx, func() error {
		s.fence.sealed = false // look again
		if err := s.checkFence(); err != nil {
			return err
		}
		if err := s.lease.valid(); err != nil {
			return err
		}
		s.mark.Through, s.fence = w.last, fence{surprises: w.surprises}
		return nil
	})
	if err != nil || s.mark.Sequence != s.saved.Sequence || s.mark.Through < s.saved.Through+maxReplay {
		return err
	}
	next := s.saved
	next.Through = s.mark.Through
	return s.writeCheckpoint(next)
}
