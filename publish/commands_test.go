package publish

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/schema"
)

var refetchSeven = ingest.Command{Refetch: &ingest.Refetch{PostIDs: []int64{7}}}

// obey runs a counter that passes each request to handle, once it owns the
// source. The result stops the counter, and releases the source.
func obey(t *testing.T, b *Broker, m *ingest.Monitor, handle func(*counter, ingest.Request)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		st := b.Store(m)
		defer st.Release()
		_ = try(ctx, st, func(ctx context.Context, c *counter) error {
			for {
				select {
				case request := <-c.log.Requests():
					handle(c, request)
				case <-ctx.Done():
					return nil
				}
			}
		})
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func awaitOwner(t *testing.T, b *Broker) {
	t.Helper()
	natstest.Eventually(t, "a source has an owner", func() bool {
		sources, err := b.Inspect().Sources(t.Context())
		return err == nil && len(sources) > 0 && sources[0].Owner != ""
	})
}

func TestACommandReachesTheOwnerOfItsOwnDeployment(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	// A plain subscriber that answers everything must not pass for the owner.
	_, err := s.JS.Conn().Subscribe("feedgate.>", func(m *nats.Msg) { _ = m.Ack() })
	must(t, err)
	prefixes := []string{"", "feedgate", "staging"}
	for i, prefix := range prefixes {
		b := open(t, Config{URL: s.URL, Prefix: prefix})
		obey(t, b, monitor("a"), func(_ *counter, r ingest.Request) {
			r.Reply(ingest.Result{Stored: int(r.Command.Refetch.PostIDs[0]), Unchanged: i}, nil)
		})
		awaitOwner(t, b)
	}
	for i, prefix := range prefixes {
		got, err := open(t, Config{URL: s.URL, Prefix: prefix}).Send(t.Context(), "a", refetchSeven)
		if want := (ingest.Result{Stored: 7, Unchanged: i}); err != nil || got != want {
			t.Errorf("prefix %q: got %+v, %v, want %+v", prefix, got, err, want)
		}
	}
}

func TestACommandsErrors(t *testing.T) {
	t.Parallel()
	b := open(t, Config{URL: natstest.Start(t).URL})
	m := ingest.NewMonitor(ingest.Origin{Kind: schema.KindX, Name: "a"}, status.NewMetrics(nil), monitor("a").Log, "hunter2")
	obey(t, b, m, func(_ *counter, r ingest.Request) {
		if r.Command.Retry != nil {
			r.Reply(ingest.Result{}, ingest.ErrUnsupported)
			return
		}
		r.Reply(ingest.Result{}, errors.New("the forum refused the key hunter2"))
	})
	awaitOwner(t, b)

	if _, err := b.Send(t.Context(), "a", ingest.Command{Retry: &ingest.Retry{}}); !errors.Is(err, ingest.ErrUnsupported) {
		t.Errorf("the wrong kind of command: got %v", err)
	}
	_, err := b.Send(t.Context(), "a", refetchSeven)
	wantError(t, err, "the forum refused the key")
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the secret reached the sender: %v", err)
	}
	_, err = b.Send(t.Context(), "a", ingest.Command{Refetch: &ingest.Refetch{PostIDs: make([]int64, 1<<20)}})
	wantError(t, err, "smaller parts")
	_, err = b.Send(t.Context(), "*", refetchSeven)
	wantError(t, err, "not a source's name")
	if _, err := b.Send(t.Context(), "b", refetchSeven); !errors.Is(err, ErrNoOwner) {
		t.Errorf("a source that nobody runs: got %v", err)
	}
}

func TestALongCommandRunsOnce(t *testing.T) {
	t.Parallel()
	b := open(t, Config{URL: natstest.Start(t).URL})
	runs := 0
	obey(t, b, monitor("a"), func(_ *counter, r ingest.Request) {
		runs++
		time.Sleep(conn.RequestTimeout + 500*time.Millisecond)
		r.Reply(ingest.Result{Stored: runs}, nil)
	})
	awaitOwner(t, b)
	if got, err := b.Send(t.Context(), "a", refetchSeven); err != nil || got.Stored != 1 {
		t.Fatalf("got %+v, %v, want the first run's result", got, err)
	}
}

func TestACommandFollowsAFailover(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	first, second := open(t, Config{URL: s.URL}), open(t, Config{URL: s.URL})
	received := make(chan struct{})
	stopFirst := obey(t, first, monitor("a"), func(*counter, ingest.Request) { close(received) })
	awaitOwner(t, first)
	obey(t, second, monitor("a"), func(_ *counter, r ingest.Request) { r.Reply(ingest.Result{Stored: 2}, nil) })
	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopping.Go(func() {
		<-received
		stopFirst()
	})
	if got, err := first.Send(t.Context(), "a", refetchSeven); err != nil || got.Stored != 2 {
		t.Fatalf("got %+v, %v, want the second owner's result", got, err)
	}
}

func TestHistoryHasOnlyTheSourcesRecords(t *testing.T) {
	t.Parallel()
	b := open(t, Config{URL: natstest.Start(t).URL})
	once(t, b, "a", func(c *counter) { must(t, c.add(50)) })
	once(t, b, "ab", func(c *counter) { must(t, c.add(5)) })
	var all []string
	var kept []byte
	obey(t, b, monitor("a"), func(c *counter, r ingest.Request) {
		collect := func(body []byte) error {
			all = append(all, strings.Split(string(body), `"`)[7])
			return nil
		}
		records := numbers(51, 2)
		records[0].Attachment = &ingest.Attachment{Name: "a/1", Bytes: []byte("input")}
		err := errors.Join(c.log.Append(records, nil), r.History.Records(collect))
		if err == nil {
			kept, err = r.History.Attachment("a/1")
		}
		r.Reply(ingest.Result{}, err)
	})
	awaitOwner(t, b)
	_, err := b.Send(t.Context(), "a", ingest.Command{Retry: &ingest.Retry{}})
	must(t, err)
	if !slices.Equal(all, count(1, 52)) || string(kept) != "input" {
		t.Fatalf("got %v and attachment %q", all, kept)
	}
}
