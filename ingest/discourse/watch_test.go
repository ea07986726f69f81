package discourse

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
)

// watching starts a source with default settings on a forum of 400 posts, and
// waits until it has published them and has its whole budget again.
func watching(t *testing.T, opts sim.Options, config Config, scenario func(*rig)) {
	opts.History = 400
	opts.RateLimits = true
	config.Backfill.On = true
	config.SweepInterval = defaultSweepInterval
	play(t, opts, config, func(r *rig) {
		r.start()
		r.await(400, 10*time.Minute)
		r.pass(5 * time.Minute)
		scenario(r)
		r.fired(sim.RateLimited, false)
	})
}

// inStep checks that the records add up to the public posts once the limit has passed.
func (r *rig) inStep(limit time.Duration, after string) {
	r.t.Helper()
	r.pass(limit)
	mirror, visible := r.mirror(), r.Visible(false)
	for _, p := range visible {
		if got, want := mirror[fmt.Sprint(p.ID)], fromForum(p); got != want {
			r.t.Fatalf("%v after %s, post %d is\n%+v, want\n%+v\n%s", limit, after, p.ID, got, want, r.logged())
		}
	}
	if len(mirror) != len(visible) {
		r.t.Fatalf("%v after %s, %d posts are held, want %d\n%s", limit, after, len(mirror), len(visible), r.logged())
	}
}

// announcedChanges are changes that both the bus and a webhook tell of, in an order that makes sense.
var announcedChanges = []struct {
	name string
	make func(*sim.Forum)
}{
	{"an edit", func(f *sim.Forum) { f.Edit(5) }},
	{"a redaction", func(f *sim.Forum) { f.Redact(105) }},
	{"a deletion", func(f *sim.Forum) { f.Set(5, sim.Deleted) }},
	{"a recovery", func(f *sim.Forum) { f.Set(5, sim.Normal) }},
	{"an author's deletion", func(f *sim.Forum) { f.Set(205, sim.DeletedByAuthor) }},
	{"an author's recovery", func(f *sim.Forum) { f.Set(205, sim.Normal) }},
	{"a new title", func(f *sim.Forum) { f.RenameTopic(6) }},
	{"a topic's move", func(f *sim.Forum) { f.MoveTopic(7, 1) }},
	{"a topic's deletion", func(f *sim.Forum) { f.SetTopic(2, sim.Deleted) }},
	{"a topic's recovery", func(f *sim.Forum) { f.SetTopic(2, sim.Normal) }},
	{"a new post", func(f *sim.Forum) { f.Add(sim.Draft{Category: 1}) }},
	{"an edit in the new topic", func(f *sim.Forum) { f.EditQuietly(f.LastID()) }},
}

func TestChangesInWatchedTopicsTakeTwoSeconds(t *testing.T) {
	t.Parallel()
	for _, release := range sim.Releases() {
		t.Run(release.String(), func(t *testing.T) {
			watching(t, sim.Options{Release: release, SignalChanges: true}, Config{}, func(r *rig) {
				for _, change := range announcedChanges {
					change.make(r.Forum)
					r.inStep(2*time.Second, change.name)
					r.pass(10 * time.Second)
				}
			})
		})
	}
}

func TestChangesByWebhookTakeOneSecond(t *testing.T) {
	t.Parallel()
	for _, access := range []string{"anonymous", "admin key"} {
		t.Run(access, func(t *testing.T) {
			config := accesses[access]
			config.WebhookSecret = hookSecret
			watching(t, sim.Options{WebhookSecret: hookSecret, Staff: true}, config, func(r *rig) {
				r.Inject(sim.BusSilent, sim.Always)
				for _, change := range announcedChanges {
					if change.name == "a redaction" && access == "admin key" {
						continue // staff see a version that the public does not
					}
					change.make(r.Forum)
					r.deliverWebhooks()
					r.inStep(time.Second, change.name)
					r.pass(time.Minute)
				}
			})
		})
	}
}

func TestAFloodOfWebhooksStaysInsideTheBudget(t *testing.T) {
	t.Parallel()
	config := accesses["admin key"]
	config.WebhookSecret = hookSecret
	watching(t, sim.Options{WebhookSecret: hookSecret}, config, func(r *rig) {
		for n := range int64(1200) {
			r.EditQuietly(1 + n*37%400)
			r.deliverWebhooks()
			r.pass(100 * time.Millisecond)
		}
		r.Post()
		r.inStep(time.Minute, "a flood")
	})
}

func TestTopicsAreWatchedAcrossARestart(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{SignalChanges: true}, Config{}, func(r *rig) {
		r.stop()
		r.Edit(5)
		r.start()
		r.inStep(2*time.Second, "an edit while the source was down")
		r.kill()
		r.start()
		r.pass(time.Second)
		r.Edit(105)
		r.inStep(2*time.Second, "an edit after a kill")
	})
}

func TestOnlyTheMostActiveTopicsAreWatched(t *testing.T) {
	t.Parallel()
	for limit, want := range map[int]string{0: "", 4: "390:edit:1"} {
		watching(t, sim.Options{SignalChanges: true}, Config{WatchTopics: &limit}, func(r *rig) {
			r.Edit(5)
			r.Edit(390)
			r.pass(2 * time.Second)
			if got := strings.Join(r.ids()[400:], " "); got != want {
				r.t.Fatalf("with %d topics, the changes are %q", limit, got)
			}
		})
	}
}

func TestANewTopicIsWatchedAtOnceOnABusyForum(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{SignalChanges: true}, Config{}, func(r *rig) {
		for range 20 {
			id := r.Add(sim.Draft{Category: 1})
			r.pass(300 * time.Millisecond)
			r.EditQuietly(id)
			r.inStep(700*time.Millisecond, "an edit in a new topic")
		}
	})
}

func TestATopicThatMovesOutOfSightIsRemovedAtTheNextPoll(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{SignalChanges: true}, Config{}, func(r *rig) {
		r.MoveTopic(6, sim.RestrictedCategory)
		r.inStep(30*time.Second, "a move into a restricted category")
	})
}

func TestLikesCostNoRequest(t *testing.T) {
	t.Parallel()
	watching(t, sim.Options{SignalChanges: true}, Config{}, func(r *rig) {
		want := r.Requests()
		want.Polls += 2
		for id := range int64(400) {
			r.Like(1 + id)
			r.pass(125 * time.Millisecond)
		}
		if got := r.Requests(); got != want {
			r.t.Fatalf("50 s of likes took the requests to %+v, want %+v", got, want)
		}
	})
}

func TestACategoryThatTurnsRestrictedLeaksNothing(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]sim.Options{"global": {}, "read-only": {ReadOnly: true}, "list-only": {ListOnly: true}} {
		t.Run(name, func(t *testing.T) {
			watching(t, opts, accesses["admin key"], func(r *rig) {
				r.prompt(r.Add(sim.Draft{Category: 3}))
				r.SetCategory(sim.Category{ID: 3, Restricted: true})
				secret, _ := r.Get(r.Add(sim.Draft{Category: 3}))
				r.prompt(r.Add(sim.Draft{Category: 1})) // its scan finds the other post too
				r.pass(2 * time.Minute)
				for _, p := range r.posts() {
					if p.Data.Text == secret.Raw {
						r.t.Fatalf("record %s has the restricted post", p.ID)
					}
				}
				r.inStep(defaultSweepInterval, "a category turned restricted")
			})
		})
	}
}

// The day has about 860 new posts, 600 other changes and 2,800 likes.
func TestADayWithWatchedTopicsDrawsNo429(t *testing.T) {
	t.Parallel()
	for access, config := range accesses {
		t.Run(access, func(t *testing.T) {
			t.Parallel()
			config.WatchTopics = new(50)
			watching(t, sim.Options{SignalChanges: true}, config, func(r *rig) {
				dice := rand.New(rand.NewPCG(1, 2))
				for end := time.Now().Add(24 * time.Hour); time.Now().Before(end); {
					recent := r.LastID() - dice.Int64N(300)
					switch n := dice.IntN(100); {
					case n < 20:
						r.Post()
					case n < 31:
						r.Edit(recent)
					case n < 33:
						r.Set(recent, sim.Deleted)
					case n < 34:
						post, _ := r.Get(recent)
						r.RenameTopic(post.Topic)
					default:
						r.Like(recent)
					}
					time.Sleep(time.Duration(dice.ExpFloat64() * float64(20*time.Second)))
				}
				r.inStep(2*defaultSweepInterval, "a day")
				t.Logf("%d records from %+v", r.stream.Len()-400, r.Requests())
			})
		})
	}
}
