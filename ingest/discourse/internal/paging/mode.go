package paging

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
)

// Step is how many ids below `before` a page covers on every release.
const Step = api.PageSize - 1

// A Mode is how a forum answers /posts.json?before=b. A forum does not say
// which it has, so the mode is the most that its pages have proved so far.
type Mode int

const (
	// Unknown is treated like ByRange, which is safe on every release.
	Unknown Mode = iota
	// ByRange is up to release 3.2: whichever of the ids b-49..b are visible. So
	// an empty page, even the newest, does not mean that there are no more posts.
	ByRange
	// ByTime is release 3.3: the 50 visible posts up to b that were created last.
	ByTime
	// ByID is release 3.4 on: the 50 visible posts with the highest ids below b.
	ByID
)

// skipsInvisible reports whether a page goes down as far as it takes to find 50 posts.
func (m Mode) skipsInvisible() bool { return m >= ByTime }

// after returns the mode once page has been seen.
func (m Mode) after(page api.Page) Mode {
	if page.ByIDFrom > 0 || len(page.IDs) == 0 {
		return m
	}
	if page.Lowest < cmp.Or(page.Before, page.Highest)-api.PageSize || spansMoreThanARange(page) {
		m = max(m, ByTime)
	}
	if page.Has(page.Before) {
		return min(m, ByTime)
	}
	return m
}

func spansMoreThanARange(page api.Page) bool {
	return len(page.IDs) >= api.PageSize && page.Highest-page.Lowest >= api.PageSize
}

// afterPageBeforePost returns the mode once page has been seen, given that
// page.Before is a visible post. Discourse 3.4 made `before` exclusive and began
// to sort by id. So if that post is missing, the forum sorts by id.
func (m Mode) afterPageBeforePost(page api.Page) Mode {
	switch {
	case !m.skipsInvisible(), page.ByIDFrom > 0:
		return m
	case page.Has(page.Before):
		return ByTime
	}
	return ByID
}

// completeFrom is the lowest id from which page lists every visible post. It is
// the next `before` on the way down, and zero if there is nothing below.
func (m Mode) completeFrom(page api.Page) int64 {
	if page.ByIDFrom > 0 {
		return page.ByIDFrom
	}
	if len(page.Posts) == 0 && m.skipsInvisible() {
		return 0
	}
	from, leastStep := page.Lowest, int64(Step)
	if m != ByID && spansMoreThanARange(page) {
		// In a list by time, the last posts may be far older ones whose time was
		// moved forward. So only the first half of the list is relied on.
		from = slices.Max(page.IDs[api.PageSize/2:])
		leastStep = api.PageSize / 2
	}
	if page.Before == 0 {
		return from
	}
	return min(cmp.Or(from, page.Before), page.Before-leastStep)
}

// A Detector holds a forum's [Mode] for all of its pagers. The zero value is
// ready, and safe for concurrent use.
type Detector struct {
	mu   sync.Mutex
	mode Mode

	newestEmpty atomic.Bool
}

// Mode returns what the forum has proved so far.
func (d *Detector) Mode() Mode {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.mode
}

func (d *Detector) update(next func(Mode) Mode) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mode = next(d.mode)
}
