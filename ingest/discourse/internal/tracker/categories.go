package tracker

import (
	"encoding/json/v2"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
)

// publishedCategories remembers since when each category's posts are published. An
// older post that turns up in one is history to subscribers, and no news.
type publishedCategories struct {
	// since maps a category to the position at which it was first found allowed.
	since   map[int64]int64
	unsaved bool
}

// update takes in flags, for the categories that they list and for those of posts.
func (c *publishedCategories) update(flags category.Flags, posts []api.Post, position int64) {
	for id := range c.since {
		if flags.Verdict(id) == category.Denied {
			c.drop(id)
		}
	}
	allowed := flags.Allowed()
	for _, id := range allowed {
		c.add(id, position)
	}
	for i := range posts {
		// An unknown verdict counts as allowed, so that a new post is still news after it was held back.
		if id := posts[i].Category; id != 0 && !c.has(id) && flags.Verdict(id) != category.Denied {
			c.add(id, position)
		}
	}
}

func (c *publishedCategories) has(id int64) bool {
	_, found := c.since[id]
	return found
}

func (c *publishedCategories) add(id, position int64) {
	if !c.has(id) {
		c.since[id] = position
		c.unsaved = true
	}
}

func (c *publishedCategories) drop(id int64) {
	if c.has(id) {
		delete(c.since, id)
		c.unsaved = true
	}
}

// predates reports whether p was there before its category was allowed.
func (c *publishedCategories) predates(p *api.Post) bool { return p.ID <= c.since[p.Category] }

func (c *publishedCategories) marshal() ([]byte, error) { return json.Marshal(c.since) }

func (c *publishedCategories) unmarshal(part []byte) error { return json.Unmarshal(part, &c.since) }
