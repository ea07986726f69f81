// Package lease gives each source one owner. A lease is a key in a bucket with
// a TTL, which its holder renews by compare-and-swap.
package lease

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish/internal/conn"
)

// pollInterval is how soon a lease is tried again when it may be about to end.
const pollInterval = 200 * time.Millisecond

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
	revision   uint64
	validUntil atomic.Pointer[time.Time]

	ctx     context.Context // ends when the lease is lost or stopped
	cancel  context.CancelFunc
	stopped chan struct{}
}

// Check returns [ErrLost] unless the lease holds. Call it before each write. It
// goes by the clock, because a process that was frozen has not yet heard that it lost the lease.
func (l *Lease) Check() error {
	if l.ctx.Err() != nil || !time.Now().Before(*l.validUntil.Load()) {
		return ErrLost
	}
	return nil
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
	revision, err := l.claim.heldRevision(ctx)
	if err == nil {
		_ = l.claim.Bucket.KV.Delete(ctx, l.claim.key(), jetstream.LastRevision(revision))
	}
}

// write stores the lease once, with the source's present status.
func (l *Lease) write(ctx context.Context) error {
	// Count from before the write, and leave a margin for clocks that run at different rates.
	validUntil := time.Now().Add(l.claim.Bucket.TTL() * 9 / 10)
	revision, err := l.claim.write(ctx, l.revision)
	if err != nil {
		return err
	}
	l.revision = revision
	l.validUntil.Store(&validUntil)
	return nil
}

// keepRenewing renews three times per TTL, and whenever the source's status changes.
func (l *Lease) keepRenewing() {
	monitor := l.claim.Monitor
	defer close(l.stopped)
	defer monitor.Owning(false)
	defer l.cancel()
	period := l.claim.Bucket.TTL() / 3
	for {
		next := time.Now().Truncate(period).Add(period) // all leases renew together, so the process wakes less often
		select {
		case <-l.ctx.Done():
			return
		case <-monitor.Changed():
		case <-time.After(time.Until(next)):
		}
		if err := l.renew(period); err != nil {
			if l.ctx.Err() == nil {
				monitor.Log.Warn("lost the lease", "error", err)
			}
			return
		}
	}
}

// renew tries to write the lease for as long as it holds.
func (l *Lease) renew(period time.Duration) error {
	ctx, cancel := context.WithDeadline(l.ctx, *l.validUntil.Load())
	defer cancel()
	for {
		err := l.renewOnce(ctx, min(period, conn.RequestTimeout))
		if err == nil || errors.Is(err, ErrOwned) {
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
