package discourse

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
)

// The tests in this file are of two troubles at once.

// within checks that the stream has a record once the limit has passed.
func (r *rig) within(limit time.Duration, id string) {
	r.t.Helper()
	r.pass(limit)
	if !slices.Contains(r.ids(), id) {
		r.t.Fatalf("no record %s after %v\n%s", id, limit, r.logged())
	}
}

func TestANewPostIsFoundBeyondAHoleWhileTheNewestPageFails(t *testing.T) {
	t.Parallel()
	for _, hole := range []int64{6, 60} {
		watching(t, sim.Options{}, Config{}, func(r *rig) {
			r.Add(sim.Draft{Flaw: sim.Unrenderable})
			r.pass(time.Minute)
			r.Skip(hole)
			r.within(2*time.Minute, fmt.Sprint(r.Post(), ":create"))
		})
	}
}

func TestAFilterWithoutAKeyWaitsForACategorysParent(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 10}, Config{Categories: Categories{Include: []int64{2}}, SweepInterval: time.Hour}, func(r *rig) {
		r.SetCategory(sim.Category{ID: 20, Parent: 2})
		r.start()
		r.pass(5 * time.Second)
		r.prompt(r.Add(sim.Draft{Category: 20}))
		r.stop()
		r.Inject(sim.CategoriesDown, sim.Always)
		r.start()
		r.Add(sim.Draft{Category: 20})
		r.pass(time.Minute)
		r.want(11)
		r.is(status.Failing, "held back")
		r.Inject(sim.CategoriesDown, 0)
		r.pass(2 * time.Minute)
		r.want(11, 12)
		r.is(status.Running, "")
	})
}

func TestAFilterWithoutAKeyWorksOnAForumThatNeverListsCategories(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 10}, Config{Categories: Categories{Exclude: []int64{2}}}, func(r *rig) {
		r.setFront(func(w http.ResponseWriter, req *http.Request) {
			if strings.Contains(req.URL.Path, "site") || strings.Contains(req.URL.Path, "categories") {
				http.NotFound(w, req)
				return
			}
			r.Forum.ServeHTTP(w, req)
		})
		r.start()
		r.pass(5 * time.Second)
		r.Add(sim.Draft{Category: 2})
		r.prompt(r.Add(sim.Draft{Category: 1}))
		r.want(12)
	})
}

func TestABackfillWaitsForCategoriesAcrossARestart(t *testing.T) {
	t.Parallel()
	config := accesses["admin key"]
	config.Backfill.On = true
	config.SweepInterval = time.Hour
	play(t, sim.Options{History: 1000}, config, func(r *rig) {
		r.Inject(sim.CategoriesDown, sim.Always)
		r.start()
		r.pass(10 * time.Minute)
		r.is(status.Failing, "held back")
		r.stop()
		r.start()
		r.pass(time.Minute)
		r.Set(5, sim.Deleted) // in the window that waits
		r.Inject(sim.CategoriesDown, 0)
		r.pass(10 * time.Minute)
		r.want(r.above(0))
		r.is(status.Running, "")
	})
}

func TestAHeldPostThatMovesEndsTheFailure(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{}, accesses["admin key"], func(r *rig) {
		r.Inject(sim.CategoriesDown, sim.Always)
		id := r.Add(sim.Draft{Category: sim.RestrictedCategory})
		r.pass(5 * time.Second)
		r.Move(id, 1)
		r.Inject(sim.LostGroup, sim.Always)
		r.Inject(sim.CategoriesDown, 0)
		r.within(10*time.Minute, fmt.Sprint(id, ":create"))
		r.is(status.Running, "")
	})
}

func TestAPostThatIsDeletedWhileItWaitsForFlagsIsNotKept(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{SignalChanges: true}, accesses["admin key"], func(r *rig) {
		r.setFront(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/site.json" {
				time.Sleep(time.Second)
			}
			r.Forum.ServeHTTP(w, req)
		})
		id := r.Add(sim.Draft{Topic: 6})
		r.pass(500 * time.Millisecond)
		r.Set(id, sim.Deleted)
		r.inStep(3*time.Second, "a quick deletion")
	})
}

func TestPostsThatAreRetimedAndEditedStopNothing(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{SignalChanges: true}, Config{}, func(r *rig) {
		ids := []int64{300, 296, 292}
		for _, id := range ids {
			r.Retime(id, time.Now())
		}
		for _, id := range ids {
			r.Edit(id)
			r.inStep(2*time.Second, "an edit to a retimed post")
		}
		r.Set(100, sim.Deleted)
		r.inStep(2*time.Second, "a deletion")
	})
}

func TestASignalThatWasNotActedOnSurvivesARestart(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{SignalChanges: true}, Config{}, func(r *rig) {
		r.Inject(sim.ServerError, sim.Always)
		r.Set(100, sim.Deleted)
		r.pass(2 * time.Second)
		r.fired(sim.ServerError, true)
		r.stop()
		r.Inject(sim.ServerError, 0)
		r.start()
		r.inStep(2*time.Second, "a restart")
	})
}

func TestARecentReplyThatBecomesAWhisperIsRemovedAtTheNextPoll(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{SignalChanges: true}, Config{}, func(r *rig) {
		id := r.Add(sim.Draft{Topic: 6})
		r.add(60)
		r.prompt(r.Add(sim.Draft{Topic: 6}))
		r.Set(id, sim.Whisper)
		r.inStep(time.Minute, "a whisper")
	})
}

func TestALongTopicHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	config := Config{Backfill: Backfill{On: true}, SweepInterval: time.Hour}
	play(t, sim.Options{History: 40, SignalChanges: true}, config, func(r *rig) {
		for range 60 {
			r.Add(sim.Draft{Topic: 6, Silent: true})
			for range 50 {
				r.Add(sim.Draft{Topic: 7, Silent: true})
			}
		}
		r.start()
		r.pass(5 * time.Minute)
		r.RenameTopic(6)
		r.pass(5 * time.Second)
		r.SetTopic(2, sim.Deleted)
		r.within(2*time.Second, "6:remove:1")
		r.inStep(2*time.Minute, "a long topic's new title")
	})
}

func TestAWebhookDoesNotPublishOnOldFlags(t *testing.T) {
	t.Parallel()
	config := accesses["admin key"]
	config.WebhookSecret = hookSecret
	watching(t, sim.Options{ReadOnly: true, WebhookSecret: hookSecret}, config, func(r *rig) {
		r.prompt(r.Add(sim.Draft{Category: 3}))
		r.SetCategory(sim.Category{ID: 3, Restricted: true})
		r.Webhooks() // the hook has only post events
		id := r.Add(sim.Draft{Category: 3})
		r.deliverWebhooks()
		r.pass(time.Minute)
		if slices.Contains(r.ids(), fmt.Sprint(id, ":create")) {
			t.Fatal("the restricted post is published")
		}
	})
}

func TestACategoryThatTurnsRestrictedIsRemovedAtOnce(t *testing.T) {
	t.Parallel()
	for _, readOnly := range []bool{false, true} {
		watching(t, sim.Options{ReadOnly: readOnly}, accesses["admin key"], func(r *rig) {
			pages := r.Requests().Pages
			r.SetCategory(sim.Category{ID: 3, Restricted: true})
			r.inStep(30*time.Second, "a category turned restricted")
			if r.stream.Len() == 400 || r.Requests().Pages > pages+1 {
				t.Fatalf("%d removals took %d pages", r.stream.Len()-400, r.Requests().Pages-pages)
			}
		})
	}
}

// Under keyed subjects a move is a removal and then an update. No page of release 3.3 shows this post.
func TestABackdatedPostSurvivesTheLossOfHalfItsMove(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{Release: sim.V33, History: 100}, Config{}, func(r *rig) {
		r.stream.Keyed = true
		r.start()
		r.pass(time.Minute)
		id := r.Add(sim.Draft{Category: 1, Backdated: true})
		r.pass(aSweep)
		r.stream.CrashAfter(1)
		r.Move(id, 2)
		r.pass(3 * aSweep)
		r.want(id, "101:remove:1", "101:restore:2")
	})
}

func TestARefusedKeyIsLoggedOnceAndIsNoContact(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{SignalChanges: true}, accesses["admin key"], func(r *rig) {
		refused := map[bool]int{} // by whether the newest page was asked for
		r.setFront(func(w http.ResponseWriter, req *http.Request) {
			req.Header.Set("Api-Key", "revoked")
			if req.URL.Path == "/posts.json" {
				r.mu.Lock()
				refused[!req.URL.Query().Has("before")]++
				r.mu.Unlock()
			}
			r.Forum.ServeHTTP(w, req)
		})
		r.Edit(390)
		r.Post()
		r.pass(5 * time.Minute)
		r.is(status.Failing, "refuses the key")
		if n := strings.Count(r.logged(), "source is failing"); n != 1 || refused[true] < 2 || refused[false] < 2 {
			r.t.Fatalf("%d warnings for the refusals %v:\n%s", n, refused, r.logged())
		}
		if age := time.Since(r.monitor.Status().LastContact); age < 4*time.Minute {
			r.t.Fatalf("the last contact was %v ago", age)
		}
		r.setFront(nil)
		r.inStep(2*time.Minute, "the key's return")
		r.is(status.Running, "")
	})
}

func TestANewPostIsFoundWhenTheForumsJobAnnouncesIt(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{SignalChanges: true, JobDelay: time.Minute}, Config{}, func(r *rig) {
		id := r.Add(sim.Draft{Topic: 6})
		r.pass(59 * time.Second)
		if r.stream.Len() != 400 {
			r.t.Fatalf("the job was not delayed")
		}
		r.within(2*time.Second, fmt.Sprint(id, ":create"))
	})
}

func TestAnEditThatBumpsItsTopicHidesNoRestrictedPost(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{ReadOnly: true, EditsBump: true}, accesses["admin key"], func(r *rig) {
		last := r.Add(sim.Draft{Category: 1})
		r.prompt(last)
		r.pass(2 * time.Second)
		r.SetCategory(sim.Category{ID: 3, Restricted: true})
		secret := r.Add(sim.Draft{Category: 3})
		r.Edit(last)
		r.within(time.Second, fmt.Sprint(last, ":edit:1"))
		r.pass(time.Minute)
		if slices.Contains(r.ids(), fmt.Sprint(secret, ":create")) {
			r.t.Fatalf("the restricted post was published")
		}
	})
}

func TestAHeldPostWhoseCategoryIsDeletedEndsTheFailure(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{}, accesses["admin key"], func(r *rig) {
		r.Inject(sim.CategoriesDown, sim.Always)
		id := r.Add(sim.Draft{Category: 20})
		r.pass(5 * time.Second)
		r.is(status.Failing, "held back")
		r.Move(id, 1)
		r.DeleteCategory(20)
		r.Inject(sim.CategoriesDown, 0)
		r.within(10*time.Minute, fmt.Sprint(id, ":create"))
		r.pass(10 * time.Minute)
		r.is(status.Running, "")
	})
}
