package discourse

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
)

// publishAll starts the source with a backfill, and returns what that published.
func (r *rig) publishAll() []sim.Post {
	r.config.Backfill.On = true
	all := r.above(0)
	r.start()
	r.await(len(all), 10*time.Minute)
	return all
}

func TestEachChangeIsAnnouncedOnce(t *testing.T) {
	t.Parallel()
	for _, staff := range []bool{false, true} {
		playAll(t, sim.Options{History: 200, Staff: staff}, accesses["admin key"], func(r *rig) {
			r.Set(5, sim.Pending)
			all := r.publishAll()
			r.Set(5, sim.Normal)
			r.Edit(10)
			r.EditQuietly(11)
			r.Set(12, sim.Hidden)
			r.Set(13, sim.Deleted)
			r.pass(aSweep)
			r.kill()
			r.Set(12, sim.Normal)
			r.Set(13, sim.Normal)
			r.Edit(10)
			r.start()
			r.pass(3 * aSweep)
			r.want(all, 5, "10:edit:1", "11:edit:1", "12:remove:1", "13:remove:1", "10:edit:2", "12:restore:2", "13:restore:2")

			changes := r.posts()[len(all):]
			now, _ := r.Get(11)
			if d := changes[2].Data; d.Text != now.Raw || d.Version != 1 || d.First || d.Backfill || d.Op != "update" {
				r.t.Fatalf("the quiet edit has %+v", d)
			}
			if d := changes[4].Data; d.Op != "delete" || d.Text != "" || d.Original != nil || d.Author.ID != "" || d.Topic.Title != "" || d.URL != "" {
				r.t.Fatalf("the removal has %+v", d)
			}
		})
	}
}

func TestSweepsReachOlderPostsInTurn(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 3000}, Config{RequestsPerMinute: 60, SweepInterval: time.Minute}, func(r *rig) {
		all := r.publishAll()
		r.Edit(7)
		r.Set(1900, sim.Deleted)
		for range 5 { // each restart continues from the saved place
			r.pass(90 * time.Second)
			r.stop()
			r.start()
		}
		if ids := strings.Join(r.ids()[len(all):], " "); ids != "7:edit:1 1900:remove:1" && ids != "1900:remove:1 7:edit:1" {
			r.t.Fatalf("the changes are %q", ids)
		}
	})
}

func TestNoRemovalFromABadReply(t *testing.T) {
	t.Parallel()
	for _, fault := range []sim.Fault{sim.ServerError, sim.Hang, sim.Truncate, sim.HTML, sim.Blocked, sim.Downgrade, sim.RevokedKey} {
		play(t, sim.Options{History: 20}, withRestricted(accesses["admin key"]), func(r *rig) {
			r.Move(5, sim.RestrictedCategory)
			all := r.publishAll()
			r.Inject(fault, sim.Always)
			r.pass(2 * aSweep)
			r.is(status.Failing, "")
			r.Inject(fault, 0)
			r.pass(aSweep)
			r.fired(fault, true)
			r.want(all)
			r.is(status.Running, "")
		})
	}
}

// On release 3.3 the backdated post is on no page, so only the lookup speaks for it.
func TestNoRemovalFromABadLookup(t *testing.T) {
	t.Parallel()
	for _, fault := range []sim.Fault{sim.ServerError, sim.Truncate, sim.Blocked, sim.Downgrade, sim.RevokedKey} {
		play(t, sim.Options{History: 120, Release: sim.V33}, withRestricted(accesses["admin key"]), func(r *rig) {
			r.Move(100, sim.RestrictedCategory)
			all := r.publishAll()
			r.Backdate(100)
			r.setFront(func(w http.ResponseWriter, req *http.Request) {
				if req.URL.Path == "/posts/100.json" && r.Fired(fault) == 0 {
					r.Inject(fault, 1)
				}
				r.Forum.ServeHTTP(w, req)
			})
			r.pass(aSweep)
			r.fired(fault, true)
			r.want(all)
		})
	}
}

func TestABackdatedPostIsFoundAndAHoleAskedForOnce(t *testing.T) {
	t.Parallel()
	playAll(t, sim.Options{History: 120}, Config{}, func(r *rig) {
		r.start()
		backdated := r.Add(sim.Draft{Backdated: true})
		r.Skip(20)
		r.Post()
		newest := r.Add(sim.Draft{Backdated: true})
		r.pass(aSweep)
		if got := r.ids(); len(got) != 3 || !slices.Contains(got, decimal(backdated)+":create") || got[2] != decimal(newest)+":create" {
			r.t.Fatalf("the records are %v", got)
		}
		if d := r.posts()[2].Data; d.Topic.Title == "" || d.CategoryID == "" || d.Backfill {
			r.t.Fatalf("the backdated post has %+v", d)
		}
		r.kill()
		r.start()
		lookups := r.Requests().Posts
		r.pass(aSweep)
		if n := r.Requests().Posts - lookups; n > 10 || r.stream.Len() != 3 {
			r.t.Fatalf("the next sweep made %d lookups, and the records are %v", n, r.ids())
		}
	})
}

func TestPostsThatOnlyALookupServesAreRemovedOnce(t *testing.T) {
	t.Parallel()
	for name, hide := range map[string]func(*rig, sim.Post){
		"deleted topic":   func(r *rig, p sim.Post) { r.SetTopic(p.Topic, sim.Deleted) },
		"private message": func(r *rig, p sim.Post) { r.SetTopic(p.Topic, sim.Private) },
		"unlisted topic":  func(r *rig, p sim.Post) { r.SetTopic(p.Topic, sim.Unlisted) },
		"whisper":         func(r *rig, p sim.Post) { r.Set(p.ID, sim.Whisper) },
	} {
		t.Run(name, func(t *testing.T) {
			playAll(t, sim.Options{History: 120, Staff: true}, accesses["admin key"], func(r *rig) {
				all := r.publishAll()
				hide(r, all[69])
				gone := len(all) - len(r.above(0))
				r.pass(aSweep)
				lookups := r.Requests().Posts
				r.pass(aSweep)
				if got := r.stream.Len() - len(all); got != gone || r.Requests().Posts-lookups > idsAhead+1 {
					r.t.Fatalf("%d removals of %d, then %d lookups", got, gone, r.Requests().Posts-lookups)
				}
			})
		})
	}
}

func TestRetimedTopicsStopNothing(t *testing.T) {
	t.Parallel()
	playAll(t, sim.Options{History: 20}, Config{}, func(r *rig) {
		all := r.publishAll()
		for id := range int64(4) {
			r.Retime(17+id, time.Now())
		}
		r.pass(aSweep)
		next := r.Post()
		r.pass(time.Second)
		r.want(all, next)
	})
}

func TestPostsOfACategoryThatBecameAllowedAreBackfill(t *testing.T) {
	t.Parallel()
	restrict := func(r *rig, on bool) { r.SetCategory(sim.Category{ID: 2, Name: "Support", Restricted: on}) }
	reconfigure := func(r *rig, closed bool) {
		r.stop()
		r.config.Categories.Exclude = nil
		if closed {
			r.config.Categories.Exclude = []int64{2}
		}
		r.start()
	}
	for name, c := range map[string]struct {
		config    Config
		setClosed func(*rig, bool)
	}{
		"by the config":       {Config{}, reconfigure},
		"by the forum":        {Config{}, restrict},
		"by the forum, a key": {accesses["admin key"], restrict},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Options{History: 3}, c.config, func(r *rig) {
				r.start()
				r.prompt(r.Add(sim.Draft{Category: 2}))
				c.setClosed(r, true)
				r.Add(sim.Draft{Category: 2})
				r.pass(aSweep)
				r.prompt(r.Add(sim.Draft{Category: 1}))
				c.setClosed(r, false)
				r.pass(aSweep)
				r.prompt(r.Add(sim.Draft{Category: 2}))
				r.want(4, "4:remove:1", 6, "4:restore:2", 5, 7)
				for i, p := range r.posts() {
					if p.Data.Backfill != (i == 3 || i == 4) {
						r.t.Fatalf("record %s has backfill %v", p.ID, p.Data.Backfill)
					}
				}
			})
		})
	}
}

func TestAPostWaitsForItsCategorysFlags(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 3}, accesses["admin key"], func(r *rig) {
		r.start()
		r.pass(2 * time.Minute)
		r.Inject(sim.CategoriesDown, sim.Always)
		id := r.Post()
		r.Add(sim.Draft{Category: sim.RestrictedCategory})
		r.pass(time.Minute)
		r.want()
		r.is(status.Failing, "held back")
		r.Inject(sim.CategoriesDown, 0)
		r.pass(time.Minute)
		r.want(id)
		r.is(status.Running, "")
		if r.posts()[0].Data.Backfill {
			r.t.Fatalf("the held post counts as history")
		}
	})
}

func TestABackdatedPostIsNotRemoved(t *testing.T) {
	t.Parallel()
	for _, listOnly := range []bool{false, true} {
		playAll(t, sim.Options{History: 300, ListOnly: listOnly}, accesses["admin key"], func(r *rig) {
			all := r.publishAll()
			for id := int64(200); id < 216; id += 4 { // one topic's posts
				r.Backdate(id)
			}
			r.pass(2 * aSweep)
			r.want(all)
		})
	}
}

func TestAKeyThatOnlyListsSeesRemovals(t *testing.T) {
	t.Parallel()
	for _, release := range []sim.Release{sim.Current, sim.V32} {
		play(t, sim.Options{History: 300, ListOnly: true, Release: release}, accesses["admin key"], func(r *rig) {
			all := r.publishAll()
			r.Set(150, sim.Deleted)
			r.pass(aSweep)
			r.want(all, "150:remove:1")
		})
	}
}

func TestALostGroupIsNotSilent(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 20}, withRestricted(accesses["admin key"]), func(r *rig) {
		r.Move(5, sim.RestrictedCategory)
		all := r.publishAll()
		r.Inject(sim.LostGroup, sim.Always)
		r.pass(aSweep)
		r.want(all, "5:remove:1")
		contains(r.t, r.logged(), "lost a group")
	})
}

func TestCategoryFilters(t *testing.T) {
	t.Parallel()
	for name, filter := range map[string]Categories{"include": {Include: []int64{1}}, "exclude": {Exclude: []int64{2}}} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Options{History: 3}, Config{Categories: filter}, func(r *rig) {
				r.start()
				in, out := r.Add(sim.Draft{Category: 1}), r.Add(sim.Draft{Category: 2})
				r.Add(sim.Draft{Category: 2, Flaw: sim.InvalidUTF8})
				r.pass(time.Second)
				r.want(in)
				r.Move(in, 2)
				r.Move(out, 1)
				r.pass(aSweep)
				r.Move(in, 1)
				r.pass(aSweep)
				r.want(in, "4:remove:1", out, "4:restore:2")
			})
		})
	}
}

func TestARestoredForumStopsTheSourceWithoutRemovals(t *testing.T) {
	t.Parallel()
	playAll(t, sim.Options{History: 300}, Config{}, func(r *rig) {
		all := r.publishAll()
		r.Restore(200)
		r.pass(2 * aSweep)
		contains(r.t, r.logged(), "restored backup")
		for range 3 {
			r.Post()
			r.pass(aSweep)
		}
		contains(r.t, r.stopped(), "restored from a backup", "new name")
		r.want(all)

		r.start()
		r.pass(time.Minute)
		r.stopped()
	})
}

func TestAnotherForumStopsTheSource(t *testing.T) {
	t.Parallel()
	for _, history := range []int{30, 290, 5000} {
		playAll(t, sim.Options{History: 300}, Config{}, func(r *rig) {
			r.start()
			r.stop()
			r.pass(48 * time.Hour)
			r.setFront(sim.New(sim.Options{Seed: 7, History: history}).ServeHTTP)
			r.start()
			r.pass(time.Minute)
			contains(r.t, r.stopped(), "replaced")
			r.want()
		})
	}
}

func TestAWaveOfDeletionsWaitsForTheNextPost(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 100}, Config{}, func(r *rig) {
		all := r.publishAll()
		r.Set(100, sim.Deleted)
		r.pass(aSweep)
		r.want(all, "100:remove:1")
		for id := range int64(20) {
			r.Set(80+id, sim.Deleted)
		}
		r.pass(aSweep)
		r.want(all, "100:remove:1")
		r.Post()
		r.await(100+1+1+20, aSweep)
	})
}

func TestAMassRemovalDoesNotHoldUpRecentChanges(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 2200}, Config{RequestsPerMinute: 60}, func(r *rig) {
		all := r.publishAll()
		for id := range int64(1000) {
			r.Set(1+id, sim.Deleted)
		}
		r.await(len(all)+1, 2*aSweep)
		r.Edit(2000)
		r.await(len(all)+1001, time.Hour)
		if i := slices.Index(r.ids(), "2000:edit:1") - len(all); i < 0 || i > 400 {
			r.t.Fatalf("the edit came after %d removals", i)
		}
	})
}

// A refusal by id counts only if another post is served by id. A hidden post is
// listed, but refused.
func TestAHiddenPostAtTheTopOfAPageHoldsNoRemovalBack(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{Release: sim.V33, History: 120}, Config{Backfill: Backfill{On: true}}, func(r *rig) {
		r.start()
		r.pass(time.Minute)
		history := r.above(0)
		r.Set(101, sim.Hidden)
		r.Set(100, sim.Deleted)
		r.pass(aSweep)
		r.want(history, "101:remove:1", "100:remove:1")
	})
}
