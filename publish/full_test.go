package publish

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/internal/attachment"
	"github.com/feedgate/feedgate/schema"
)

const (
	smallServer  = "jetstream {max_file_store: 200K}"
	smallAccount = "accounts { A { jetstream { max_file: 200K }, users: [{user: u, password: p}] } }\nno_auth_user: u"
	// overfill records take 250 to 370 kB, by the kind of batch. So they fill that storage once, and not twice.
	overfill = 1700
)

func awaitHeld(t *testing.T, m *ingest.Monitor, problem string) {
	t.Helper()
	natstest.Eventually(t, "the source is held back", func() bool {
		return m.Status().State == status.HeldBack && strings.Contains(m.Status().Problem, problem)
	})
}

// awaitNoLease waits for the source's lease to expire, as it does when no renewal fits.
func awaitNoLease(t *testing.T, js jetstream.JetStream) {
	t.Helper()
	natstest.Eventually(t, "the lease has expired", func() bool {
		leases, err := js.Stream(t.Context(), "KV_"+leaseBucket)
		return err == nil && leases.CachedInfo().State.Msgs == 0
	})
}

// fillUp takes the last bytes of the storage, in a stream that frees them when it is deleted.
func fillUp(t *testing.T, js jetstream.JetStream) {
	t.Helper()
	for _, size := range []int{50_000, 1000, 0} {
		for {
			if _, err := js.Publish(t.Context(), "filler", make([]byte, size)); err != nil {
				break
			}
		}
	}
}

func withFiller(t *testing.T, config string) (*natstest.Server, *Broker) {
	t.Helper()
	s := natstest.StartWith(t, config)
	_, err := s.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "FILLER", Subjects: []string{"filler"}})
	must(t, err)
	b, err := Open(t.Context(), Options{NATS: Config{URL: s.URL, DuplicateWindow: time.Second}, Lease: 2 * time.Second})
	must(t, err)
	t.Cleanup(b.Close)
	return s, b
}

// skipIfRefusalsAreStored skips a test on a server such as 2.10.14, which answers
// that the account is full and stores the message anyway. It uses the stream FILLER.
func skipIfRefusalsAreStored(t *testing.T, js jetstream.JetStream) {
	t.Helper()
	first, err := js.Publish(t.Context(), "filler", nil)
	must(t, err)
	if _, err := js.Publish(t.Context(), "filler", make([]byte, 300_000)); err == nil {
		t.Fatal("the account is not small")
	}
	next, err := js.Publish(t.Context(), "filler", nil)
	if err != nil || next.Sequence != first.Sequence+1 {
		t.Skip("this server does not enforce an account's limit")
	}
}

func TestFullStorageHoldsTheSourceBackWithItsState(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"server": smallServer, "account": smallAccount} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, b := withFiller(t, config)
			if config == smallAccount {
				skipIfRefusalsAreStored(t, s.JS)
			}
			m := monitor("a")
			st := b.Store(m)
			defer st.Release()
			var group errgroup.Group
			group.Go(func() error { // one session: any failure would end it
				return try(t.Context(), st, func(_ context.Context, c *counter) error {
					return errors.Join(c.save(), c.add(overfill), c.save())
				})
			})
			awaitHeld(t, m, name+"'s storage is full")
			natstest.Eventually(t, "the lease has expired, and tools still see the source as held back", func() bool {
				fillUp(t, s.JS)
				leases, err := s.JS.Stream(t.Context(), "KV_"+leaseBucket)
				must(t, err)
				sources, err := b.Inspect().Sources(t.Context())
				must(t, err)
				return leases.CachedInfo().State.Msgs == 0 && sources[0].State == status.HeldBack && sources[0].Owner != ""
			})

			purged := int(streamX(t, s.JS).CachedInfo().State.LastSeq)
			must(t, streamX(t, s.JS).Purge(t.Context()))
			must(t, errors.Join(s.JS.DeleteStream(t.Context(), "FILLER"), group.Wait()))
			wantStored(t, b, "a", count(purged+1, overfill))
			if m.Status().State == status.HeldBack {
				t.Errorf("still held back: %s", m.Status().Problem)
			}
		})
	}
}

func TestFullAccountResumesWhenAnotherStreamMakesRoom(t *testing.T) {
	t.Parallel()
	s, b := withFiller(t, smallAccount)
	skipIfRefusalsAreStored(t, s.JS)
	_, err := s.JS.Publish(t.Context(), "filler", make([]byte, 180_000))
	must(t, err)
	m := monitor("a")
	st := b.Store(m)
	defer st.Release()
	var group errgroup.Group
	group.Go(func() error {
		return try(t.Context(), st, func(_ context.Context, c *counter) error { return c.add(500) })
	})
	awaitHeld(t, m, "storage is full")
	must(t, errors.Join(s.JS.DeleteStream(t.Context(), "FILLER"), group.Wait()))
	must(t, try(t.Context(), st, func(_ context.Context, c *counter) error { return c.add(5) }))
	wantStored(t, b, "a", count(1, 505))
}

func TestStartOnFullStorageReadsItsRecordsBeforeAPurge(t *testing.T) {
	t.Parallel()
	s, b := withFiller(t, smallServer)
	once(t, b, "a", func(c *counter) { must(t, errors.Join(c.save(), c.add(20))) })
	awaitNoLease(t, s.JS)
	fillUp(t, s.JS)

	m := monitor("a")
	st := b.Store(m)
	defer st.Release()
	applied := make(chan struct{}, 20)
	var group errgroup.Group
	group.Go(func() error {
		return st.Session(t.Context(), func(_ context.Context, log ingest.Log) error {
			c := &counter{log: log}
			return errors.Join(log.Recover(watchedState{c, applied}), c.add(5))
		})
	})
	awaitHeld(t, m, "storage is full")
	natstest.Eventually(t, "it has read its records", func() bool { return len(applied) == 20 })
	must(t, streamX(t, s.JS).Purge(t.Context()))
	must(t, errors.Join(s.JS.DeleteStream(t.Context(), "FILLER"), group.Wait()))
	wantStored(t, b, "a", count(21, 25))
}

type watchedState struct {
	*counter
	applied chan<- struct{}
}

func (w watchedState) Apply(body []byte) error {
	w.applied <- struct{}{}
	return w.counter.Apply(body)
}

func TestSuspendedOwnerNoticesAnOwnerInBetween(t *testing.T) {
	t.Parallel()
	s, b := withFiller(t, smallServer)
	m := monitor("a")
	st := b.Store(m)
	defer st.Release()
	cursors, err := s.JS.KeyValue(t.Context(), cursorBucket)
	must(t, err)
	err = try(t.Context(), st, func(_ context.Context, c *counter) error {
		l := c.log.(*sourceLog)
		l.mu.Lock() // keeps the audit out
		entry, err := cursors.Get(t.Context(), "a")
		must(t, err)
		_, err = cursors.Put(t.Context(), "a", entry.Value()) // as another owner's recovery does
		must(t, err)
		natstest.Eventually(t, "the lease is suspended", func() bool {
			fillUp(t, s.JS)
			_, err := l.lease.Check()
			return err != nil
		})
		must(t, s.JS.DeleteStream(t.Context(), "FILLER"))
		l.mu.Unlock()
		return c.add(1)
	})
	if !errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		t.Errorf("the session ended with %v", err)
	}
	wantStored(t, b, "a")
}

// runUntilHeld is a source that saves, and then appends more than fits until the context ends.
func runUntilHeld(t *testing.T, b *Broker, m *ingest.Monitor) {
	t.Helper()
	st := b.Store(m)
	defer st.Release()
	ctx, shutDown := context.WithCancel(t.Context())
	var group errgroup.Group
	group.Go(func() error {
		return try(ctx, st, func(ctx context.Context, c *counter) error {
			if err := c.save(); err != nil || ctx.Err() != nil {
				return err
			}
			return c.add(overfill)
		})
	})
	awaitHeld(t, m, "is full")
	shutDown()
	_ = group.Wait() // the callers look at what it left
}

func TestShutdownOnAFullStreamSavesAllThatIsStored(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL, MaxBytes: minMaxBytes})
	runUntilHeld(t, b, monitor("a"))
	stored := int(streamX(t, s.JS).CachedInfo().State.LastSeq)
	must(t, streamX(t, s.JS).Purge(t.Context()))
	once(t, b, "a", func(c *counter) {
		if c.at != stored || stored == 0 {
			t.Errorf("recovered to %d, want %d", c.at, stored)
		}
	})
}

func TestFailedLastSaveIsLogged(t *testing.T) {
	t.Parallel()
	b := open(t, Config{URL: natstest.StartWith(t, smallServer).URL})
	var logged bytes.Buffer
	origin := ingest.Origin{Kind: schema.KindX, Name: "a"}
	runUntilHeld(t, b, ingest.NewMonitor(origin, status.NewMetrics(prometheus.NewRegistry()), slog.New(slog.NewTextHandler(&logged, nil))))
	if !strings.Contains(logged.String(), "could not save the last checkpoint") {
		t.Errorf("the log has only:\n%s", &logged)
	}
}

func TestPurgedRecordsAreNotStoredAgain(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL, DuplicateWindow: time.Hour})
	once(t, b, "a", func(c *counter) { must(t, errors.Join(c.add(10), c.save(), c.add(40))) })
	must(t, streamX(t, s.JS).Purge(t.Context()))
	once(t, b, "a", func(c *counter) { must(t, errors.Join(c.add(60-c.at), c.save())) })
	wantStored(t, b, "a", count(51, 60))

	// Unless a person asks for them.
	must(t, streamX(t, s.JS).Purge(t.Context()))
	must(t, b.Seek(t.Context(), monitor("a"), &counter{}, "55"))
	once(t, b, "a", func(c *counter) { must(t, c.add(10)) })
	wantStored(t, b, "a", count(56, 65))
}

func TestRejectedRecordIsStoredWhenItsBytesAreRefused(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"full account":      smallAccount,
		"full server":       "jetstream {max_file_store: 1500K}",
		"full object store": "jetstream {max_file_store: 3M}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := natstest.StartWith(t, config)
			b := open(t, Config{URL: s.URL})
			record := ingest.Record{}
			once(t, b, "a", func(c *counter) {
				data := schema.RejectedData{Reason: schema.RejectTooLarge, Bytes: make([]byte, 2<<20)}
				record = monitor("a").Origin.Rejected("r", data, c.log.Limits())
				must(t, errors.Join(c.log.Append([]ingest.Record{record}, nil), c.add(1)))
			})
			wantStored(t, b, "a", []string{"r", "1"})
			if _, err := attachment.Get(t.Context(), connOf(t, b), record.Attachment.Name); !errors.Is(err, jetstream.ErrObjectNotFound) {
				t.Errorf("reading the refused bytes: %v", err)
			}
			msg, err := b.Inspect().Get(t.Context(), schema.KindX, 1)
			must(t, err)
			if body := string(msg.Body); strings.Contains(body, `"object"`) || !strings.Contains(body, `"truncated":true`) {
				t.Errorf("the record is %s", body)
			}
			objects, err := s.JS.Stream(t.Context(), "OBJ_feedgate_rejected")
			must(t, err)
			if info := objects.CachedInfo(); info.Config.MaxBytes <= 0 || info.State.Bytes > 1000 {
				t.Errorf("the object store has the limit %d, and holds %d bytes", info.Config.MaxBytes, info.State.Bytes)
			}
		})
	}
}

// A server with a write error still answers requests. A stream that stops
// taking its subjects, while a subscriber swallows them, looks the same.
func TestIgnoredWritesSayToRestartTheServer(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	m := monitor("a")
	st := b.Store(m)
	defer st.Release()
	config := streamX(t, s.JS).CachedInfo().Config
	update := func(subject string) {
		config.Subjects = []string{subject}
		_, err := s.JS.UpdateStream(t.Context(), config)
		must(t, err)
	}
	_, err := s.JS.Conn().Subscribe("x.>", func(*nats.Msg) {})
	must(t, err)
	err = try(t.Context(), st, func(_ context.Context, c *counter) error {
		update("elsewhere")
		return c.add(1)
	})
	wantError(t, err, "restart it")

	update("x.>")
	must(t, try(t.Context(), st, func(_ context.Context, c *counter) error {
		m.Up()
		awaitHeld(t, m, "restart it") // until a write works
		return c.add(1)
	}))
	if got := m.Status().State; got != status.Running {
		t.Errorf("the source is %s", got)
	}
}

func TestDeniedAppendsHoldTheSourceBack(t *testing.T) {
	t.Parallel()
	s := natstest.StartWith(t, `accounts { A { jetstream: enabled, users: [{user: u, password: p, permissions: {publish: {deny: "x.>"}}}] } }`+"\nno_auth_user: u")
	m := monitor("a")
	st := open(t, Config{URL: s.URL}).Store(m)
	defer st.Release()
	if try(t.Context(), st, func(_ context.Context, c *counter) error { return c.add(1) }) == nil {
		t.Fatal("the append was allowed")
	}
	must(t, try(t.Context(), st, func(_ context.Context, c *counter) error {
		m.Up()
		return c.save()
	}))
	if got := m.Status(); got.State != status.HeldBack || !strings.Contains(got.Problem, "allow that subject") {
		t.Errorf("the source is %s, with %q", got.State, got.Problem)
	}
}

func TestFullBucketIsNotToBePurged(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	_, err := s.JS.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: cursorBucket, MaxBytes: 100})
	must(t, err)
	m := monitor("a")
	st := open(t, Config{URL: s.URL}).Store(m)
	defer st.Release()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { _ = try(ctx, st, func(context.Context, *counter) error { return nil }) })
	awaitHeld(t, m, "raise its limit with `nats kv edit "+cursorBucket)
}
