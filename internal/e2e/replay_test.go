//go:build unix

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/schema"
)

const replayLimit = 5000

// outage starts a gateway again after it has missed n events.
func outage(b *broker, f *feed, n int) *gateway {
	g := startGateway(b.t, b.config(f))
	f.begin(b)
	g.stop()
	f.Publish(n)
	g.start()
	return g
}

func TestBacklogComesWholeThroughAnOldestFirstLimit(t *testing.T) {
	t.Parallel()
	const backlog = 100_000
	for name, opts := range map[string]xtest.Options{
		"then live":   {Faults: xtest.Faults{Repeats: 10}},
		"then close":  {Faults: xtest.Faults{Replay: xtest.OldestThenClose}},
		"clock ahead": {ClockAhead: time.Hour, NoDate: true, Faults: xtest.Faults{Stall: 1100 * time.Millisecond, StallAfter: 2500}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts.FrameSize = 200
			b, f := newBroker(t), newFeed(t, "feed", opts)
			g, start := outage(b, f, backlog), time.Now()
			// Live events are what a client that stops paging too early jumps to.
			stop := every(t, 20*time.Millisecond, func() { f.Publish(1) })
			b.awaitEnd("X", backlog)
			t.Logf("caught up in %.1fs", time.Since(start).Seconds())
			stop()
			verify(b, f)
			g.wantPeakUnder(200)
			if stats := f.Stats(); stats.Limited < backlog/replayLimit-1 || opts.Faults.Stall > 0 && stats.Stalls < stats.Limited {
				t.Errorf("the faults did not fire: %+v", stats)
			}
		})
	}
}

func TestNewestFirstLimitGivesOneGap(t *testing.T) {
	t.Parallel()
	const missed = 3000
	b, f := newBroker(t), newFeed(t, "feed", xtest.Options{CreatesOnly: true, Faults: xtest.Faults{Replay: xtest.Newest}})
	g := outage(b, f, missed+replayLimit)
	log := f.Log()
	held := len(log) - missed - replayLimit
	f.await(b)
	g.kill() // its successor must not announce the gap again
	g.start()
	f.Publish(1)
	f.await(b)

	records := b.records(&f.upstream)
	gap := decode[*schema.Gap](t, records[held])
	validate(t, records[held:held+1])
	want := schema.GapData{Reason: schema.GapReplayLimit, After: log[held-1].SID, Before: log[held+missed].SID}
	if gap.Data != want {
		t.Errorf("got the gap %+v, want %+v", gap.Data, want)
	}
	f.checkRecords(t, slices.Delete(records, held, held+1), func(i int) bool { return i < held || i >= held+missed })
}

func TestRefusedCursorGivesOneGap(t *testing.T) {
	t.Parallel()
	const missed = 10
	b, f := newBroker(t), newFeed(t, "feed", xtest.Options{CreatesOnly: true, Faults: xtest.Faults{RefuseCursor: 410}})
	outage(b, f, missed)
	held := f.Len() - missed
	eventually(t, "the gap is stored", func() bool { return b.end("X") > uint64(held) })
	f.Publish(10)
	f.await(b)

	records := b.records(&f.upstream)
	wantGap(t, records[held], schema.GapCursorRefused)
	f.checkRecords(t, slices.Delete(records, held, held+1), func(i int) bool { return i < held || i >= held+missed })
}

func wantGap(t *testing.T, msg *jetstream.RawStreamMsg, reason schema.GapReason) {
	t.Helper()
	validate(t, []*jetstream.RawStreamMsg{msg})
	if gap := decode[*schema.Gap](t, msg); gap.Data.Reason != reason {
		t.Errorf("got the gap %+v, want the reason %s", gap.Data, reason)
	}
}

// Repeats reach the gateway after the broker has forgotten their ids, and after
// a crash that no checkpoint saw coming.
func TestRepeatsAreDroppedAfterACrash(t *testing.T) {
	t.Parallel()
	const repeats = 300
	b, f := newBroker(t), newFeed(t, "feed", xtest.Options{Faults: xtest.Faults{Repeats: repeats}})
	g := startGateway(t, b.config(f))
	f.begin(b)
	f.Publish(repeats)
	f.PublishStale()
	f.Publish(1)
	f.await(b)
	g.kill()
	outlastDuplicateWindow()
	g.start()
	f.Publish(1)
	f.await(b)
	for i := range repeats { // and on a live socket, with no replay around them
		f.Send(f.Frame(i))
	}
	verify(b, f)
	if dropped := g.metric("duplicates_total", f); dropped < 2*repeats {
		t.Errorf("%v repeats were counted, want %d or more", dropped, 2*repeats)
	}
}
