package publish

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/publish/internal/checkpoint"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

const (
	// auditInterval is how often the open logs are compared with the broker.
	auditInterval = 5 * time.Second
	// auditSample is how many checkpoints an audit reads, unless one of them is gone.
	auditSample = 20
	// indexIdle is how long the recovery index is kept for sources that may still come.
	indexIdle = time.Minute
	// maxReplay is how many records of other sources a quiet source lets pile up
	// behind its checkpoint. Its next recovery has to pass over them.
	maxReplay = 5000
	// holdMemory is how long an idle source stays held back after its last failed write.
	holdMemory = 3 * conn.RequestTimeout
)

// audit looks after quiet sources. They make no append that could tell them
// that their stream was cut short or replaced, or that their checkpoint is gone.
func (s *sharedStream) audit(ctx context.Context) {
	s.index.DropIfUnused(indexIdle)
	logs := s.openLogs()
	if len(logs) == 0 {
		return
	}
	current, err := s.writer.Sync(ctx, logs[0].stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		s.interrupt(err)
	}
	if err != nil {
		return
	}
	if err := s.checkSettings(current); err != nil {
		s.interrupt(err)
		return
	}
	rand.Shuffle(len(logs), func(i, j int) { logs[i], logs[j] = logs[j], logs[i] })
	anyGone := false
	for i, l := range logs {
		err := l.audit(current, i < auditSample || anyGone)
		anyGone = anyGone || errors.Is(err, checkpoint.ErrGone)
	}
}

// audit makes the log fail if its stream was cut short or replaced, or if its
// checkpoint is gone. It skips a source that is in the middle of a call, which
// will find that out by itself.
func (l *sourceLog) audit(current *stream.Stream, readCheckpoint bool) error {
	if !l.mu.TryLock() {
		return nil
	}
	defer l.mu.Unlock()
	if !l.recovered || l.ctx.Err() != nil {
		return nil
	}
	l.holds.forgetIfQuiet(holdMemory)
	err := l.verify(current)
	if err == nil && readCheckpoint && errors.Is(l.checkpoints.Confirm(l.ctx), checkpoint.ErrGone) {
		err = checkpoint.ErrGone
	}
	if err != nil && !conn.IsFull(err) && !errors.Is(err, errLeaseLapsed) {
		l.fail(err)
	}
	return err
}

func (l *sourceLog) verify(current *stream.Stream) error {
	saved := l.checkpoints.Saved()
	if !current.Info().Created.Equal(saved.StreamCreated) {
		return errors.New("the stream was recreated")
	}
	if err := l.confirmTerm(); err != nil {
		return err
	}
	if err := l.appender.Verify(l.ctx); err != nil {
		return err
	}
	mark := l.appender.Mark()
	if mark.Sequence != saved.Sequence || mark.Through < saved.Through+maxReplay {
		return nil
	}
	return l.checkpoints.Rewrite(l.ctx, mark.Through)
}
