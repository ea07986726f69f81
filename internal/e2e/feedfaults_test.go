//go:build unix

package e2e

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest/x/xtest"
)

// usualFeedFaults make every dial bring repeats.
var usualFeedFaults = xtest.Faults{Repeats: 20}

// harmlessFeedFaults are the provider's faults that must cost no event.
var harmlessFeedFaults = map[string]func(*chaos){
	"replay from far before the cursor": func(c *chaos) {
		c.feed.Publish(600) // so that the log reaches back further than the limit
		before := c.feed.Stats().FarReplays
		c.feed.SetFaults(xtest.Faults{Repeats: 1500, FreeRepeats: true})
		eventually(c.t, "a replay starts far before the cursor", func() bool {
			c.feed.Drop()
			c.awaitProgress(c.feed)
			return c.feed.Stats().FarReplays > before
		})
		c.feed.SetFaults(usualFeedFaults)
	},
	"answer only pings": (*chaos).muteFeed,
	"refuse the key": func(c *chaos) {
		c.redialInto(xtest.Faults{RefuseKey: true}, func(s xtest.Stats) int { return s.KeyRefused })
	},
	"fail on the cursor for a while": func(c *chaos) {
		refuse := xtest.Faults{RefuseCursor: http.StatusInternalServerError}
		c.redialInto(refuse, func(s xtest.Stats) int { return s.CursorRefused / 4 }) // enough for a probe
	},
	"send a deletion twice, and old posts": func(c *chaos) {
		c.feed.PublishDeleted()
		c.feed.PublishOld(3, 30*time.Hour)
		c.redialInto(usualFeedFaults, func(s xtest.Stats) int { return s.Repeats })
	},
}

// upsetFeed deals the next of those faults. They share one card, to keep a short run short.
func (c *chaos) upsetFeed() {
	names := slices.Sorted(maps.Keys(harmlessFeedFaults))
	next := (*seed + uint64(c.feedUpsets)) % uint64(len(names))
	c.victim = c.feed
	c.feedUpsets++
	harmlessFeedFaults[names[next]](c)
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
