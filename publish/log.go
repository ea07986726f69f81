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
	"github.com/feedgate/feedgate/publish/internal/erasure"
	"github.com/feedgate/feedgate/publish/internal/lease"
	"github.com/feedgate/feedgate/publish/internal/recovery"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

const (
	// drainTimeout is how long a source may go on writing after shutdown began.
	drainTimeout = 5 * time.Second
	// fullRetry is how often a broker with no room is tried again.
	fullRetry = 500 * time.Millisecond
)

var (
	errNotRecovered = errors.New("the log was used before Recover")
	errLeaseLapsed  = errors.New("the lease had lapsed")
)

// logOptions is what a store gives its log.
type logOptions struct {
	monitor    *ingest.Monitor
	lease      *lease.Lease
	holds      *holds
	backup     *checkpoint.Backup
	erasures   *erasure.List
	shared     *sharedStream
	stream     *stream.Stream
	cursors    *stream.Bucket
	firstSight recovery.FirstSight
}

// A sourceLog is an [ingest.Log]: one owner's writing, from a recovery until the first failure.
type sourceLog struct {
	monitor    *ingest.Monitor
	lease      *lease.Lease
	shared     *sharedStream
	stream     *stream.Stream
	cursors    *stream.Bucket
	holds      *holds
	firstSight recovery.FirstSight
	// requests delivers commands to the source.
	requests chan ingest.Request
	// ready is closed once Recover has succeeded.
	ready chan struct{}
	// seeking is true while a person moves the source's position.
	seeking bool

	// ctx ends at the first failure, which is its cause.
	ctx  context.Context
	fail context.CancelCauseFunc
	// sourceCtx is the source's context. It ends with ctx, and also when shutdown begins.
	sourceCtx context.Context

	// mu guards the fields below it, so that the audit can run between the source's calls.
	mu        sync.Mutex
	recovered bool
	// term is the lease's term in which the checkpoint was last written.
	term        uint64
	appender    *appender.Appender
	checkpoints *checkpoint.Store
	erasures    *erasure.List
}

func newSourceLog(opts logOptions) *sourceLog {
	l := &sourceLog{
		monitor: opts.monitor, lease: opts.lease, shared: opts.shared, stream: opts.stream, holds: opts.holds, firstSight: opts.firstSight,
		cursors: opts.cursors, erasures: opts.erasures, requests: make(chan ingest.Request), ready: make(chan struct{}),
	}
	l.term, _ = l.lease.Check() // each write checks the error
	names := opts.stream.Conn().Names
	l.appender = appender.New(appender.Options{
		Writer: opts.shared.writer, Stream: opts.stream, Monitor: opts.monitor, CheckLease: l.checkLease,
		Subject: func(r *ingest.Record) string { return names.RecordSubject(r.Type, opts.monitor.Origin.Name, r.Key) },
	})
	l.checkpoints = checkpoint.NewStore(checkpoint.Options{
		Bucket: opts.cursors, Monitor: opts.monitor, Backup: opts.backup, CheckLease: l.checkLease,
	})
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
		result, err := l.readState(state)
		if err != nil {
			return err
		}
		err = l.write(targetCheckpoint, func() error { return l.checkpoints.Adopt(l.ctx, result.Start) })
		if err != nil {
			return err
		}
		l.recovered = true
		l.appender.Resume(result.Mark, result.Start.MovedAt)
		if err := l.saveErasures(); err != nil {
			return err
		}
		if result.Gap != nil {
			if err := l.append([]ingest.Record{*result.Gap}, nil); err != nil {
				return err
			}
			if err := state.Apply(result.Gap.Body); err != nil {
				return err
			}
		}
		l.monitor.Recovered()
		close(l.ready)
		return nil
	})
}

func (l *sourceLog) readState(state ingest.State) (recovery.Result, error) {
	current, err := l.appender.Begin(l.ctx)
	if err != nil {
		return recovery.Result{}, err
	}
	if err := l.shared.recoveries.Acquire(l.ctx, 1); err != nil {
		return recovery.Result{}, err
	}
	defer l.shared.recoveries.Release(1)
	if err := l.erasures.Load(l.ctx, l.cursors, l.monitor.Origin.Name); err != nil {
		return recovery.Result{}, err
	}
	return recovery.Recovery{
		Stream: current, Checkpoints: l.checkpoints, Monitor: l.monitor, FirstSight: l.firstSight,
		Index: &l.shared.index, Alone: l.shared.stores.Load() <= 1, Erased: l.erasures.Erased.Covers,
	}.Run(l.ctx, l.erasures.Watch(l.monitor.Origin, state))
}

func (l *sourceLog) Append(records []ingest.Record, sent func()) error {
	return l.guard(func() error {
		if !l.recovered {
			return errNotRecovered
		}
		return l.appendUnlessErased(records, sent)
	})
}

func (l *sourceLog) Save(state ingest.Checkpoint) error {
	return l.guard(func() error {
		if !l.recovered {
			return errNotRecovered
		}
		save := l.checkpoints.Save
		if l.seeking {
			save = l.checkpoints.SaveMoved
		}
		return l.write(targetCheckpoint, func() error { return save(l.ctx, l.appender.Mark(), state) })
	})
}

func (l *sourceLog) Limits() ingest.Limits {
	names := l.stream.Conn().Names
	return ingest.Limits{MaxRecord: l.stream.MaxBody(), Bucket: names.RejectedBucket(), Keyed: names.Keyed, Erased: l.hasDropped}
}

func (l *sourceLog) Requests() <-chan ingest.Request { return l.requests }

func (l *sourceLog) append(records []ingest.Record, sent func()) error {
	if len(records) == 0 {
		return nil
	}
	records, err := attachment.PutAll(l.ctx, l.stream, records, l.monitor.Log)
	if err != nil {
		return err
	}
	return l.write(targetStream, func() (err error) {
		records, err = l.appender.Append(l.ctx, records, sent)
		return err
	})
}

// write repeats attempt for as long as the broker has no room, and shows the
// source as held back meanwhile. It gives up when shutdown begins.
func (l *sourceLog) write(t target, attempt func() error) error {
	for {
		err := l.confirmTerm()
		if err == nil {
			err = attempt()
		}
		if errors.Is(err, errLeaseLapsed) {
			continue
		}
		l.holds.note(t, err)
		if !conn.IsFull(err) || l.seeking || retry.Sleep(l.sourceCtx, fullRetry) != nil {
			return err
		}
	}
}

func (l *sourceLog) checkLease() error {
	term, err := l.lease.Check()
	if err == nil && term != l.term {
		return errLeaseLapsed
	}
	return err
}

// confirmTerm makes sure, after the lease has lapsed, that no other process
// owned the source meanwhile. One that did has written the checkpoint.
func (l *sourceLog) confirmTerm() error {
	term, err := l.lease.Check()
	if err != nil || term == l.term {
		return err
	}
	previous := l.term
	l.term = term
	if !l.recovered { // the write that follows is itself a compare-and-swap of the checkpoint
		return nil
	}
	if err := l.checkpoints.Rewrite(l.ctx, l.checkpoints.Saved().Through); err != nil {
		l.term = previous
		return err
	}
	return nil
}
