package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/internal/appender"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/schema"
)

// openAtomic opens a broker whose stream X takes atomic batches only, as on nats-server 2.12.
func openAtomic(t *testing.T, js jetstream.JetStream, c Config) *Broker {
	t.Helper()
	b := open(t, c)
	if !connOf(t, b).ServerAtLeast(conn.AtomicSince) {
		t.Skip("atomic batches came with nats-server 2.12")
	}
	config := streamX(t, js).CachedInfo().Config
	config.AllowBatchPublish = false
	_, err := js.UpdateStream(t.Context(), config)
	must(t, err)
	return b
}

func TestAtomicBatches(t *testing.T) {
	t.Parallel()
	if !connOf(t, open(t, Config{URL: natstest.Start(t).URL})).ServerAtLeast(conn.AtomicSince) {
		t.Skip("an older server does not start with a limit on batches")
	}
	for name, config := range map[string]string{"default": "", "a low limit": "jetstream {limits {batch {max_msgs: 50}}}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := natstest.StartWith(t, config)
			b := openAtomic(t, s.JS, Config{URL: s.URL, DuplicateWindow: time.Hour})
			once(t, b, "a", func(c *counter) {
				must(t, c.add(1500))
				c.at -= 5 // the next batch starts with duplicates
				must(t, c.add(1005))
			})
			wantStored(t, b, "a", count(1, 2500))
			if answers := connOf(t, b).NATS.Stats().InMsgs; answers > 2500+500 { // wantStored has read 2500
				t.Errorf("the broker sent %d messages, so the records did not go in batches", answers)
			}
		})
	}
}

func TestAtomicBatchesAmongOtherWriters(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := openAtomic(t, s.JS, Config{URL: s.URL})
	st := b.Store(monitor("a"))
	err := try(t.Context(), st, func(_ context.Context, c *counter) error {
		lateWrite(t, s.JS, 0, numbers(1, 3))
		return c.add(12)
	})
	st.Release()
	if !errors.Is(err, appender.ErrLateWrite) {
		t.Fatalf("the session ended with %v", err)
	}
	wantStored(t, b, "a", count(1, 3))
	must(t, streamX(t, s.JS).Purge(t.Context()))
	shareStream(t, Config{URL: s.URL}, 50)
}

func TestAtomicBatchesOnFullStorage(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"server": smallServer, "account": smallAccount} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := natstest.StartWith(t, config)
			b := openAtomic(t, s.JS, Config{URL: s.URL})
			m := monitor("a")
			st := b.Store(m)
			defer st.Release()
			const records = 1400
			var group errgroup.Group
			group.Go(func() error { // one session: any failure would end it
				return try(t.Context(), st, func(_ context.Context, c *counter) error { return c.add(records) })
			})
			// A refused lease holds the source back too, while a batch still waits for its answer.
			natstest.Eventually(t, "the rest would fit", func() bool { return m.Status().Records > records/2 })
			awaitHeld(t, m, "storage is full")
			natstest.Eventually(t, "all that is stored is counted", func() bool {
				return uint64(m.Status().Records) == streamX(t, s.JS).CachedInfo().State.LastSeq
			})
			purged := int(streamX(t, s.JS).CachedInfo().State.LastSeq)
			must(t, errors.Join(streamX(t, s.JS).Purge(t.Context()), group.Wait()))
			wantStored(t, b, "a", count(purged+1, records))
		})
	}
}

// Small records that follow a large one still fit when that does not.
func TestAtomicBatchesLeaveNoHoleInAFullAccount(t *testing.T) {
	t.Parallel()
	s := natstest.StartWith(t, smallAccount)
	b := openAtomic(t, s.JS, Config{URL: s.URL})
	records := numbers(1, 10)
	for _, i := range []int{2, 5} {
		records[i].Body = append(records[i].Body, strings.Repeat(" ", 120_000)...)
	}
	m := monitor("a")
	st := b.Store(m)
	defer st.Release()
	var group errgroup.Group
	group.Go(func() error {
		return try(t.Context(), st, func(_ context.Context, c *counter) error { return c.log.Append(records, nil) })
	})
	awaitHeld(t, m, "storage is full")
	wantStored(t, b, "a", count(1, 5))
	must(t, errors.Join(streamX(t, s.JS).Purge(t.Context()), group.Wait()))
	wantStored(t, b, "a", count(6, 10))
}

// BenchmarkAppend stores 1 kB records, in calls of 2,000, through one deployment or through two at once.
func BenchmarkAppend(b *testing.B) {
	for _, tc := range []struct {
		name, server string
		deployments  int
		atomic       bool
	}{
		{name: "one", deployments: 1},
		{name: "two", deployments: 2},
		{name: "atomic", deployments: 1, atomic: true},
		{name: "atomic two", deployments: 2, atomic: true},
		{name: "sync always", server: "jetstream {sync_interval: always}", deployments: 1, atomic: true},
	} {
		b.Run(tc.name, func(b *testing.B) {
			url := natstest.StartWith(b, tc.server).URL
			body := []byte(strings.Repeat("x", 1000))
			var stores []ingest.Store
			for i := range tc.deployments {
				broker := open(b, Config{URL: url})
				if tc.atomic {
					broker.streams[schema.KindX].writer.PreferAtomic()
				}
				stores = append(stores, broker.Store(monitor(fmt.Sprint("s", i))))
			}
			records := numbers(1, b.N/tc.deployments)
			for i := range records {
				records[i].Body = body
			}
			b.ReportAllocs()
			b.ResetTimer()
			var group errgroup.Group
			for _, st := range stores {
				group.Go(func() error {
					defer st.Release()
					return try(b.Context(), st, func(_ context.Context, c *counter) error {
						for chunk := range slices.Chunk(records, appender.MaxBatch) {
							if err := c.log.Append(chunk, nil); err != nil {
								return err
							}
						}
						return nil
					})
				})
			}
			must(b, group.Wait())
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
