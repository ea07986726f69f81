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
			r.Set(14, sim.Unlisted)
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
		play(t, sim.Options{History: 20}, accesses["admin key"], func(r *rig) {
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

// The unlisted post is on no page, so only the lookup speaks for it.
func TestNoRemovalFromABadLookup(t *testing.T) {
	t.Parallel()
	for _, fault := range []sim.Fault{sim.ServerError, sim.Truncate, sim.Blocked, sim.Downgrade, sim.RevokedKey} {
		play(t, sim.Options{History: 20}, accesses["admin key"], func(r *rig) {
			r.Move(5, sim.RestrictedCategory)
			all := r.publishAll()
			r.Set(5, sim.Unlisted)
			r.setFront(func(w http.ResponseWriter, req *http.Request) {
				if req.URL.Path == "/posts/5.json" && r.Fired(fault) == 0 {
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
	play(t, sim.Options{History: 20}, accesses["admin key"], func(r *rig) {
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
