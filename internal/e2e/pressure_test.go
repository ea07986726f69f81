//go:build unix

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
)

// While the stream takes nothing, the feed offers more than the gateway may hold.
const (
	pressureFrame  = 20_000
	pressureEvents = 6000 // 120 MB
	pressureMiB    = 80
)

func TestBrokerDownHoldsSourcesBack(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	feed, forum := newFeed(t, "feed", xtest.Options{FrameSize: pressureFrame}), newForum(t, "forum", discoursetest.Options{})
	g := startGateway(t, b.config(feed, forum))
	begin(b, feed, forum)

	b.nodes[0].Kill()
	feed.produce(pressureEvents)
	forum.produce(300)
	g.awaitProbe("/readyz", http.StatusServiceUnavailable)
	g.awaitProbe("/healthz", http.StatusOK)
	eventually(t, "the feed has tried for some seconds", func() bool { return g.metric("source_errors_total", feed) >= 8 })
	g.wantPeakUnder(pressureMiB)

	must(t, b.nodes[0].Start())
	verify(b, feed, forum)
	g.awaitProbe("/readyz", http.StatusOK)
	g.wantPeakUnder(pressureMiB)
}

func TestFullStreamHoldsSourcesBack(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	feed, forum := newFeed(t, "feed", xtest.Options{FrameSize: pressureFrame}), newForum(t, "forum", discoursetest.Options{})
	c := b.config(feed, forum)
	c.nats = append(c.nats, "max_bytes: 500000")
	g := startGateway(t, c)
	begin(b, feed, forum)

	feed.produce(pressureEvents)
	forum.produce(500)
	held := func() {
		for _, s := range c.sources {
			if problem := g.awaitState(s, status.HeldBack).Problem; !strings.Contains(problem, "raise its limit") {
				t.Errorf("the problem %q names no mend", problem)
			}
		}
		g.awaitProbe("/readyz", http.StatusOK) // other streams, webhooks and the status page still work
		outlastDuplicateWindow()               // also time enough to read the whole backlog into memory
		g.wantPeakUnder(pressureMiB)
	}
	held()
	g.stop() // with records in hand that it cannot store
	g.start()
	held()

	for _, s := range c.sources {
		settings := b.stream(s.entry().kind.Stream()).CachedInfo().Config
		settings.MaxBytes = -1
		_, err := b.js.UpdateStream(t.Context(), settings)
		must(t, err)
	}
	verify(b, feed, forum)
	g.wantPeakUnder(pressureMiB)
}

// No standby helps here: the gateway has to notice the silence itself.
func TestHalfOpenSocketToTheBroker(t *testing.T) {
	t.Parallel()
	b, feed, forum := newBroker(t), newFeed(t, "feed", xtest.Options{}), newForum(t, "forum", discoursetest.Options{})
	r := startReplica(b, b.config(feed, forum))
	begin(b, feed, forum)
	if r.silence() == 0 {
		t.Fatal("there was no connection to silence")
	}
	produce(100, feed, forum)
	verify(b, feed, forum)
}
