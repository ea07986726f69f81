package publish

import (
	"context"
	"errors"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/lease"
	"github.com/feedgate/feedgate/publish/internal/provision"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// ErrOwned means that another process holds the source's lease.
var ErrOwned = lease.ErrOwned

// A store is an [ingest.Store]. It keeps the source's lease from one log to the next.
type store struct {
	broker  *Broker
	monitor *ingest.Monitor
	holder  lease.Holder
	// acquire is Claim.Await for a gateway, which stands by, and Claim.Take for a tool, which does not.
	acquire func(lease.Claim, context.Context) (*lease.Lease, error)
	lease   *lease.Lease
}

// Store returns the place in the broker of the source that m watches.
func (b *Broker) Store(m *ingest.Monitor) ingest.Store {
	return &store{broker: b, monitor: m, holder: lease.NewHolder(), acquire: lease.Claim.Await}
}

func (st *store) Session(ctx context.Context, run func(context.Context, ingest.Log) error) error {
	return st.withLog(ctx, func(ctx context.Context, l *sourceLog) error {
		commands, err := serveCommands(l, st.holder.Token)
		if err != nil {
			return err
		}
		defer commands.Close()
		return run(ctx, l)
	})
}

func (st *store) Release() {
	if st.lease != nil {
		st.lease.Release()
		st.lease = nil
	}
}

// withLog waits until this process owns the source, and calls use with a new log.
func (st *store) withLog(ctx context.Context, use func(context.Context, *sourceLog) error) error {
	c, err := st.broker.dialer.Conn()
	if err != nil {
		return err
	}
	settings := st.broker.settings()
	buckets, err := provision.EnsureBuckets(ctx, c, settings)
	if err != nil {
		return err
	}
	if err := st.own(ctx, buckets.Leases); err != nil {
		return err
	}
	kind := st.monitor.Origin.Kind
	s, err := provision.EnsureStream(ctx, c, settings, kind)
	if err != nil {
		return err
	}
	return newSourceLog(st.monitor, st.lease, st.broker.streams[kind], s, buckets.Cursors).run(ctx, use)
}

// own keeps the lease if the broker confirms it, and otherwise acquires it again.
func (st *store) own(ctx context.Context, leases *stream.Bucket) error {
	claim := lease.Claim{Bucket: leases, Holder: st.holder, Monitor: st.monitor}
	if st.lease != nil {
		if st.lease.Check() == nil {
			if err := claim.Confirm(ctx); !errors.Is(err, ErrOwned) {
				return err
			}
		}
		st.lease.Stop()
	}
	var err error
	st.lease, err = st.acquire(claim, ctx)
	return err
}
