package discourse

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/ingest/status"
)

// The day has a backfill, longer than a user key's daily quota, sweeps, kills,
// quiet spells and three minutes of constant signals.
func TestADayDrawsNo429(t *testing.T) {
	t.Parallel()
	for access, config := range accesses {
		t.Run(access, func(t *testing.T) {
			config.Backfill.On, config.SweepInterval = true, defaultSweepInterval
			// On this release a page may be small, which keeps the day quick.
			play(t, sim.Options{Seed: 1, Release: sim.V32, History: 10, RateLimits: true}, config, func(r *rig) {
				dice := rand.New(rand.NewPCG(1, 1))
				if r.Skip(600 * paging.Step); config.UserAPIKey != "" {
					r.Skip(2400 * paging.Step)
				}
				signalled := r.Post()
				r.start()
				for hour := range 24 {
					quiet := time.Duration(dice.IntN(3600)) * time.Second
					r.pass(quiet)
					for range 3 {
						r.Skip(20)
						r.Step()
					}
					r.pass(time.Hour - quiet)
					if hour%6 == 0 {
						r.kill()
						r.start()
					}
					for i := 0; hour == 12 && i < 360; i++ {
						r.Signal(signalled)
						r.pass(500 * time.Millisecond)
					}
				}
				r.fired(sim.RateLimited, false)
				published := map[string]bool{}
				for _, p := range r.posts() {
					published[p.Subject] = true
				}
				for _, p := range r.above(0) {
					if !published[decimal(p.ID)] && p.ID > signalled && p.ID < r.LastID()-500 {
						r.t.Fatalf("post %d is missing at the end of the day", p.ID)
					}
				}
			})
		})
	}
}

func TestConstantSignalsSpendNoMoreThanADaysQuota(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 1, RateLimits: true}, accesses["user key"], func(r *rig) {
		r.start()
		for range 25 * 60 * 5 / 2 {
			r.Signal(1)
			r.pass(24 * time.Second)
		}
		r.fired(sim.RateLimited, false)
		if n := r.Requests().Pages; n < 2400 {
			r.t.Fatalf("only %d pages, so the quota was not tried", n)
		}
	})
}

func TestARateWithinTheForumsLimitDrawsNo429(t *testing.T) {
	t.Parallel()
	for access, limit := range map[string]float64{"anonymous": 200, "admin key": 60, "user key": 20} {
		for _, share := range []float64{0.8, 1} {
			config := accesses[access]
			config.RequestsPerMinute = share * limit
			play(t, sim.Options{Release: sim.V32, History: 1, RateLimits: true}, config, func(r *rig) {
				r.start()
				r.pass(time.Minute)
				r.Skip(500 * paging.Step) // the live scan spends the burst, and goes on
				r.Post()
				r.pass(2 * time.Minute)
				r.fired(sim.RateLimited, false)
			})
		}
	}
}

func TestConstantSignalsDoNotStarveTheBackfill(t *testing.T) {
	t.Parallel()
	config := accesses["admin key"]
	config.Backfill.On = true
	play(t, sim.Options{History: 500, RateLimits: true}, config, func(r *rig) {
		r.start()
		for range 1000 {
			r.Signal(1)
			r.pass(200 * time.Millisecond)
		}
		r.want(r.above(0))
		r.fired(sim.RateLimited, false)
	})
}

func TestACrashLoopDrawsNo429(t *testing.T) {
	t.Parallel()
	for access, config := range accesses {
		t.Run(access, func(t *testing.T) {
			play(t, sim.Options{History: 3, RateLimits: true}, config, func(r *rig) {
				for range 70 {
					r.start()
					r.Signal(1)
					r.pass(time.Second)
					r.kill()
				}
				r.fired(sim.RateLimited, false)
			})
		})
	}
}

func TestA429PausesEveryRequest(t *testing.T) {
	t.Parallel()
	for fault, wait := range map[sim.Fault]time.Duration{
		sim.LimitJSON: 2500 * time.Millisecond, sim.LimitText: 3 * time.Second, sim.LimitHTML: 2 * time.Second,
	} {
		t.Run(fmt.Sprint(fault), func(t *testing.T) {
			play(t, sim.Options{History: 10}, Config{}, func(r *rig) {
				r.start()
				r.pass(time.Second)
				r.Inject(fault, 1)
				r.Post()
				r.pass(time.Millisecond)
				r.fired(fault, true)
				r.Post()
				before := r.Requests()
				r.pass(wait - 2*time.Millisecond)
				if after := r.Requests(); after != before {
					r.t.Fatalf("requests went from %+v to %+v during the pause", before, after)
				}
				r.pass(3 * time.Second)
				r.want(11, 12)
			})
		})
	}
}

func TestALongPauseIsKeptAndReported(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 10}, Config{}, func(r *rig) {
		r.setFront(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "7200")
			w.WriteHeader(http.StatusTooManyRequests)
		})
		r.start()
		r.setFront(nil)
		r.pass(2*time.Hour - time.Second)
		if n := r.Requests(); n != (sim.Counts{}) {
			r.t.Fatalf("%+v during the pause", n)
		}
		r.is(status.Failing, "until 2000-01-01T02:00:00Z")
		r.pass(time.Minute)
		r.is(status.Running, "")
	})
}
