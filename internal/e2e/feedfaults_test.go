//go:build unix

package e2e

import (
	"net/http"
	"time"

	"github.com/feedgate/feedgate/ingest/x/xtest"
)

// usualFeedFaults make every dial bring repeats.
var usualFeedFaults = xtest.Faults{Repeats: 20}

// upsetFeed deals the next of the provider's faults that must cost no event.
// They share one card, to keep a short run short.
func (c *chaos) upsetFeed() {
	faults := []func(){
		// Replays start up to three limits before the cursor.
		func() { c.redialInto(xtest.Faults{Block: 1500}, func(s xtest.Stats) int { return s.Repeats }) },
		c.muteFeed,
		func() { c.redialInto(xtest.Faults{RefuseKey: true}, func(s xtest.Stats) int { return s.KeyRefused }) },
		func() {
			refuse := xtest.Faults{RefuseCursor: http.StatusInternalServerError}
			c.redialInto(refuse, func(s xtest.Stats) int { return s.CursorRefused / 4 }) // enough for a probe
		},
	}
	c.victim = c.feed
	c.feed.PublishDeleted()
	c.feed.PublishOld(3, 30*time.Hour)
	faults[(int(*seed%4)+c.feedUpsets)%len(faults)]()
	c.feedUpsets++
}

// redialInto cuts the socket, and keeps the faults on until the count has risen.
func (c *chaos) redialInto(faults xtest.Faults, count func(xtest.Stats) int) {
	c.feed.SetFaults(faults)
	before := count(c.feed.Stats())
	c.feed.Drop()
	eventually(c.t, "the feed's fault fires", func() bool { return count(c.feed.Stats()) > before })
	c.feed.SetFaults(usualFeedFaults)
}

func (c *chaos) muteFeed() {
	before := c.feed.Stats()
	eventually(c.t, "a socket is muted", func() bool {
		c.feed.Mute()
		return c.feed.Stats().Muted > before.Muted
	})
	eventually(c.t, "the gateway dials again", func() bool { return c.feed.Stats().Dials > before.Dials })
}
