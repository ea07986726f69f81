package resume

import (
	"slices"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/x/internal/profile"
)

func xMachine(t *testing.T) *Machine {
	p, err := profile.Load("x-filtered-stream")
	if err != nil {
		t.Fatal(err)
	}
	opts := Options{ReplayLimit: 5000, Retention: 24 * time.Hour, NoCursor: true, MaxBackfill: p.Backfill.Max, Backoff: p.Backoff}
	return New(opts, NewMemory(opts))
}

func TestPublishedBackoff(t *testing.T) {
	const s = time.Second
	for status, want := range map[int][]time.Duration{
		0:   {s / 4, s / 2, 3 * s / 4, s},
		503: {5 * s, 10 * s, 20 * s, 40 * s, 80 * s, 160 * s, 320 * s, 320 * s},
		429: {60 * s, 120 * s, 240 * s},
	} {
		m := xMachine(t)
		m.Plan(testStart)
		m.Connected(testStart, 0)
		now := testStart.Add(time.Hour)
		if wait := m.Disconnected(now, Failure{}).Wait; wait != 0 {
			t.Errorf("the first redial waits %s", wait)
		}
		var got []time.Duration
		for range want {
			m.Plan(now)
			got = append(got, m.Disconnected(now, Failure{Status: status}).Wait)
		}
		if !slices.Equal(got, want) {
			t.Errorf("status %d: the waits are %v, want %v", status, got, want)
		}
	}
}

func TestBackfill(t *testing.T) {
	for name, c := range map[string]struct {
		outage   time.Duration
		refusals []int
		backfill time.Duration
		actions  string
	}{
		"a short outage":        {outage: 10 * time.Second, backfill: time.Minute},
		"with a margin":         {outage: 50 * time.Second, backfill: 2 * time.Minute},
		"the longest":           {outage: 280 * time.Second, backfill: 5 * time.Minute},
		"too long":              {outage: 290 * time.Second, backfill: 5 * time.Minute, actions: "no_position .."},
		"not allowed":           {outage: time.Second, refusals: []int{400}, actions: "no_position .."},
		"the key was the cause": {outage: time.Second, refusals: []int{403, 403}, backfill: time.Minute},
	} {
		m := xMachine(t)
		if first := m.Plan(testStart); first != (Dial{}) {
			t.Errorf("the first dial is %+v", first)
		}
		m.Connected(testStart, 0)
		m.Disconnected(testStart, Failure{})
		now := testStart.Add(c.outage)
		for _, status := range c.refusals {
			m.Plan(now)
			m.Disconnected(now, Failure{Status: status})
		}
		dial := m.Plan(now)
		if actions := describe(m.Connected(now, 0)); dial.Backfill != c.backfill || actions != c.actions {
			t.Errorf("%s: a backfill of %s and %q, want %s and %q", name, dial.Backfill, actions, c.backfill, c.actions)
		}
	}
}

func TestRedialThatGainedNothingIsNotRepeatedAtOnce(t *testing.T) {
	p := newRedialPolicy(Options{})
	for i, c := range []struct{ useful, waits bool }{{false, false}, {false, true}, {false, true}, {true, false}, {false, false}} {
		wait := p.after(attempt{opened: true, accepted: true, useful: c.useful, redial: redialForRoom}).Wait
		if (wait > 0) != c.waits {
			t.Errorf("redial %d waits %s", i, wait)
		}
	}
}
