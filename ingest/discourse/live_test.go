package discourse

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/status"
)

func TestNewPostsArriveWithinASecond(t *testing.T) {
	t.Parallel()
	scenarios := map[string]func(*rig){
		"several in a row": func(r *rig) {
			for range 5 {
				r.prompt(r.Post())
			}
		},
		"behind 300 invisible ids": func(r *rig) {
			r.Skip(300)
			r.prompt(r.Post())
		},
		"with 300 invisible ids after it": func(r *rig) {
			id := r.Add(sim.Draft{Silent: true})
			r.Skip(300)
			r.Signal(id)
			r.prompt(id)
		},
		"right after a restart": func(r *rig) {
			r.kill()
			r.start()
			r.Skip(300)
			r.prompt(r.Post())
		},
		"during a backfill": func(r *rig) {
			r.stop()
			r.config.Backfill.On = true
			r.start()
			r.pass(15 * time.Second)
			r.Skip(300)
			r.prompt(r.Post())
			if p := r.monitor.Status().Backfill; p.Done == 0 || p.Done == p.Total {
				r.t.Fatalf("the backfill is at %+v, want it under way", p)
			}
		},
		"signalled before it is visible": func(r *rig) {
			id := r.Add(sim.Draft{State: sim.Pending})
			r.Signal(id)
			time.AfterFunc(600*time.Millisecond, func() { r.Set(id, sim.Normal) })
			r.prompt(id)
		},
		"committed after a later one": func(r *rig) {
			id := r.Add(sim.Draft{State: sim.Pending})
			r.prompt(r.Post())
			r.Set(id, sim.Normal)
			r.Signal(id)
			r.prompt(id)
		},
	}
	for access, config := range accesses {
		for name, scenario := range scenarios {
			t.Run(access+"/"+name, func(t *testing.T) {
				playAll(t, sim.Options{History: 3000, RateLimits: true}, config, func(r *rig) {
					r.start()
					r.pass(time.Minute)
					scenario(r)
					r.fired(sim.RateLimited, false)
					r.fired(sim.Cached, false)
				})
			})
		}
	}
}

func TestCatchUpIsOldestFirstAndComplete(t *testing.T) {
	t.Parallel()
	playAll(t, sim.Options{History: 100}, Config{RequestsPerMinute: fast}, func(r *rig) {
		r.start()
		r.stop()
		r.add(1700)
		r.Skip(3000)
		r.add(60)
		r.start()
		r.pass(time.Minute)
		r.want(r.above(100))
	})
}

func TestALateCommitBelowTheNewestPageIsFound(t *testing.T) {
	t.Parallel()
	playAll(t, sim.Options{History: 100}, Config{}, func(r *rig) {
		r.start()
		late := r.Add(sim.Draft{State: sim.Pending})
		r.add(120)
		r.pass(time.Second)
		r.Set(late, sim.Normal)
		r.Signal(late)
		r.pass(30 * time.Second)
		r.want(r.above(late), late)
	})
}

func TestAnEmptyNewestPageDoesNotPublishHistory(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*rig){
		"history from the first id": func(r *rig) { r.add(600) },
		"history after a hole":      func(r *rig) { r.Skip(2500); r.add(600) },
	} {
		for _, backfill := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", backfill ", backfill), func(t *testing.T) {
				play(t, sim.Options{Release: sim.V32}, Config{RequestsPerMinute: fast, Backfill: Backfill{On: backfill}}, func(r *rig) {
					prepare(r)
					r.Skip(200)
					end := r.LastID()
					r.start()
					r.pass(time.Minute)
					r.kill()
					first := r.Post()
					r.Skip(120)
					second := r.Post()
					r.start()
					r.pass(aSweep)
					if !backfill {
						r.want(first, second)
					} else if posts := r.posts(); len(posts) != 602 {
						r.t.Fatalf("%d posts, want 602", len(posts))
					}
					for _, p := range r.posts() {
						if id, _ := api.ParseID(p.Subject); p.Data.Backfill != (id <= end) {
							r.t.Fatalf("post %d has backfill %v", id, p.Data.Backfill)
						}
					}
				})
			})
		}
	}
}

func TestAnEmptyForumStartsAtZero(t *testing.T) {
	t.Parallel()
	playAll(t, sim.Options{}, Config{}, func(r *rig) {
		r.start()
		r.pass(500 * time.Millisecond)
		r.kill()
		if r.stream.SavedBytes() == 0 {
			r.t.Fatalf("the position 0 was not saved")
		}
		r.add(70)
		r.Skip(100)
		r.add(70)
		r.start()
		r.pass(time.Minute)
		r.want(r.above(0))
	})
}

func TestTheTimerStandsInForTheBus(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 10}, Config{}, func(r *rig) {
		r.start()
		r.Inject(sim.BusDown, sim.Always)
		r.pass(time.Minute)
		missed := r.Add(sim.Draft{Silent: true})
		r.pass(time.Minute)
		r.want(missed)
		r.fired(sim.BusDown, true)
		r.is(status.Running, "")

		r.Inject(sim.BusDown, 0)
		r.pass(2 * time.Minute)
		r.prompt(r.Post())
	})
}

func TestAUserKeyOnALoginOnlySite(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 1, LoginRequired: true, RateLimits: true}, accesses["user key"], func(r *rig) {
		r.start()
		r.pass(time.Hour)
		id := r.Post()
		r.pass(time.Minute)
		r.want(id)
		r.fired(sim.RateLimited, false)
		contains(r.t, r.logged(), "found by timer")
	})
}

func TestAnAnonymousBusStillTellsOfRestrictedPosts(t *testing.T) {
	t.Parallel()
	for _, access := range []string{"user key", "admin key"} {
		play(t, sim.Options{History: 10, ReadOnly: true}, withRestricted(accesses[access]), func(r *rig) {
			r.start()
			id := r.Add(sim.Draft{Category: sim.RestrictedCategory})
			r.pass(26 * time.Second)
			r.want(id)
			if n := r.Requests().KeyedPolls; n != 0 && access == "user key" {
				r.t.Fatalf("%d polls spent the key's quota", n)
			}
		})
	}
}

func TestABusThatNeverSubscribesCountsAsDown(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 10}, Config{}, func(r *rig) {
		r.setFront(func(w http.ResponseWriter, req *http.Request) {
			if req.Method == http.MethodPost {
				fmt.Fprint(w, "[]")
			} else {
				r.Forum.ServeHTTP(w, req)
			}
		})
		r.start()
		r.pass(5 * time.Second)
		id := r.Post()
		r.pass(time.Minute)
		r.want(id)
	})
}

func TestExtremeSettings(t *testing.T) {
	t.Parallel()
	for _, rate := range []float64{1, 5000} {
		config := Config{RequestsPerMinute: rate, PollInterval: time.Second, SweepInterval: time.Second, Backfill: Backfill{On: true}}
		playAll(t, sim.Options{History: 60}, config, func(r *rig) {
			limit := max(time.Duration(float64(3*time.Hour)/rate), 5*time.Second)
			r.start()
			r.await(60, limit)
			r.Post()
			r.Set(2, sim.Deleted)
			r.await(62, limit)
		})
	}
}

func TestABusThatAnswersAtOnceIsNotHammered(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 10, RateLimits: true}, Config{}, func(r *rig) {
		r.Inject(sim.BusAtOnce, sim.Always)
		r.start()
		r.pass(10 * time.Minute)
		if n := r.Fired(sim.BusAtOnce); n == 0 || n > 510 {
			r.t.Fatalf("%d polls in ten minutes", n)
		}
		r.Post()
		r.await(1, 2*time.Second)
	})
}

func TestAnIdleForumIsLeftAlone(t *testing.T) {
	t.Parallel()
	for access, config := range accesses {
		t.Run(access, func(t *testing.T) {
			config.SweepInterval = defaultSweepInterval
			play(t, sim.Options{History: 10}, config, func(r *rig) {
				r.start()
				r.add(10)
				r.pass(time.Minute)
				saved, pages := r.stream.SavedBytes(), r.Requests().Pages
				r.pass(2 * defaultPollInterval)
				if n := r.stream.SavedBytes() - saved; n != 0 {
					r.t.Fatalf("saved %d bytes while idle", n)
				}
				if n := r.Requests().Pages - pages; n != 2 {
					r.t.Fatalf("%d pages in two poll intervals", n)
				}
			})
		})
	}
}

func TestAJumpInTheIDsCostsFewRequests(t *testing.T) {
	t.Parallel()
	for _, release := range []sim.Release{sim.Current, sim.V33} {
		t.Run(release.String(), func(t *testing.T) {
			play(t, sim.Options{History: 100, Release: release}, Config{}, func(r *rig) {
				r.start()
				r.stop()
				r.add(120)
				r.Skip(1 << 60)
				r.add(120)
				r.start()
				r.pass(aSweep)
				r.want(r.above(100))
				if n := r.Requests().Pages; n > 200 {
					r.t.Fatalf("%d pages", n)
				}
			})
		})
	}
}
