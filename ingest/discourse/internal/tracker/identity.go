package tracker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
)

// A forum that is restored from a backup hands out its last ids again, and a
// wrong url brings another forum's ids. Either would turn into false edits and
// removals. The checks in this file compare the forum with the recent posts.

const (
	// maxReusedIDs is how many recent ids may come back as other posts before the source stops.
	maxReusedIDs = 3
	// maxVanished is how many of the newest posts, gone at once, look like a restored backup.
	maxVanished = 10
)

// A ReplacedError says that the forum's ids now mean other posts than before.
type ReplacedError struct{ IDs []int64 }

func (e *ReplacedError) Error() string {
	return fmt.Sprintf("posts %v have other creation times than before: the forum was restored from a backup or replaced", e.IDs)
}

// reusedIDs is the set of recent ids that came back as other posts.
type reusedIDs map[int64]bool

// check adds the ids that now mean other posts, and fails once there are too many.
func (reused reusedIDs) check(posts []api.Post, recent *recentPosts) error {
	var highestUnchanged int64
	var retimedTopic string // staff can change the times of a topic's posts, which keep their text
	for i := range slices.Backward(posts) {
		p := &posts[i]
		known := recent.find(p.ID)
		switch {
		case known == nil || p.CreatedAt.IsZero() || known.createdAt == (time.Time{}).UnixMilli():
		case known.createdAt == p.CreatedAt.UnixMilli():
			highestUnchanged = max(highestUnchanged, p.ID)
		case known.textHash == p.TextHash && (highestUnchanged > 0 || cmp.Or(retimedTopic, p.Topic.ID) == p.Topic.ID):
			retimedTopic = p.Topic.ID
		default:
			reused[p.ID] = true
		}
	}
	if len(reused) >= maxReusedIDs {
		return &ReplacedError{slices.Sorted(maps.Keys(reused))[:maxReusedIDs]}
	}
	// A backup lacks only the last ids, so none below an unchanged post was reused.
	maps.DeleteFunc(reused, func(id int64, _ bool) bool { return id <= highestUnchanged })
	return nil
}

// A Mismatch is a way in which the forum's newest page does not fit the cursors.
type Mismatch int

// The mismatches.
const (
	NoMismatch Mismatch = iota
	// FloorPastEnd means that the position was set above the forum's newest post.
	FloorPastEnd
	// RecentPostsGone means that the forum's posts end below all the recent ones.
	RecentPostsGone
)

// CheckNewest compares the forum's newest page with what is known. Its error is
// a [ReplacedError].
func (t *Tracker) CheckNewest(newest api.Page) (Mismatch, error) {
	recent := t.recent.posts
	if len(recent) > 0 && newest.Highest < recent[0].id {
		if younger := createdAfter(newest.Posts, recent); len(younger) >= maxReusedIDs {
			return NoMismatch, &ReplacedError{younger[:maxReusedIDs]}
		}
		if newest.Highest > 0 && len(recent) >= maxVanished {
			return RecentPostsGone, nil
		}
	}
	if err := t.reused.check(newest.Posts, &t.recent); err != nil {
		return NoMismatch, err
	}
	floor := t.cursors.Floor
	if newest.Highest > 0 && floor > newest.Highest && t.recent.find(floor) == nil {
		return FloorPastEnd, nil
	}
	return NoMismatch, nil
}

// createdAfter returns the ids of the posts that are younger than every recent one.
func createdAfter(posts []api.Post, recent []recentPost) (ids []int64) {
	youngest := slices.MaxFunc(recent, func(a, b recentPost) int { return cmp.Compare(a.createdAt, b.createdAt) })
	for _, p := range posts {
		if p.ID > 0 && p.CreatedAt.UnixMilli() > youngest.createdAt {
			ids = append(ids, p.ID)
		}
	}
	return ids
}

// RemovableThrough is the highest id whose absence may be taken for a removal,
// when the forum's posts end at highest. The ids above it wait for a new post,
// which shows whether the forum is handing them out again.
func (t *Tracker) RemovableThrough(highest int64) int64 {
	if len(t.reused) > 0 {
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
