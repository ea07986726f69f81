package x

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/ingesttest"
	"github.com/feedgate/feedgate/internal/memnet"
	"github.com/feedgate/feedgate/schema"
)

var origin = ingest.Origin{Kind: schema.KindX, Name: "main"}

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Cleanup(func())
	Fatalf(string, ...any)
}

// A rig joins a source to a simulated feed and a stream, in a synctest bubble.
type rig struct {
	t       tester
	feed    *xtest.Feed
	stream  *ingesttest.Stream
	source  *Source
	monitor *ingest.Monitor
	logs    bytes.Buffer
	// wrap, if set, stands between the source and the stream.
	wrap    func(ingest.Log) ingest.Log
	cancel  context.CancelFunc
	running sync.WaitGroup
	crashes int
	// recoveredAt is how many records the stream had at the last crash.
	recoveredAt int
}

// scenario runs test in a bubble, with the source connected.
func scenario(t *testing.T, name string, opts xtest.Options, test func(*rig)) {
	configured(t, name, opts, Config{}, test)
}

// configured is a scenario with more config keys.
func configured(t *testing.T, name string, opts xtest.Options, c Config, test func(*rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, opts, c)
			r.start()
			test(r)
		})
	})
}

func newRig(t tester, opts xtest.Options, c Config) *rig {
	r := &rig{t: t, feed: xtest.New(opts), stream: new(ingesttest.Stream), cancel: func() {}}
	listener := memnet.Listen()
	server := &http.Server{Handler: r.feed}
	go server.Serve(listener) //nolint:errcheck // it ends with the listener
	t.Cleanup(func() {
		r.stop()
		server.Close()
		r.feed.Drop()
		time.Sleep(5 * time.Second) // for the simulator's delays
	})
	c.Name = origin.Name
	c.URL = cmp.Or(c.URL, "ws://feed.test/v1/stream")
	c.ReplayLimit = opts.ReplayLimit
	c.Retention = opts.Retention
	if c.Token == "" {
		c.Token, c.TokenHeader, c.TokenQuery = opts.Token, opts.TokenHeader, opts.TokenQuery
	}
	// The monitor is told no secrets, so that a leak from the source shows.
	r.monitor = ingest.NewMonitor(origin, status.NewMetrics(nil), slog.New(slog.NewTextHandler(&r.logs, nil)))
	var err error
	if r.source, err = New(c, r.monitor); err != nil {
		t.Fatalf("New: %v", err)
	}
	r.source.DialContext = listener.DialContext
	return r
}

// start runs the source, again after each injected crash, and lets it settle.
func (r *rig) start() {
	ctx, cancel := context.WithCancel(context.Background())
	r.cancel = cancel
	r.running.Go(func() {
		for ctx.Err() == nil {
			log := r.stream.Open()
			if r.wrap != nil {
				log = r.wrap(log)
			}
			if err := r.source.Run(ctx, log); errors.Is(err, ingesttest.ErrCrash) {
				r.crashes++
				r.recoveredAt = r.stream.Len()
			} else if err != nil {
				panic(err)
			}
		}
	})
	synctest.Wait()
}

func (r *rig) stop() {
	r.cancel()
	r.running.Wait()
}

// kill stops the source with no last save.
func (r *rig) kill() {
	r.stream.Open()
	r.stop()
}

func (r *rig) pass(d time.Duration) {
	synctest.Sleep(d)
}

// publish lets time pass on both sides, so that no event shares its time with a dial.
func (r *rig) publish(n int) {
	r.pass(time.Millisecond)
	r.feed.Publish(n)
	r.pass(time.Millisecond)
}

func (r *rig) publishRaw(format string) {
	r.feed.PublishRaw(func(sid string) xtest.Raw {
		return xtest.Raw{Head: bytes.ReplaceAll([]byte(format), []byte("$SID"), []byte(sid))}
	})
}

// flow publishes at a steady rate for d.
func (r *rig) flow(perSecond int, d time.Duration) {
	for range d / (100 * time.Millisecond) {
		r.feed.Publish(perSecond / 10)
		r.pass(100 * time.Millisecond)
	}
}

// outage publishes n events while the source is stopped, and lets it catch up.
func (r *rig) outage(n int) {
	r.stop()
	r.publish(n)
	r.start()
	r.pass(2 * time.Minute)
}

// expected lists the record ids of the feed's events from index `from` up to `to`.
func (r *rig) expected(from, to int) []string {
	var ids []string
	for _, e := range r.feed.Log()[from:to] {
		if e.ID != "" && !e.Stale {
			ids = append(ids, e.RecordID())
		}
	}
	return ids
}

// stored lists the ids of events, with "gap" and the reason for each gap.
func (r *rig) stored() []string {
	var ids []string
	for _, record := range r.stream.Records() {
		switch record.Type {
		case schema.KindX.GapType():
			ids = append(ids, "gap "+record.Reason)
		case schema.KindX.RejectedType():
		default:
			ids = append(ids, record.ID)
		}
	}
	return ids
}

func gap(reason schema.GapReason) []string { return []string{"gap " + string(reason)} }

func (r *rig) wantStored(parts ...[]string) {
	r.t.Helper()
	got, want := r.stored(), slices.Concat(parts...)
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			r.t.Fatalf("%d records, want %d; from %d on they are %q, want %q",
				len(got), len(want), i, got[i:min(i+3, len(got))], want[i:min(i+3, len(want))])
		}
	}
}

func (r *rig) wantAll() {
	r.t.Helper()
	r.wantStored(r.expected(0, r.feed.Len()))
}

func (r *rig) want(ok bool, format string, args ...any) {
	r.t.Helper()
	if !ok {
		r.t.Fatalf("%s; the feed's stats are %+v", fmt.Sprintf(format, args...), r.feed.Stats())
	}
}

func (r *rig) wantPhase(phase status.Phase) {
	r.t.Helper()
	status := r.monitor.Status()
	r.want(status.State == phase, "the source is %s (%s), want %s", status.State, status.Problem, phase)
}

// decoded returns the stored records of one type, or with "" the events.
func decoded[T any](r *rig, typ string) []T {
	var all []T
	for _, record := range r.stream.Records() {
		if record.Type == typ || typ == "" && record.Reason == "" {
			var v T
			if err := json.Unmarshal(record.Body, &v); err != nil {
				r.t.Fatalf("decode %s: %v", record.ID, err)
			}
			all = append(all, v)
		}
	}
	return all
}
