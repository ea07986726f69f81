// Package lease gives each source one owner. A lease is a key in a bucket with
// a TTL, which its holder renews by compare-and-swap.
//
// Full storage refuses renewals too. The lease is then suspended instead of
// lost: its holder writes nothing, but keeps the source's state in memory. That
// state covers records that no checkpoint does, and a purge may remove them.
package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish/internal/conn"
)

const (
	// pollInterval is how soon a lease is tried again when it may be about to end.
	pollInterval = 200 * time.Millisecond
	// refusedInterval is how soon it is tried again after the broker had no room for it.
	refusedInterval = 500 * time.Millisecond
)

var (
	// ErrOwned means that another process holds the source's lease.
	ErrOwned = errors.New("the source has an owner")
	// ErrLost means that this process no longer holds the lease.
	ErrLost = errors.New("lost the source's lease")
)

// A Lease is the right to write one source's records and checkpoints. A
// goroutine renews it until it is lost, stopped or released.
type Lease struct {
	claim Claim
	// revision belongs to the renewing goroutine until that has ended.
	revision uint64
	state    atomic.Pointer[state]
	reported sync.Once

	ctx     context.Context // ends when the lease is lost or stopped
	cancel  context.CancelFunc
	stopped chan struct{}
}

// A state is what the last writes of the lease have shown.
type state struct {
	validUntil time.Time
	// term counts the times that the lease was written when it did not hold.
	term uint64
	// refusal is why the broker takes no renewal, or nil.
	refusal error
}

// Check returns nil if the lease holds, a [conn.FullError] if it is suspended,
// and otherwise [ErrLost]. Call it before each write. It goes by the clock,
// because a process that was frozen has not yet heard that it lost the lease.
//
// The term changes when the lease holds again after a lapse. Another process
// may have owned the source in between.
func (l *Lease) Check() (term uint64, err error) {
	s := l.state.Load()
	switch {
	case l.ctx.Err() != nil:
		return s.term, ErrLost
	case time.Now().Before(s.validUntil):
		return s.term, nil
	}
	return s.term, cmp.Or(s.refusal, ErrLost)
}

// Lost is closed when the lease is lost or stopped.
func (l *Lease) Lost() <-chan struct{} { return l.ctx.Done() }

// Stop ends the renewals, and leaves the key to expire.
func (l *Lease) Stop() {
	l.cancel()
	<-l.stopped
}

// Release lets a standby take over at once. If that fails, the lease expires.
func (l *Lease) Release() {
	l.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	// A renewal that Stop gave up on may still land between the read and the delete.
	for range 2 {
		revision, err := l.claim.heldRevision(ctx)
		if err != nil {
			return
		}
		if err := l.claim.Bucket.KV.Delete(ctx, l.claim.key(), jetstream.LastRevision(revision)); err == nil {
			return
		}
	}
}

// write stores the lease once, with the source's present status.
func (l *Lease) write(ctx context.Context) error {
	// Count from before the write, and leave a margin for clocks that run at different rates.
	validUntil := time.Now().Add(l.claim.Bucket.TTL() * 9 / 10)
	revision, err := l.claim.write(ctx, l.revision)
	next := *l.state.Load()
	switch {
	case conn.IsFull(err):
		next.refusal = err
	case err != nil:
		return err
	default:
		if !time.Now().Before(next.validUntil) {
			next.term++
		}
		next.validUntil = validUntil
		next.refusal = nil
		l.revision = revision
	}
	l.state.Store(&next)
	return err
}

// reportOwner tells the monitor, once, that this process owns the source.
func (l *Lease) reportOwner() { l.reported.Do(func() { l.claim.Monitor.Owning(true) }) }

// start begins the renewals.
func (l *Lease) start(ctx context.Context) {
	l.ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	l.stopped = make(chan struct{})
	go l.keepRenewing()
}

// keepRenewing renews three times per TTL, and whenever the source's status changes.
func (l *Lease) keepRenewing() {
	monitor := l.claim.Monitor
	defer close(l.stopped)
	defer monitor.Owning(false)
	defer l.cancel()
	for {
		var err error
		if l.state.Load().refusal != nil {
			err = l.awaitRoom()
		} else {
			err = l.renewWhenDue()
		}
		if l.ctx.Err() != nil {
			return
		}
		if err != nil && !conn.IsFull(err) {
			monitor.Log.Warn("lost the lease", "error", err)
			return
		}
	}
}

// renewWhenDue waits for the next renewal, and then tries for as long as the lease holds.
func (l *Lease) renewWhenDue() error {
	period := l.claim.Bucket.TTL() / 3
	due := time.Now().Truncate(period).Add(period) // all leases renew together, so the process wakes less often
	select {
	case <-l.ctx.Done():
		return ErrLost
	case <-l.claim.Monitor.Changed():
	case <-time.After(time.Until(due)):
	}

	ctx, cancel := context.WithDeadline(l.ctx, l.state.Load().validUntil)
	defer cancel()
	for {
		err := l.renewOnce(ctx, min(period, conn.RequestTimeout))
		if err == nil || errors.Is(err, ErrOwned) || conn.IsFull(err) {
			return err
		}
		if retry.Sleep(ctx, min(pollInterval, period/4)) != nil {
			return err
		}
	}
}

func (l *Lease) renewOnce(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := l.write(ctx)
	if !errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		return err
	}
	// The newer revision may be our own write, whose reply was lost.
	revision, readErr := l.claim.heldRevision(ctx)
	if readErr == nil {
		l.revision = revision
	}
	return errors.Join(err, readErr)
}

// awaitRoom tries to write a refused lease until that works, or another process
// has taken it. Other errors do not end the wait, because a full cluster also keeps changing its leaders.
func (l *Lease) awaitRoom() error {
	defer answerTools(l.claim)()
	defer l.claim.OnRefusal(nil)
	for {
		l.claim.OnRefusal(l.state.Load().refusal)
		if err := retry.Sleep(l.ctx, min(refusedInterval, l.claim.Bucket.TTL()/4)); err != nil {
			return err
		}
		err := l.takeOnce(l.ctx)
		if err == nil {
			l.reportOwner()
		}
		if err == nil || errors.Is(err, ErrOwned) {
			return err
		}
	}
}

// takeOnce writes the lease if it is free, or this holder's.
func (l *Lease) takeOnce(ctx context.Context) error {
	current, revision, err := l.claim.read(ctx)
	if err != nil {
		return err
	}
	if current != nil && current.Token != l.claim.Holder.Token {
		return fmt.Errorf("%w: %q", ErrOwned, current.Owner)
	}
	l.revision = revision
	return l.write(ctx)
}
