package x

import (
	"context"
	"errors"
	"strings"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/resume"
	"github.com/feedgate/feedgate/schema"
)

var errRunEnded = errors.New("the source's run has ended")

// A lateStore lets a retry, on its own goroutine, store events between the live
// ones. The memory and the outbox belong to the run's loop, so each call is
// carried out there, as a task.
type lateStore struct {
	tasks  chan<- func()
	memory *resume.Memory
	outbox *outbox
	// liveSubjects has the events that the loop has stored since the retry
	// began, which the retry's view of the stream lacks. It is nil between retries.
	liveSubjects map[string]struct{}
}

// noteLive is called by the loop for each event that it stores.
func (l *lateStore) noteLive(subject string) {
	if l.liveSubjects != nil {
		l.liveSubjects[strings.Clone(subject)] = struct{}{}
	}
}

// begin returns once the stream has every event that came before the retry.
func (l *lateStore) begin(ctx context.Context) error {
	return l.onLoop(ctx, func() { l.liveSubjects = map[string]struct{}{} })
}

func (l *lateStore) end(ctx context.Context) error {
	return l.onLoop(ctx, func() { l.liveSubjects = nil })
}

// store stores the events that no live one has overtaken, and counts those that no erasure dropped.
func (l *lateStore) store(ctx context.Context, items []decode.Item) (stored int, err error) {
	err = l.onLoop(ctx, func() {
		var appended []*schema.XEvent
		for i := range items {
			e := &items[i].Event
			_, overtaken := l.liveSubjects[e.Subject]
			if overtaken && e.Data.Op != schema.OpDelete {
				continue
			}
			firstInStream := e.Data.First
			isNew := l.memory.Admit(e)
			if isNew {
				e.Data.First = firstInStream // the memory does not reach as far back
				l.outbox.addLateEvent(e)
				appended = append(appended, e)
			}
		}
		l.outbox.flush() // the log learns of an erased author's posts as it drops them
		erased := l.outbox.log.Limits().Erased
		for _, e := range appended {
			if !erased(ingest.EventRecord(e)) {
				stored++
			}
		}
	})
	return stored, err
}

// onLoop has the loop run task and flush the outbox, and waits for both.
func (l *lateStore) onLoop(ctx context.Context, task func()) error {
	flushed := make(chan bool, 1)
	withFlush := func() {
		defer close(flushed) // also if the task panics
		task()
		l.outbox.flush()
		flushed <- l.outbox.err == nil
	}
	select {
	case l.tasks <- withFlush:
	case <-ctx.Done():
		return errRunEnded
	}
	if ok := <-flushed; !ok {
		return errRunEnded
	}
	return nil
}
