//go:build unix

package e2e

import (
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
)

// longLease outlasts any wait, for a test in which no lease may expire.
const longLease = 10 * time.Minute

func TestStandbyTakesOver(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct {
		end   func(*gateway)
		lease time.Duration
	}{
		"kill":    {(*gateway).kill, shortLease},
		"SIGTERM": {(*gateway).stop, longLease}, // so only a release can end it
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, feed, forum := newBroker(t), newFeed(t, "feed", xtest.Options{}), newForum(t, "forum", discoursetest.Options{})
			c := b.config(feed, forum)
			c.lease = way.lease
			owner := startGateway(t, c)
			begin(b, feed, forum)
			standby := startGateway(t, c)
			standby.awaitProbe("/readyz", http.StatusOK)
			stopLoad := every(t, 20*time.Millisecond, func() { produce(1, feed, forum) })
			eventually(t, "the owner is busy", func() bool { return b.end("DISCOURSE") > 30 })

			start := time.Now()
			way.end(owner)
			for _, s := range c.sources {
				eventually(t, "the standby stores a record", func() bool { return !standby.status(s).LastRecord.IsZero() })
			}
			t.Logf("takeover: %.2fs", time.Since(start).Seconds())
			stopLoad()
			verify(b, feed, forum)
		})
	}
}

// The worst moment for a late write is after the successor has read the
// stream, and before its own first write: the stream takes it.
func TestLateWriteLandsAheadOfTheSuccessors(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *broker{"single": newBroker, "cluster": newCluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, f := start(t), newFeed(t, "feed", xtest.Options{})
			c := b.config(f)
			c.lease = 5 * time.Second // the successor keeps it while its write is held
			owner := startReplica(b, c)
			f.begin(b)
			late := owner.arm(f.kind)
			f.Publish(50)
			eventually(t, "the owner's write is caught", late.sprung)
			owner.signal(syscall.SIGSTOP)

			p := newProxy(b)
			first := p.arm(f.kind)
			c.url = p.url
			successor := startGateway(t, c)
			eventually(t, "the successor's write is caught", first.sprung)
			before := b.end("X")
			late.deliver()
			eventually(t, "the late write is stored", func() bool { return b.end("X") > before })
			outlastDuplicateWindow()
			first.deliver()
			owner.signal(syscall.SIGCONT)
			verify(b, f)
			successor.stop()
			owner.awaitState(f, status.Running)
			verify(b, f)
		})
	}
}

func TestTwoDeploymentsShareTheStreams(t *testing.T) {
	t.Parallel()
	const burst = 20_000
	b := newBroker(t)
	var feeds, forums []source
	var gateways []*gateway
	for _, name := range []string{"a", "b"} {
		feed, forum := newFeed(t, name+"-feed", xtest.Options{}), newForum(t, name+"-forum", discoursetest.Options{})
		feeds, forums = append(feeds, feed), append(forums, forum)
		gateways = append(gateways, startGateway(t, b.config(feed, forum)))
		begin(b, feed, forum)
	}
	timeBurst := func(feeds ...source) time.Duration {
		start, end := time.Now(), b.end("X")+burst
		produce(burst/len(feeds), feeds...)
		b.awaitEnd("X", end)
		return time.Since(start)
	}
	t.Logf("%d events: %.2fs from one deployment, %.2fs from two", burst, timeBurst(feeds[0]).Seconds(), timeBurst(feeds...).Seconds())

	// One of them recovers from between the other's records.
	all := slices.Concat(feeds, forums)
	stopLoad := every(t, 20*time.Millisecond, func() { produce(1, all...) })
	for _, g := range gateways {
		end := b.end("DISCOURSE") + 50
		eventually(t, "both are busy", func() bool { return b.end("DISCOURSE") > end })
		g.kill()
		g.start()
	}
	stopLoad()
	verify(b, all...)
}
