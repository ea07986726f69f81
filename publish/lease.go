package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/retry"
)

// leasePoll is how soon a lease is tried again when it may be about to end.
const leasePoll = 200 * time.Millisecond

// ErrOwned means that another process holds the source's lease.
var ErrOwned = errors.New("the source has an owner")

var errLeaseLost = errors.New("lost the source's lease")

// A holder is the value of a lease. It carries the status, so that tools need
// only the broker.
type holder struct {
	// Owner is the host and the process id.
	Owner string `json:"owner"`
	// Token tells two owners apart when those are the same.
	Token  string        `json:"token"`
	Status status.Status `json:"status"`
}

// A lease is the right to write one source's records and checkpoints.
type lease struct {
	bucket  bucket
	holder  holder
	monitor *ingest.Monitor

	revision uint64
	until    atomic.Pointer[time.Time]

	// ctx ends when the lease is lost or released, and done closes after it.
	ctx  context.Context
	end  context.CancelCauseFunc
	done chan struct{}
}

// valid is checked before each write, by the clock: a process that was frozen
// has not yet heard that it lost the lease.
func (l *lease) valid() error {
	if l.ctx.Err() != nil || !time.Now().Before(*l.until.Load()) {
		return errLeaseLost
	}
	return nil
}

// take acquires the lease and starts renewing it, or returns ErrOwned.
func (l *lease) take(ctx context.Context) error {
	if err := l.refresh(ctx, true); err != nil {
		return err
	}
	if err := l.write(ctx); errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		return ErrOwned
	} else if err != nil {
		return err
	}
	l.ctx, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
	l.done = make(chan struct{})
	l.monitor.Owning(true)
	go l.keep()
	return nil
}

// await stands by until take succeeds.
func (l *lease) await(ctx context.Context) error {
	err := l.take(ctx)
	if !errors.Is(err, ErrOwned) {
		return err
	}
	l.monitor.Owning(false)
	l.monitor.Log.Info("standing by", "reason", err)
	watcher, err := l.bucket.Watch(ctx, l.monitor.Origin.Name, jetstream.UpdatesOnly(), jetstream.MetaOnly())
	if err != nil {
		return fmt.Errorf("watch the lease: %w", err)
	}
	defer func() { _ = watcher.Stop() }() // the broker also removes it when idle
	for wait := leasePoll; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case entry, open := <-watcher.Updates():
			if !open {
				return errDisconnected
			}
			if entry != nil && entry.Operation() == jetstream.KeyValuePut {
				wait = l.bucket.ttl() / 2 // the owner lives, and renews sooner than that
				continue
			}
		case <-time.After(wait): // no watcher is told of an expiry
		}
		if err := l.take(ctx); !errors.Is(err, ErrOwned) {
			return err
		}
		wait = leasePoll
	}
}

// refresh learns the lease's revision, if it is ours or may be free.
func (l *lease) refresh(ctx context.Context, mayBeFree bool) error {
	value, revision, err := l.bucket.read(ctx, l.monitor.Origin.Name)
	if err != nil {
		return fmt.Errorf("read the lease: %w", err)
	}
	var current holder
	_ = json.Unmarshal(value, &current) // an unreadable lease is somebody's until it expires
	if current.Token != l.holder.Token && (value != nil || !mayBeFree) {
		return fmt.Errorf("%w: %q", ErrOwned, current.Owner)
	}
	l.revision = revision
	return nil
}

func (l *lease) write(ctx context.Context) error {
	l.holder.Status = l.monitor.Status()
	value, err := json.Marshal(l.holder)
	if err != nil {
		return err
	}
	// Counted from before the write, less a margin for the clocks' rates.
	until := time.Now().Add(l.bucket.ttl() * 9 / 10)
	revision, err := l.bucket.Update(ctx, l.monitor.Origin.Name, value, l.revision)
	if err != nil {
		return fmt.Errorf("write the lease: %w", err)
	}
	l.revision = revision
	l.until.Store(&until)
	return nil
}

// keep renews the lease until it is lost or released.
func (l *lease) keep() {
	defer close(l.done)
	defer l.monitor.Owning(false)
	period := l.bucket.ttl() / 3
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-l.monitor.Changed():
		case <-time.After(time.Until(time.Now().Truncate(period).Add(period))): // in step, for fewer wake-ups
		}
		if err := l.renew(period); err != nil {
			if l.ctx.Err() == nil {
				l.monitor.Log.Warn("lost the lease", "error", err)
			}
			l.end(errLeaseLost)
			return
		}
	}
}

// renew tries for as long as the lease holds.
func (l *lease) renew(period time.Duration) error {
	ctx, cancel := context.WithDeadline(l.ctx, *l.until.Load())
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, min(period, requestTimeout))
		err := l.write(attempt)
		if errors.Is(err, jetstream.ErrKeyRevisionMismatch) { // perhaps by our own write, whose reply was lost
			err = errors.Join(err, l.refresh(attempt, false))
		}
		cancel()
		if err == nil || errors.Is(err, ErrOwned) || retry.Sleep(ctx, min(leasePoll, period/4)) != nil {
			return err
		}
	}
}

// stop ends the renewals.
func (l *lease) stop() {
	l.end(errLeaseLost)
	<-l.done
}

// release lets a standby take over at once. If that fails, the lease expires.
func (l *lease) release() {
	l.stop()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if l.refresh(ctx, false) == nil {
		_ = l.bucket.Delete(ctx, l.monitor.Origin.Name, jetstream.LastRevision(l.revision))
	}
}
