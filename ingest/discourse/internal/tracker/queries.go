package tracker

import (
	"maps"
	"slices"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/ledger"
)

// The methods in this file change nothing. They tell the loops what to fetch.

const (
	// maxRecentIDs is the most ids that count as recent because they came since the last sweep.
	maxRecentIDs = 8000
	// maxVanished is how many of the newest posts, gone at once, look like a restored backup.
	maxVanished = 10
)

// A SweepPlan has the ids for one sweep. It reads all the recent ones, and as
// many of the older ones as its share of the budget allows.
type SweepPlan struct{ Recent, Older Range }

// PlanSweep returns the ids for the next sweep.
func (t *Tracker) PlanSweep() SweepPlan {
	c := t.cursors
	bottom := c.Floor
	for id := range t.ledger.Published(0, bottom) {
		bottom = id - 1 // published before the floor was raised
		break
	}
	recent := Range{After: max(c.SweptThrough, c.Position-maxRecentIDs), Through: c.Position}
	if first, ok := t.identity.firstToSweep(); ok {
		recent.After = min(recent.After, first-1)
	}
	recent.After = min(max(recent.After, bottom), recent.Through)
	older := Range{After: c.SweepFrom, Through: recent.After}
	if older.After < bottom || older.After >= older.Through {
		older.After = bottom
	}
	return SweepPlan{Recent: recent, Older: older}
}

// Missing returns the lowest published ids of r that are not among posts, up to limit.
func (t *Tracker) Missing(r Range, posts []api.Post, limit int) (ids []int64) {
	for id := range t.ledger.Published(r.After, r.Through) {
		if !api.ContainsPost(posts, id) {
			ids = append(ids, id)
		}
		if len(ids) == limit {
			break
		}
	}
	return ids
}

// Unseen returns the highest ids of r, up to limit, that are not among posts and
// are neither published nor were looked up in vain. A removed post is among them:
// a crash may have come between the two records of its move to another category.
func (t *Tracker) Unseen(r Range, posts []api.Post, limit int) (ids []int64) {
	for id := r.Through; id > max(r.After, t.cursors.Floor) && len(ids) < limit; id-- {
		if entry := t.ledger.Get(id); entry.Status != ledger.Published && !entry.LookedUp && !api.ContainsPost(posts, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Reportable returns those of ids for which a record could be due. The others
// are below the floor, or left to the backfill.
func (t *Tracker) Reportable(ids []int64) []int64 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int64) bool {
		return id <= 0 || id > api.MaxID || t.ledger.Get(id).Status == ledger.Unpublished && !t.cursors.mayCreate(id, false)
	})
}

// InTopics maps topics to the ids, ascending, of the posts that were last published in them.
func (t *Tracker) InTopics(topics []int64) map[int64][]int64 {
	byTopic := map[int64][]int64{}
	for id, entry := range t.ledger.InTopics(topics) {
		byTopic[entry.Topic] = append(byTopic[entry.Topic], id)
	}
	return byTopic
}

// NewestInTopics maps the n newest published posts of each of the topics to their topic.
func (t *Tracker) NewestInTopics(topics []int64, n int) map[int64]int64 {
	topicOf := map[int64]int64{}
	for topic, ids := range t.InTopics(topics) {
		taken := 0
		for i := len(ids) - 1; i >= 0 && taken < n; i-- {
			if t.IsPublished(ids[i]) {
				topicOf[ids[i]] = topic
				taken++
			}
		}
	}
	return topicOf
}

// A Slice is the result of a search that has come as far as the id Through.
type Slice struct {
	IDs     []int64
	Through int64
}

// InCategories searches the next thousand published posts above an id for those in the categories.
func (t *Tracker) InCategories(categories []int64, after int64) Slice {
	const size = 1000
	slice, searched := Slice{Through: after}, 0
	for id := range t.ledger.Published(after, api.MaxID) {
		if slices.Contains(categories, t.ledger.Get(id).Category) {
			slice.IDs = append(slice.IDs, id)
		}
		slice.Through = id
		searched++
		if searched == size {
			break
		}
	}
	return slice
}

// AllPublishedCategories returns the categories whose posts are being published.
func (t *Tracker) AllPublishedCategories() []int64 {
	return slices.Sorted(maps.Keys(t.categories.since))
}

// PublishedCategories returns the categories of these posts, as far as they are still published.
func (t *Tracker) PublishedCategories(ids []int64) (categories []int64) {
	for _, id := range ids {
		if c := t.ledger.Get(id).Category; t.categories.has(c) && !slices.Contains(categories, c) {
			categories = append(categories, c)
		}
	}
	return categories
}

// Published returns those of ids that subscribers hold.
func (t *Tracker) Published(ids []int64) []int64 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return !t.IsPublished(id) })
}

// SampleIDs returns a few posts that the forum has served, from different times.
func (t *Tracker) SampleIDs() []int64 {
	recent := t.identity.recent
	if len(recent) == 0 {
		return nil
	}
	return slices.Compact([]int64{recent[len(recent)/2].id, recent[0].id, recent[len(recent)-1].id})
}

// RemovableThrough is the highest id whose absence may be taken for a removal,
// when the forum's posts end at highest. The ids above it wait for a new post,
// which shows whether the forum is handing them out again.
func (t *Tracker) RemovableThrough(highest int64) int64 {
	if len(t.identity.reused) > 0 {
		return 0
	}
	vanished := 0
	for range t.ledger.Published(highest, api.MaxID) {
		vanished++
		if vanished == maxVanished {
			return highest
		}
	}
	return api.MaxID
}
