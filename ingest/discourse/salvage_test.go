package discourse

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/schema"
)

// accountedFor checks that each visible post above an id is either published or
// inside an unreadable gap, and that no record is repeated. It returns the ids of the second kind.
func (r *rig) accountedFor(above int64) (unreadable []int64) {
	r.t.Helper()
	ids := r.ids()
	if unique := slices.Compact(slices.Sorted(slices.Values(ids))); len(unique) != len(ids) || strings.Contains(fmt.Sprint(ids), "remove") {
		r.t.Fatalf("a repeat or a removal in %v", ids)
	}
	inGap := func(id int64) bool {
		return slices.ContainsFunc(ids, func(record string) bool {
			var after, before int64
			_, err := fmt.Sscanf(record, "unreadable:%d:%d", &after, &before)
			return err == nil && after < id && id < before
		})
	}
	for _, p := range r.above(above) {
		switch {
		case slices.Contains(ids, decimal(p.ID)+":create"):
		case inGap(p.ID):
			unreadable = append(unreadable, p.ID)
		default:
			r.t.Fatalf("post %d is neither published nor in a gap\n%s", p.ID, r.logged())
		}
	}
	return unreadable
}

func TestNewPostsGoPastOneThatFails(t *testing.T) {
	t.Parallel()
	for access, config := range accesses {
		t.Run(access, func(t *testing.T) {
			playAll(t, sim.Options{History: 200, RateLimits: true}, config, func(r *rig) {
				r.start()
				r.pass(time.Minute)
				bad := r.Add(sim.Draft{Category: 1, Flaw: sim.Unrenderable})
				next := r.Add(sim.Draft{Category: 2})
				r.pass(2 * time.Minute)
				r.want("unreadable:200:202", next)
				r.is(status.Running, "")
				if gap := decode[schema.Gap](r.t, r.stream.Records()[0].Body).Data; gap != (schema.GapData{Reason: schema.GapUnreadable, After: "200", Before: "202"}) {
					r.t.Fatalf("the gap is %+v", gap)
				}
				r.kill()
				r.start()
				later := r.Add(sim.Draft{Category: 3})
				r.pass(2 * aSweep)
				r.Spoil(bad, sim.Sound)
				r.pass(2 * aSweep)
				r.want("unreadable:200:202", next, later, bad)
				r.fired(sim.RateLimited, false)
			})
		})
	}
}

func TestTheBackfillAndTheSweepGoPastAPostThatFails(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		opts sim.Options
		bad  int64
	}{
		"an old post":                   {sim.Options{History: 300}, 110},
		"on the first newest page":      {sim.Options{History: 130}, 110},
		"a key that can only list":      {sim.Options{History: 300, ListOnly: true}, 110},
		"a forum with less than a page": {sim.Options{History: 30}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			config := accesses["admin key"]
			config.Backfill.On = true
			playAll(t, c.opts, config, func(r *rig) {
				r.Spoil(c.bad, sim.Unrenderable)
				r.start()
				r.pass(4 * time.Minute)
				unreadable := r.accountedFor(0)
				// By id, the other posts of its topic have no category, as the topic fails too.
				if !slices.Contains(unreadable, c.bad) || len(unreadable) > 8 && !c.opts.ListOnly {
					r.t.Fatalf("the unreadable posts are %v", unreadable)
				}
				r.Edit(1)
				r.pass(2 * aSweep)
				contains(r.t, fmt.Sprint(r.ids()), " 1:edit:1")
				r.Spoil(c.bad, sim.Sound)
				r.pass(2 * aSweep)
				if unreadable := r.accountedFor(0); len(unreadable) > 0 {
					r.t.Fatalf("posts %v are still missing", unreadable)
				}
				for _, p := range r.posts() {
					if p.Data.Backfill != p.Data.First {
						r.t.Fatalf("record %s has backfill %v", p.ID, p.Data.Backfill)
					}
				}
			})
		})
	}
}

func TestAForumThatFailsAsAWholeIsOnlyWaitedFor(t *testing.T) {
	t.Parallel()
	for name, fails := range map[string]func(path string, status int) bool{
		"every request": func(string, int) bool { return true },
		"every post": func(path string, status int) bool {
			return strings.HasPrefix(path, "/posts") && status == http.StatusOK
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Options{History: 300}, Config{Backfill: Backfill{On: true}}, func(r *rig) {
				r.start()
				r.await(1, time.Minute)
				r.setFront(func(w http.ResponseWriter, req *http.Request) {
					reply := httptest.NewRecorder()
					r.Forum.ServeHTTP(reply, req)
					if fails(req.URL.Path, reply.Code) {
						reply.Code = http.StatusInternalServerError
					}
					w.WriteHeader(reply.Code)
					_, _ = reply.Body.WriteTo(w)
				})
				r.Post()
				r.pass(2 * aSweep)
				r.is(status.Failing, "status 500")
				r.setFront(nil)
				r.pass(aSweep)
				r.accountedFor(0)
				if r.stream.Len() != 301 {
					r.t.Fatalf("%d records", r.stream.Len())
				}
			})
		})
	}
}

func TestReadingByIDAgreesWithPagesOnNotesAndUnlistedTopics(t *testing.T) {
	t.Parallel()
	playAll(t, sim.Options{History: 120}, Config{}, func(r *rig) {
		r.start()
		r.pass(time.Minute)
		bad := r.Post()
		r.Add(sim.Draft{State: sim.SmallAction})
		r.SetTopic(1, sim.Unlisted)
		r.Add(sim.Draft{Topic: 1})
		r.Post()
		r.pass(aSweep)
		listed := r.above(120)
		r.want(listed)
		r.Spoil(bad, sim.Unrenderable)
		r.Add(sim.Draft{Category: 1})
		r.pass(2 * aSweep)
		contains(r.t, r.logged(), "read by id")
		r.Spoil(bad, sim.Sound)
		r.pass(2 * aSweep)
		r.want(r.above(120))
	})
}

func TestATopicThatIsUnlistedWhileItsPageFailsIsRemoved(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 120}, Config{}, func(r *rig) {
		r.start()
		r.pass(time.Minute)
		bad := r.Post()
		unlisted := r.Add(sim.Draft{Topic: 1})
		last := r.Post()
		r.pass(aSweep)
		r.Spoil(bad, sim.Unrenderable)
		r.SetTopic(1, sim.Unlisted)
		r.pass(2 * aSweep)
		r.want(bad, unlisted, last, fmt.Sprint(unlisted, ":remove:1"))
	})
}
