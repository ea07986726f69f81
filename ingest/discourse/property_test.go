package discourse

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/schema"
)

func TestMain(m *testing.M) {
	// The command line can ask for more histories, or for others.
	_ = flag.Set("rapid.checks", "12")
	_ = flag.Set("rapid.seed", "1")
	goleak.VerifyTestMain(m)
}

// Whatever the forum and the stream do, a subscriber who applies the records in
// order ends up with the forum's visible posts.
func TestSubscribersConvergeOnTheForum(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		opts := sim.Options{
			Seed:    rapid.Uint64().Draw(t, "seed"),
			Release: rapid.SampledFrom(sim.Releases()).Draw(t, "release"),
			History: rapid.SampledFrom([]int{0, 1, 60, 200, 400}).Draw(t, "history"),
			Density: rapid.SampledFrom([]float64{0.02, 0.3, 1}).Draw(t, "density"),
			Staff:   rapid.Bool().Draw(t, "staff"),
		}
		config := withRestricted(accesses["admin key"])
		config.RequestsPerMinute, config.SweepInterval = 600, 30*time.Second
		config.Backfill.On = rapid.Bool().Draw(t, "backfill")
		rapid.SyncTest(t, func(t *rapid.T) {
			r := newRig(t, opts, config)
			defer r.close()
			floor := int64(0)
			if history := r.above(0); len(history) > 0 && !config.Backfill.On {
				floor = history[len(history)-1].ID
			}
			r.start()
			r.pass(5 * time.Second)
			for range rapid.IntRange(1, 25).Draw(t, "steps") {
				disturb(t, r)
				r.pass(time.Duration(rapid.SampledFrom([]int{0, 0, 100, 3000, 31000}).Draw(t, "ms")) * time.Millisecond)
			}
			r.Post()
			r.kill() // a stream in memory tells no one that it lost its tail
			if r.config.Backfill.On {
				floor = 0
			}
			r.start()
			r.pass(3 * time.Minute)
			checkConverged(r, floor)
		})
	})
}

func disturb(t *rapid.T, r *rig) {
	posts := r.above(0)
	for _, e := range r.Log() { // with those that are no longer visible
		posts = append(posts, e.Post)
	}
	target := r.LastID() + 1
	if len(posts) > 0 {
		target = posts[len(posts)-1-rapid.IntRange(0, len(posts)-1).Draw(t, "target")].ID
	}
	post, exists := r.Get(target)
	switch action := rapid.IntRange(0, 14).Draw(t, "action"); {
	case action == 0:
		r.Skip(rapid.Int64Range(1, 600).Draw(t, "hole"))
	case action == 1:
		r.add(rapid.IntRange(1, 70).Draw(t, "burst"))
	case action == 2:
		r.Add(sim.Draft{State: sim.Pending})
	case action == 3:
		r.stream.CrashAfter(rapid.IntRange(0, 60).Draw(t, "fuse"))
	case action == 4:
		r.stream.LoseTail(rapid.IntRange(1, 60).Draw(t, "tail"))
	case action == 5:
		r.kill()
		r.start()
	case action == 6:
		r.Inject(rapid.SampledFrom([]sim.Fault{sim.ServerError, sim.Truncate, sim.Downgrade, sim.RevokedKey, sim.LimitJSON, sim.BusDown}).Draw(t, "fault"), 2)
	case action == 7 && exists:
		r.Edit(target)
	case action == 8 && time.Since(post.CreatedAt) < 5*time.Minute:
		r.EditQuietly(target)
	case action == 11:
		r.kill()
		r.config.Backfill.On = true
		r.start()
	case action == 12:
		r.Add(sim.Draft{Silent: true})
	case action == 13 && exists:
		r.Signal(target)
	case action <= 10 && exists:
		r.Set(target, rapid.SampledFrom([]sim.State{sim.Normal, sim.Deleted, sim.Hidden}).Draw(t, "state"))
	default:
		r.Add(sim.Draft{Category: sim.RestrictedCategory})
	}
}

func checkConverged(r *rig, floor int64) {
	late := map[string]bool{} // posts that were not visible all along
	for _, e := range r.Log() {
		late[decimal(e.Post.ID)] = late[decimal(e.Post.ID)] || e.Post.State != sim.Normal
	}
	latest, ids, newest := map[string]schema.Post{}, map[string]bool{}, map[bool]int64{}
	for _, p := range r.posts() {
		id, _ := api.ParseID(p.Subject)
		before, known := latest[p.Subject]
		switch gone := before.Type == schema.TypePostRemoved; {
		case ids[p.ID], id <= floor, known == (p.Type == schema.TypePost), gone != (p.Type == schema.TypePostRestored):
			r.t.Fatalf("record %s follows %q, with floor %d", p.ID, before.ID, floor)
		case p.Type == schema.TypePostEdited && p.Data.Text == before.Data.Text, !gone && p.Data.Op != schema.OpDelete && p.Data.Version < before.Data.Version:
			r.t.Fatalf("record %s is no news after %s", p.ID, before.ID)
		case p.Type == schema.TypePostRemoved && !late[p.Subject]:
			r.t.Fatalf("post %d was removed, but is visible all along", id)
		case p.Type == schema.TypePost && !late[p.Subject]:
			if id < newest[p.Data.Backfill] {
				r.t.Fatalf("post %d follows %d", id, newest[p.Data.Backfill])
			}
			newest[p.Data.Backfill] = id
		}
		latest[p.Subject], ids[p.ID] = p, true
	}
	for _, want := range r.above(floor) {
		got := latest[fmt.Sprint(want.ID)]
		if got.Data.Text != want.Raw || got.Data.Version != want.Version {
			r.t.Fatalf("post %d ends as %q at version %d, want version %d\n%s", want.ID, got.ID, got.Data.Version, want.Version, r.logged())
		}
		delete(latest, got.Subject)
	}
	for _, p := range latest {
		if p.Type != schema.TypePostRemoved {
			r.t.Fatalf("post %s is not visible, but ends as %s\n%s", p.Subject, p.ID, r.logged())
		}
	}
}
