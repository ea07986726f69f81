package publish

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/internal/appender"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/lease"
	"github.com/feedgate/feedgate/schema"
)

func TestStandbyTakesOver(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		lease time.Duration
		leave func(*store)
	}{
		"after a release": {time.Hour, (*store).Release},
		"after an expiry": {4 * time.Second, func(st *store) { st.lease.Stop() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, err := Open(t.Context(), Options{NATS: Config{URL: natstest.Start(t).URL}, Lease: tc.lease})
			must(t, err)
			defer b.Close()
			owner, standby := b.Store(monitor("a")), b.Store(monitor("a"))
			defer standby.Release()
			var group errgroup.Group
			must(t, try(t.Context(), owner, func(_ context.Context, c *counter) error {
				group.Go(func() error {
					return try(t.Context(), standby, func(_ context.Context, c *counter) error { return c.add(5) })
				})
				natstest.Eventually(t, "the standby watches the lease", func() bool {
					s, err := connOf(t, b).JS.Stream(t.Context(), "KV_"+leaseBucket)
					return err == nil && s.CachedInfo().State.Consumers == 1
				})
				return c.add(5)
			}))
			tc.leave(owner.(*store))
			must(t, group.Wait())
			wantStored(t, b, "a", count(1, 10))
		})
	}
}

func TestExpiryMarkerIsNoLease(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	if !connOf(t, b).ServerAtLeast(11) {
		t.Skip("markers came with nats-server 2.11")
	}
	kv, err := s.JS.UpdateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: leaseBucket, TTL: time.Second, LimitMarkerTTL: time.Hour})
	must(t, err)
	_, err = kv.PutString(t.Context(), "a", `{"owner":"dead","token":"t"}`)
	must(t, err)
	natstest.Eventually(t, "the lease has expired", func() bool {
		leases, err := s.JS.Stream(t.Context(), "KV_"+leaseBucket)
		return err == nil && leases.CachedInfo().State.LastSeq == 2
	})
	must(t, b.Reset(t.Context(), monitor("a")))
}

func TestOwnerPastItsLeaseWritesNothing(t *testing.T) {
	t.Parallel()
	b := open(t, Config{URL: natstest.Start(t).URL})
	st := b.Store(monitor("a")).(*store)
	defer st.Release()
	err := try(t.Context(), st, func(_ context.Context, c *counter) error {
		// Swap in a lease that has ended, so that only the check before the write can notice.
		other := b.Store(monitor("b")).(*store)
		must(t, other.Session(t.Context(), func(context.Context, ingest.Log) error { return nil }))
		other.lease.Stop()
		c.log.(*sourceLog).lease = other.lease
		return c.add(1)
	})
	if !errors.Is(err, lease.ErrLost) {
		t.Errorf("the session ended with %v", err)
	}
	wantStored(t, b, "a")
}

// lateWrite sends what an earlier owner had on its way when it froze.
func lateWrite(t *testing.T, js jetstream.JetStream, last uint64, records []ingest.Record) {
	t.Helper()
	for i, record := range records {
		// Other ids stand for a duplicate window that has passed.
		_, err := js.Publish(t.Context(), record.Type, record.Body,
			jetstream.WithMsgID(schema.MsgID("/x/a", record.ID)+"#late"), jetstream.WithExpectLastSequence(last+uint64(i)))
		if conn.ErrorCode(err) == jetstream.JSErrCodeStreamWrongLastSequence {
			return
		}
		must(t, err)
	}
}

func TestLateWriteOfAnEarlierOwner(t *testing.T) {
	t.Parallel()
	t.Run("after the new owner's first append", func(t *testing.T) {
		t.Parallel()
		s := natstest.Start(t)
		b := open(t, Config{URL: s.URL})
		once(t, b, "a", func(c *counter) {
			must(t, c.add(3))
			lateWrite(t, s.JS, 0, numbers(1, 10))
			must(t, c.add(9))
		})
		wantStored(t, b, "a", count(1, 12))
	})
	for name, sibling := range map[string]int{"before it": 0, "before a sibling's": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := natstest.Start(t)
			b := open(t, Config{URL: s.URL})
			st := b.Store(monitor("a"))
			defer st.Release()
			err := try(t.Context(), st, func(_ context.Context, c *counter) error {
				lateWrite(t, s.JS, 0, numbers(1, 10))
				if sibling > 0 {
					once(t, b, "b", func(c *counter) { must(t, c.add(sibling)) })
				}
				return c.add(12)
			})
			if !errors.Is(err, appender.ErrLateWrite) {
				t.Fatalf("the session ended with %v", err)
			}
			must(t, try(t.Context(), st, func(_ context.Context, c *counter) error { return c.add(12 - c.at) }))
			wantStored(t, b, "a", count(1, 12))
		})
	}
}

func TestSeekNeedsTheLeaseAndHoldsAsOfTheStreamsEnd(t *testing.T) {
	t.Parallel()
	b := open(t, Config{URL: natstest.Start(t).URL})
	once(t, b, "a", func(c *counter) {
		must(t, errors.Join(c.save(), c.add(5)))
		for _, err := range []error{b.Seek(t.Context(), monitor("a"), &counter{}, "30"), b.Reset(t.Context(), monitor("a"))} {
			if !errors.Is(err, ErrOwned) {
				t.Errorf("moved an owned cursor: %v", err)
			}
		}
	})
	must(t, b.Seek(t.Context(), monitor("a"), &counter{}, "30"))
	once(t, b, "a", func(c *counter) { must(t, c.add(1)) })
	wantStored(t, b, "a", count(1, 5), count(31, 31))
}
