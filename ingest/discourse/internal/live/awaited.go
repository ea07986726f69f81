package live

import (
	"slices"
	"time"
)

// recheckWaits are the waits between scans while a bus message has no post to
// show for it. Discourse may send the message before the post is committed.
var recheckWaits = [...]time.Duration{300 * time.Millisecond, 500 * time.Millisecond, 3 * time.Second, 20 * time.Second}

// announcements sum up some of the bus's messages about new posts.
type announcements struct {
	count      int
	categories []int64
}

// plus changes neither a nor more.
func (a announcements) plus(more announcements) announcements {
	const maxCategories = 100 // a post in any other counts as unannounced
	categories := slices.Concat(a.categories, more.categories)
	slices.Sort(categories)
	categories = slices.Compact(categories)
	return announcements{count: a.count + more.count, categories: categories[:min(len(categories), maxCategories)]}
}

// awaitedPosts counts the bus messages for which no post has been found yet.
type awaitedPosts struct {
	announcements
	// rechecks counts the scans that were made for them alone.
	rechecks int
}

func (a *awaitedPosts) any() bool { return a.count > 0 }

func (a *awaitedPosts) announce(messages announcements) {
	if messages.count > 0 {
		*a = awaitedPosts{announcements: a.plus(messages)}
	}
}

// found takes the result of a scan. After the last recheck it gives the rest up.
func (a *awaitedPosts) found(posts int) {
	a.count -= posts
	if a.count <= 0 || a.rechecks == len(recheckWaits) {
		*a = awaitedPosts{}
	}
}

func (a *awaitedPosts) nextScan(interval time.Duration) time.Duration {
	if a.any() {
		return min(interval, recheckWaits[a.rechecks])
	}
	return interval
}

// settledID trails the position by a minute or two. Posts commit out of order,
// so one with a higher id may still appear.
type settledID struct {
	id, next int64
	movedAt  time.Time
}

func (s *settledID) follow(position int64, now time.Time) {
	switch {
	case s.movedAt.IsZero():
		*s = settledID{id: position, next: position, movedAt: now}
	case now.Sub(s.movedAt) >= time.Minute:
		*s = settledID{id: s.next, next: position, movedAt: now}
	}
}
