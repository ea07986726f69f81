package tracker

import (
	"github.com/go-json-experiment/json"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
)

// openCategories remembers since when each category's posts are published. An
// older post that turns up in one is history to subscribers, and no news.
type openCategories struct {
	// since maps a category to the position at which it was first found open.
	since   map[int64]int64
	unsaved bool
}

// update takes in flags, for the categories that they list and for those of posts.
func (o *openCategories) update(flags category.Flags, posts []api.Post, position int64) {
	for id := range o.since {
		if flags.Verdict(id) == category.Denied {
			o.close(id)
		}
	}
	allowed, _ := flags.Allowed()
	for _, id := range allowed {
		o.open(id, position)
	}
	for i := range posts {
		// An unknown verdict counts as open, so that a new post is still news after it was held back.
		if id := posts[i].Category; id != 0 && !o.isOpen(id) && flags.Verdict(id) != category.Denied {
			o.open(id, position)
		}
	}
}

func (o *openCategories) isOpen(id int64) bool {
	_, open := o.since[id]
	return open
}

func (o *openCategories) open(id, position int64) {
	if !o.isOpen(id) {
		o.since[id] = position
		o.unsaved = true
	}
}

func (o *openCategories) close(id int64) {
	if o.isOpen(id) {
		delete(o.since, id)
		o.unsaved = true
	}
}

// predates reports whether p was there before its category was open.
func (o *openCategories) predates(p *api.Post) bool { return p.ID <= o.since[p.Category] }

func (o *openCategories) marshal() ([]byte, error) { return json.Marshal(o.since) }

func (o *openCategories) unmarshal(part []byte) error { return json.Unmarshal(part, &o.since) }
