package publish

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"github.com/feedgate/feedgate/ingest"
)

// A store is one source's place in the broker. It keeps the source's lease
// from one session to the next.
type store struct {
	broker  *Broker
	monitor *ingest.Monitor
	holder  holder
	// acquire is (*lease).await for a gateway, and (*lease).take for a tool.
	acquire func(*lease, context.Context) error
	lease   *lease
}

// Store returns the place of the source that m watches.
func (b *Broker) Store(m *ingest.Monitor) ingest.Store { return b.newStore(m, (*lease).await) }

func (b *Broker) newStore(m *ingest.Monitor, acquire func(*lease, context.Context) error) *store {
	host, _ := os.Hostname() // only for people to read
	return &store{
		broker: b, monitor: m, acquire: acquire,
		holder: holder{Owner: fmt.Sprintf("%s/%d", host, os.Getpid()), Token: rand.Text()},
	}
}

func (st *store) Session(ctx context.Context, run func(context.Context, ingest.Log) error) error {
	return st.session(ctx, func(ctx context.Context, s *session) error { return run(ctx, s) })
}

func (st *store) Release() {
	if st.lease != nil {
		st.lease.release()
		st.lease = nil
	}
}

func (st *store) session(ctx context.Context, run func(context.Context, *session) error) error {
	l, err := st.broker.connected()
	if err != nil {
		return err
	}
	cursors, leases, err := st.broker.ensureBuckets(ctx, l)
	if err != nil {
		return err
	}
	if err := st.own(ctx, leases); err != nil {
		return err
	}
	stream, err := st.broker.ensureStream(ctx, l, st.monitor.Origin.Kind)
	if err != nil {
		return err
	}
	s := &session{
		config: st.broker.opts.NATS, monitor: st.monitor, lease: st.lease,
		writer: l.writers[st.monitor.Origin.Kind], stream: stream, cursors: cursors,
	}
	return s.run(ctx, run)
}

// own makes sure that the broker, too, has the lease as ours: it forgets the
// leases when it restarts with a bucket in memory, or loses the bucket's tail.
func (st *store) own(ctx context.Context, leases bucket) error {
	next := &lease{bucket: leases, holder: st.holder, monitor: st.monitor}
	if st.lease != nil {
		if st.lease.valid() == nil {
			if err := next.refresh(ctx, false); !errors.Is(err, ErrOwned) {
				return err
			}
		}
		st.lease.stop()
		st.lease = nil
	}
	if err := st.acquire(next, ctx); err != nil {
		return err
	}
	st.lease = next
	return nil
}

// Seek moves a source's position, as of the stream's end. It returns
// [ErrOwned] while a gateway runs the source.
func (b *Broker) Seek(ctx context.Context, m *ingest.Monitor, source ingest.Source, position string) error {
	return b.edit(ctx, m, func(_ context.Context, s *session) error {
		s.moved = true
		return source.Seek(s, position)
	})
}

// Reset forgets a source's state, readable or not, and its records so far. It
// returns [ErrOwned] while a gateway runs the source.
func (b *Broker) Reset(ctx context.Context, m *ingest.Monitor) error {
	return b.edit(ctx, m, func(_ context.Context, s *session) error { return s.reset() })
}

func (b *Broker) edit(ctx context.Context, m *ingest.Monitor, change func(context.Context, *session) error) error {
	if err := b.checkSameGateway(); err != nil {
		return err
	}
	st := b.newStore(m, (*lease).take)
	defer st.Release()
	err := st.session(ctx, change)
	if errors.Is(err, ErrOwned) {
		return fmt.Errorf("%w: stop every gateway that runs %s, then try again", err, m.Origin.Name)
	}
	return err
}
