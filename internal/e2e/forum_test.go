//go:build unix

package e2e

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/schema"
)

func TestBackfillSurvivesKills(t *testing.T) {
	t.Parallel()
	const kills = 3
	for _, release := range discoursetest.Releases() {
		t.Run(release.String(), func(t *testing.T) {
			t.Parallel()
			b := newBroker(t)
			f := newForum(t, "forum", discoursetest.Options{Release: release, History: 4000, Density: 0.7},
				"backfill: true", "requests_per_minute: 900")
			f.floor = 0
			history := uint64(len(f.Visible(false)))
			dice := rand.New(rand.NewPCG(*seed, uint64(release)))
			g := startGateway(t, b.config(f))

			var live uint64
			var slowest time.Duration
			for i := range uint64(kills) {
				due := history * (i + 1) / (kills + 3)
				eventually(t, "the backfill moves on", func() bool { return b.end("DISCOURSE") > due+live && g.metric("records_published_total", f) > 0 })
				if i == 0 {
					// On a slow broker, a wait for this post can outlast the backfill.
					f.Post()
				} else {
					slowest = max(slowest, f.timePost(b))
				}
				time.Sleep(time.Duration(dice.Int64N(int64(100 * time.Millisecond))))
				g.kill()
				f.produce(3)
				live += 4
				if i == 0 && b.end("DISCOURSE") >= history {
					t.Fatal("the backfill ended before the first kill")
				}
				t.Logf("killed at %d of %d records", b.end("DISCOURSE"), history+live)
				g.start()
				f.await(b)
			}
			b.awaitEnd("DISCOURSE", history+live)
			t.Logf("slowest live post: %.3fs", slowest.Seconds())
			verify(b, f)
		})
	}
}

// The forum is read anonymously, so its 60 s cache is on, and the timer's ten
// minutes outlast the test: only the bus can bring a post.
func TestPostFollowsItsBusMessage(t *testing.T) {
	t.Parallel()
	for _, release := range discoursetest.Releases() {
		t.Run(release.String(), func(t *testing.T) {
			t.Parallel()
			b, f := newBroker(t), newForum(t, "forum", discoursetest.Options{Release: release}, "requests_per_minute: 100")
			startGateway(t, b.config(f))
			f.begin(b)
			var delays []time.Duration
			for _, invisible := range []int64{0, 0, 300} {
				time.Sleep(2 * time.Second) // a quiet forum, whose budget has room
				f.Skip(invisible)
				delays = append(delays, f.timePost(b))
			}
			t.Logf("post to stream: %.3fs, and %.3fs behind 300 invisible ids", slices.Max(delays[:2]).Seconds(), delays[2].Seconds())
			f.await(b)
			f.check(b)
		})
	}
}

// timePost makes a post, and returns how long a subscriber waited for it.
func (f *forum) timePost(b *broker) time.Duration {
	b.t.Helper()
	posts, err := b.js.Conn().SubscribeSync(schema.TypePost)
	must(b.t, err)
	defer posts.Unsubscribe() //nolint:errcheck // it ends with the connection
	must(b.t, b.js.Conn().Flush())
	start, id := time.Now(), f.postID(f.Post())
	for {
		msg, err := posts.NextMsg(time.Minute)
		if must(b.t, err); msg.Header.Get(jetstream.MsgIDHeader) == id {
			return time.Since(start)
		}
	}
}
