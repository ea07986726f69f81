//go:build unix

package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/natstest"
)

func TestEmbeddedServerStopsAndStarts(t *testing.T) {
	t.Parallel()
	feed, forum := newFeed(t, "feed", xtest.Options{}), newForum(t, "forum", discoursetest.Options{})
	// With this lease, a restart that had to wait for it would fail the test.
	c := config{listen: natstest.FreeAddr(), lease: longLease, sources: []source{feed, forum}}
	g := startGateway(t, c)
	g.awaitProbe("/readyz", http.StatusOK)
	b := &broker{t: t, js: natstest.Connect(t, c.listen)}
	begin(b, feed, forum)

	stopLoad := every(t, 20*time.Millisecond, func() { feed.produce(10); forum.produce(1) })
	for _, end := range []func(*gateway){(*gateway).stop, (*gateway).kill, (*gateway).stop, (*gateway).kill} {
		due := b.end("DISCOURSE") + 20
		eventually(t, "more posts are stored", func() bool { return b.end("DISCOURSE") > due })
		end(g)
		outlastDuplicateWindow()
		g.start()
	}
	stopLoad()
	verify(b, feed, forum)
}

func TestDemoPrintsBothSources(t *testing.T) {
	t.Parallel()
	g, start := newGateway(t, config{}), time.Now()
	g.launch("demo", "--http", g.http, "--listen", natstest.FreeAddr())
	eventually(t, "the demo prints a post and a tweet", func() bool {
		out := g.output()
		return strings.Contains(out, " discourse.post ") && strings.Contains(out, " x.tweet.")
	})
	t.Logf("both sources printed after %.2fs", time.Since(start).Seconds())
	g.stop()
}
