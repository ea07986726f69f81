package discourse

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
)

func TestBackfillRequestCounts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		opts   sim.Options
		hole   int64
		factor float64
	}{
		"dense":             {opts: sim.Options{History: 4000}, factor: 1.1},
		"70%":               {opts: sim.Options{History: 5000, Density: 0.7}, factor: 1.1},
		"5%":                {opts: sim.Options{History: 50000, Density: 0.05}, factor: 1.25},
		"a hole":            {opts: sim.Options{History: 800}, hole: 50000, factor: 1.25},
		"a hole, few posts": {opts: sim.Options{History: 100}, hole: 50000, factor: 1.25},
		"a hole at first":   {hole: 50000, factor: 1.25},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, c.opts, Config{RequestsPerMinute: fast, Backfill: Backfill{On: true}}, func(r *rig) {
				if r.Skip(c.hole); c.hole > 0 {
					r.add(max(2*c.opts.History, 500))
				}
				r.start()
				r.pass(time.Second)
				visible := r.above(0)
				r.want(visible)
				got, most := r.Requests(), c.factor*float64(len(visible))/50+30
				t.Logf("%d posts in %d requests", len(visible), got.Pages+got.Polls+got.Categories)
				if float64(got.Pages+got.Posts+got.Polls+got.Categories+got.Topics) > most {
					t.Fatalf("%+v, want at most %.0f requests", got, most)
				}
			})
		})
	}
}

func TestBackfillSurvivesKillsBesideLivePosts(t *testing.T) {
	t.Parallel()
	playAll(t, sim.Options{Seed: 2, History: 1500, Density: 0.6}, Config{Backfill: Backfill{On: true}}, func(r *rig) {
		for r.start(); r.stream.Len() < len(r.above(0)); r.start() {
			r.stream.CrashAfter(333)
			r.pass(6 * time.Second)
			r.stream.CrashAfter(1 << 30)
			r.prompt(r.Post())
			r.kill()
		}
		last := map[bool]int64{}
		for _, p := range r.posts() {
			id, _ := api.ParseID(p.Subject)
			if p.Data.Backfill != (id <= 1500) || id <= last[p.Data.Backfill] {
				r.t.Fatalf("post %d with backfill %v follows %v", id, p.Data.Backfill, last)
			}
			last[p.Data.Backfill] = id
		}
		if got, want := r.stream.Len(), len(r.above(0)); got != want {
			r.t.Fatalf("%d records, want %d", got, want)
		}
	})
}

func TestBackfillCanBeTurnedOnLaterAndReachFurther(t *testing.T) {
	t.Parallel()
	playAll(t, sim.Options{History: 400}, Config{}, func(r *rig) {
		history := r.above(0)
		r.start()
		live := r.Post()
		r.pass(aSweep)
		r.want(live)
		for _, after := range []int64{300, 350, 0} {
			r.stop()
			r.config.Backfill = Backfill{On: true, After: after}
			r.start()
			r.pass(aSweep)
		}
		r.want(live, history[300:], history[:300])
		if p := r.monitor.Status().Backfill; p.Done != 300 || p.Total != 300 {
			r.t.Fatalf("progress is %+v", p)
		}
		contains(r.t, r.logged(), "backfill is under way", "backfill is done")
	})
}

func TestRaisingTheBackfillsStartSkipsAhead(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 1000}, Config{Backfill: Backfill{On: true}}, func(r *rig) {
		history := r.above(0)
		r.start()
		r.await(1, time.Minute)
		r.stop()
		done := r.stream.Len()
		r.config.Backfill.After = 900
		r.start()
		r.pass(aSweep)
		r.want(history[:done], history[900:])
	})
}

// On 3.3 such a post is listed among those of its new time, and here ends a page.
func TestAnOldPostWithALaterTimeHidesNoOthers(t *testing.T) {
	t.Parallel()
	for neighbour := int64(45); neighbour < 55; neighbour++ {
		play(t, sim.Options{History: 98, Release: sim.V33}, Config{RequestsPerMinute: fast, Backfill: Backfill{On: true}}, func(r *rig) {
			p, _ := r.Get(neighbour)
			r.Retime(1, p.CreatedAt.Add(time.Millisecond))
			r.start()
			r.pass(time.Second)
			r.want(r.above(0))
		})
	}
}

// With a key, the flags must be fresh for each window that is published. A user key
// is so slow that each window needs a listing, which must then spare the key's quota.
func TestCategoryFlagsAddFewRequestsToABackfill(t *testing.T) {
	t.Parallel()
	for access, config := range accesses {
		config.SweepInterval = defaultSweepInterval
		config.Backfill.On = true
		play(t, sim.Options{History: 9000, RateLimits: true}, config, func(r *rig) {
			var withUserKey atomic.Int64
			r.setFront(func(w http.ResponseWriter, req *http.Request) {
				if req.Header.Get("User-Api-Key") != "" {
					withUserKey.Add(1)
				}
				r.Forum.ServeHTTP(w, req)
			})
			r.start()
			r.await(9000, 3*time.Hour)
			n := r.Requests()
			t.Logf("%s: %+v", access, n)
			most := (n.Pages + n.Polls) / 20
			if config.UserAPIKey != "" {
				most = n.Pages/paging.WindowCost + 1
			}
			if n.Categories > most || withUserKey.Load() > int64(n.Pages) {
				t.Errorf("%s: want at most %d listings, and a user key on pages alone; %d requests had one", access, most, withUserKey.Load())
			}
		})
	}
}

// BenchmarkBackfillRequests counts all requests of a backfill of 100,000 posts.
func BenchmarkBackfillRequests(b *testing.B) {
	const posts = 100_000
	for _, c := range []struct {
		name    string
		density float64
		hole    int64
	}{{"all", 1, 0}, {"70%", 0.7, 0}, {"5%", 0.05, 0}, {"hole", 1, 50_000}} {
		for _, release := range sim.Releases() {
			b.Run(c.name+"/"+release.String(), func(b *testing.B) {
				for b.Loop() {
					opts := sim.Options{Release: release, History: int(posts / c.density), Density: c.density}
					if c.hole > 0 {
						opts.History /= 2
					}
					r := newRig(b, opts, Config{RequestsPerMinute: fast, Backfill: Backfill{On: true}})
					if c.hole > 0 {
						r.Skip(c.hole)
						r.add(posts / 2)
					}
					visible := len(r.above(0))
					ctx, cancel := context.WithCancel(b.Context())
					if err := r.source().Run(ctx, &sink{r.stream.Open(), visible, cancel}); err != nil {
						b.Fatal(err)
					}
					n := r.Requests()
					b.ReportMetric(float64(n.Pages+n.Posts+n.Polls+n.Categories+n.Topics), "requests")
					b.ReportMetric(float64(visible), "posts")
				}
			})
		}
	}
}
