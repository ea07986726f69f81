package publish

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish/embedded"
	"github.com/feedgate/feedgate/publish/internal/checkpoint"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/erasure"
	"github.com/feedgate/feedgate/publish/internal/lease"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// ErrOwned means that another process holds the source's lease.
var ErrOwned = lease.ErrOwned

// A store is an [ingest.Store]. It keeps what a source needs from one log to the next.
type store struct {
	broker  *Broker
	monitor *ingest.Monitor
	holder  lease.Holder
	// acquire is Claim.Await for a gateway, which stands by, and Claim.Take for a tool, which does not.
	acquire  func(lease.Claim, context.Context) (*lease.Lease, error)
	lease    *lease.Lease
	backup   checkpoint.Backup
	erasures erasure.List
	holds    holds
	// bucketBefore is the cursor bucket that this process had already seen when the source was added, if any.
	bucketBefore *jetstream.StreamInfo
}

// Store returns the place in the broker of the source that m watches. Get the stores of
// all configured sources before using any: a later one is taken for a source that was added.
func (b *Broker) Store(m *ingest.Monitor) ingest.Store {
	b.streams[m.Origin.Kind].stores.Add(1)
	return newStore(b, m, lease.Claim.Await)
}

func newStore(b *Broker, m *ingest.Monitor, acquire func(lease.Claim, context.Context) (*lease.Lease, error)) *store {
	return &store{
		broker: b, monitor: m, holder: lease.NewHolder(), acquire: acquire, bucketBefore: b.opener.bucketSeen(),
		holds: holds{monitor: m, blockedSources: &b.blockedSources},
	}
}

func (st *store) Session(ctx context.Context, run func(context.Context, ingest.Log) error) error {
	started := false
	err := st.withLog(ctx, func(ctx context.Context, l *sourceLog) error {
		commands, err := serveCommands(l, st.holder.Token, l.carryOut)
		if err != nil {
			return err
		}
		defer commands.Close()
		started = true
		return run(ctx, l)
	})
	if ctx.Err() == nil || !started {
		return err
	}
	if conn.IsFull(err) {
		err = st.saveWhatIsStored(ctx, run)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		st.monitor.Log.Warn("could not save the last checkpoint; the next start reads the stream instead", "error", err)
	}
	return err
}

// saveWhatIsStored runs a source that is shutting down once more, so that it
// recovers and saves. Its state had run ahead of a full stream and could not be
// saved, and whoever makes room may purge the records beyond its last checkpoint.
func (st *store) saveWhatIsStored(stopped context.Context, run func(context.Context, ingest.Log) error) error {
	if _, err := st.lease.Check(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(stopped), conn.RequestTimeout)
	defer cancel()
	l, err := st.openLog(ctx)
	if err != nil {
		return err
	}
	return l.run(stopped, func(ctx context.Context, l *sourceLog) error { return run(ctx, l) })
}

func (st *store) KeepOwning(ctx context.Context) {
	for {
		// The source shows why it stopped, which matters more than an outage.
		_ = st.withLog(ctx, func(ctx context.Context, l *sourceLog) error {
			commands, err := serveCommands(l, st.holder.Token, eraseOnly(l))
			if err != nil {
				return err
			}
			defer commands.Close()
			<-ctx.Done()
			return nil
		})
		if retry.Sleep(ctx, time.Second) != nil {
			return
		}
	}
}

func (st *store) Release() {
	if st.lease != nil {
		st.lease.Release()
		st.lease = nil
	}
	st.holds.forget()
}

// withLog waits until this process owns the source, and calls use with a new log.
func (st *store) withLog(ctx context.Context, use func(context.Context, *sourceLog) error) error {
	l, err := st.openLog(ctx)
	if err != nil {
		return err
	}
	return l.run(ctx, use)
}

func (st *store) openLog(ctx context.Context) (*sourceLog, error) {
	b := st.broker
	c, err := b.dialer.Conn()
	if err != nil {
		st.holds.forget() // the outage is the problem now
		if errors.Is(err, embedded.ErrCannotWrite) {
			st.holds.note(targetCheckpoint, err) // the next recovery's write ends this
		}
		return nil, err
	}
	buckets, err := b.opener.buckets(ctx, c, b.settings())
	if err != nil {
		return nil, err
	}
	if err := st.own(ctx, buckets.Leases); err != nil {
		return nil, err
	}
	kind := st.monitor.Origin.Kind
	s, firstSight, err := b.opener.stream(ctx, c, b.settings(), kind)
	if err != nil {
		return nil, err
	}
	firstSight.BeforeSource = firstSight.Bucket == st.bucketBefore
	return newSourceLog(logOptions{
		monitor: st.monitor, lease: st.lease, holds: &st.holds, backup: &st.backup, erasures: &st.erasures,
		shared: b.streams[kind], stream: s, cursors: buckets.Cursors, firstSight: firstSight,
	}), nil
}

// own keeps the lease if the broker confirms it, and otherwise acquires it again.
func (st *store) own(ctx context.Context, leases *stream.Bucket) error {
	claim := lease.Claim{
		Bucket: leases, Holder: st.holder, Monitor: st.monitor,
		OnRefusal: func(cause error) { st.holds.note(targetLease, cause) },
		OnStandBy: func() {
			st.backup = checkpoint.Backup{} // the other owner's checkpoints will be newer
			st.holds.forget()
		},
	}
	if st.lease != nil {
		if _, err := st.lease.Check(); err == nil {
			if err := claim.Confirm(ctx); !errors.Is(err, ErrOwned) {
				return err
			}
		}
		st.lease.Stop()
		st.holds.forget()
	}
	var err error
	st.lease, err = st.acquire(claim, ctx)
	st.holds.note(targetLease, err)
	return err
}
