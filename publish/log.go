package publish

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish/internal/appender"
	"github.com/feedgate/feedgate/publish/internal/attachment"
	"github.com/feedgate/feedgate/publish/internal/checkpoint"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/lease"
	"github.com/feedgate/feedgate/publish/internal/recovery"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

const (
	// drainTimeout is how long a source may go on writing after shutdown began.
	drainTimeout = 5 * time.Second
	// fullRetry is how often a broker with no room is tried again.
	fullRetry = 500 * time.Millisecond
	// maxReplay is how many records of other sources a quiet source lets pile up
	// behind its checkpoint. Its next recovery has to pass over them.
	maxReplay = 5000
)

var errNotRecovered = errors.New("the log was used before Recover")

// A sourceLog is an [ingest.Log]: one owner's writing, from a recovery until the first failure.
type sourceLog struct {
	monitor *ingest.Monitor
	lease   *lease.Lease
	shared  *sharedStream
	stream  *stream.Stream
	// requests delivers commands to the source.
	requests chan ingest.Request
	// seeking is true while a person moves the source's position.
	seeking bool

	// ctx ends at the first failure, which is its cause.
	ctx  context.Context
	fail context.CancelCauseFunc
	// sourceCtx is the source's context. It ends with ctx, and also when shutdown begins.
	sourceCtx context.Context

	// mu guards the fields below it, so that the audit can run between the source's calls.
	mu          sync.Mutex
	recovered   bool
	appender    *appender.Appender
	checkpoints *checkpoint.Store
}

func newSourceLog(m *ingest.Monitor, held *lease.Lease, shared *sharedStream, s *stream.Stream, cursors *stream.Bucket) *sourceLog {
	l := &sourceLog{monitor: m, lease: held, shared: shared, stream: s, requests: make(chan ingest.Request)}
	names := s.Conn().Names
	checkLease := func() error { return l.lease.Check() }
	l.appender = appender.New(appender.Options{
		Writer: shared.writer, Stream: s, Monitor: m, CheckLease: checkLease, AwaitRoom: l.awaitRoom,
		Subject: func(r *ingest.Record) string { return names.Subject(r.Type) },
	})
	l.checkpoints = checkpoint.NewStore(checkpoint.Options{Bucket: cursors, Monitor: m, CheckLease: checkLease})
	return l
}

// run calls use, and makes the log fail when the lease or the connection is
// lost, or when shutdown takes too long. It returns the log's failure, if any.
func (l *sourceLog) run(ctx context.Context, use func(context.Context, *sourceLog) error) error {
	l.ctx, l.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	sourceCtx, stopSource := context.WithCancel(l.ctx)
	l.sourceCtx = sourceCtx
	leaseLost := l.lease.Lost()
	var watching sync.WaitGroup
	watching.Go(func() {
		defer stopSource()
		select {
		case <-l.ctx.Done():
		case <-leaseLost:
			l.fail(lease.ErrLost)
		case <-ctx.Done():
			stopSource()
			_ = retry.Sleep(l.ctx, drainTimeout) // it ends early once the source has returned
			l.fail(errors.New("the broker did not answer in time for shutdown"))
		}
	})
	defer watching.Wait()
	defer l.fail(nil)
	defer l.monitor.Held(nil)
	l.shared.add(l)
	defer l.shared.remove(l)

	err := use(sourceCtx, l)
	if cause := context.Cause(l.ctx); cause != nil {
		return cause
	}
	return err
}

// guard runs one call of the Log. If the call fails, so does every later one.
func (l *sourceLog) guard(call func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	if err := call(); err != nil {
		l.fail(err)
		return context.Cause(l.ctx)
	}
	return nil
}

func (l *sourceLog) Recover(state ingest.State) error {
	return l.guard(func() error {
		current, err := l.appender.Begin(l.ctx)
		if err != nil {
			return err
		}
		r := recovery.Recovery{Stream: current, Checkpoints: l.checkpoints, Index: &l.shared.index, Monitor: l.monitor}
		result, err := r.Run(l.ctx, state)
		if err != nil {
			return err
		}
		l.appender.Resume(result.Mark)
		if result.Gap != nil {
			if err := l.append([]ingest.Record{*result.Gap}, nil); err != nil {
				return err
			}
			if err := state.Apply(result.Gap.Body); err != nil {
				return err
			}
		}
		l.recovered = true
		l.monitor.Recovered()
		return nil
	})
}

func (l *sourceLog) Append(records []ingest.Record, sent func()) error {
	return l.guard(func() error {
		if !l.recovered {
			return errNotRecovered
		}
		return l.append(records, sent)
	})
}

func (l *sourceLog) Save(state ingest.Checkpoint) error {
	return l.guard(func() error {
		if !l.recovered {
			return errNotRecovered
		}
		if l.seeking {
			return l.checkpoints.SaveWithoutFallbacks(l.ctx, l.appender.Mark(), state)
		}
		return l.checkpoints.Save(l.ctx, l.appender.Mark(), state)
	})
}

func (l *sourceLog) Limits() ingest.Limits {
	return ingest.Limits{MaxRecord: l.stream.MaxBody(), Bucket: l.stream.Conn().Names.RejectedBucket()}
}

func (l *sourceLog) Requests() <-chan ingest.Request { return l.requests }

func (l *sourceLog) append(records []ingest.Record, sent func()) error {
	if err := l.storeAttachments(records); err != nil {
		return err
	}
	if err := l.appender.Append(l.ctx, records, sent); err != nil {
		return err
	}
	l.monitor.Held(nil)
	return nil
}

// storeAttachments runs before the records that name them are stored.
func (l *sourceLog) storeAttachments(records []ingest.Record) error {
	for i := range records {
		if records[i].Attachment == nil {
			continue
		}
		bucket := l.Limits().Bucket
		err := attachment.Put(l.ctx, l.stream, records[i].Attachment)
		switch code := conn.ErrorCode(err); {
		case code == conn.CodeTooManyStreams, code == conn.CodeMaxBytesRequired:
			// No retry can create the bucket, and bad input must not stop the source.
			l.monitor.Log.Error("cannot keep rejected bytes; create the object store with `nats object add`", "bucket", bucket, "error", err)
		case err != nil:
			return l.stream.Conn().Explain("keep rejected bytes in bucket "+bucket, err)
		}
	}
	return nil
}

// awaitRoom reports the source as held back, and waits a moment. It fails if the gateway is shutting down.
func (l *sourceLog) awaitRoom(cause error) error {
	l.monitor.Held(cause)
	return retry.Sleep(l.sourceCtx, fullRetry)
}

// audit makes the log fail if its stream was cut short or replaced. It skips a
// source that is in the middle of a call, which will find that out by itself.
func (l *sourceLog) audit(current *stream.Stream) {
	if !l.mu.TryLock() {
		return
	}
	defer l.mu.Unlock()
	if !l.recovered || l.ctx.Err() != nil {
		return
	}
	if err := l.verify(current); err != nil {
		l.fail(err)
	}
}

func (l *sourceLog) verify(current *stream.Stream) error {
	saved := l.checkpoints.Saved()
	if !current.Info().Created.Equal(saved.StreamCreated) {
		return errors.New("the stream was recreated")
	}
	if err := l.appender.Verify(l.ctx); err != nil {
		return err
	}
	mark := l.appender.Mark()
	if mark.Sequence != saved.Sequence || mark.Through < saved.Through+maxReplay {
		return nil
	}
	saved.Through = mark.Through
	return l.checkpoints.Write(l.ctx, saved)
}
