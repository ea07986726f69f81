// Package paging reads ranges of post ids, oldest first, from a forum that only
// pages downward. It is the only code that knows how Discourse's releases
// differ; [Mode] describes them.
package paging

import (
	"cmp"
	"context"
	"slices"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
)

// WindowCost is how many pages, or MiB, a window is sized for. A window that
// turns out to need twice as many is given up, and read in smaller ones.
const WindowCost = 16

// A Window holds every visible post with an id in (After, Through].
type Window struct {
	After, Through int64
	// Posts are sorted by id. They may begin at or below After, as pages do.
	Posts []api.Post
	// Pages is how many requests the window took.
	Pages int

	size int
}

// Inside returns the posts above After.
func (w Window) Inside() []api.Post {
	first := slices.IndexFunc(w.Posts, func(p api.Post) bool { return p.Place() > w.After })
	if first < 0 {
		return nil
	}
	return w.Posts[first:]
}

func (w Window) cost() int64 { return int64(max(w.Pages, w.size>>20)) }

// A Visitor takes one window after another, for as long as it returns true.
type Visitor func(Window) (more bool, err error)

// A Pager reads one forum's pages.
type Pager struct {
	// Fetch returns the page before an id, or with zero the newest. If it has to
	// look the posts up by id, only those above after are needed.
	Fetch    func(ctx context.Context, after, before int64) (api.Page, error)
	Detector *Detector
}

// Page fetches the page before an id, or with zero the newest, and learns from it.
func (p Pager) Page(ctx context.Context, before int64) (api.Page, error) {
	return p.PageAbove(ctx, 0, before)
}

// PageAbove is [Pager.Page] for a caller that needs only the ids above after.
func (p Pager) PageAbove(ctx context.Context, after, before int64) (api.Page, error) {
	page, err := p.Fetch(ctx, after, before)
	if err != nil {
		return api.Page{}, err
	}
	p.Detector.update(func(m Mode) Mode { return m.after(page) })
	if before == 0 {
		p.Detector.newestEmpty.Store(page.Highest == 0)
	}
	return page, nil
}

// CompleteFrom is the lowest id from which a page lists every visible post. It
// is zero if there is no post below the page, or if the newest page is empty.
func (p Pager) CompleteFrom(page api.Page) int64 { return p.Detector.Mode().completeFrom(page) }

// Scan reads the ids in (after, through] in windows, oldest first. Windows widen
// where posts are sparse.
func (p Pager) Scan(ctx context.Context, after, through int64, visit Visitor) error {
	width := int64(2 * Step)
	denseBelow := after // a window that ended here was too large
	for after < through {
		width = min(width, through-after)
		top, err := p.PageAbove(ctx, after, after+width+1)
		if err != nil {
			return err
		}
		window, whole, err := p.readWindow(ctx, top, after, after+width)
		if err != nil {
			return err
		}
		if !whole {
			denseBelow = window.Through
			width /= 2
			continue
		}
		if more, err := visit(window); err != nil || !more {
			return err
		}
		after = window.Through
		width = nextWidth(width, window.cost())
		if denseBelow > after {
			// The dense part begins somewhere ahead: close in on it by halves.
			width = min(width, max((denseBelow-after)/2, WindowCost*Step))
		}
	}
	return nil
}

// nextWidth scales a window's width so that the next costs about [WindowCost].
func nextWidth(width, cost int64) int64 {
	const maxGrowth, maxWidth = 4, 1 << 62
	growth := min(WindowCost/float64(cost), maxGrowth)
	return max(int64(min(float64(width)*growth, maxWidth)), Step)
}

// ScanUpTo reads the ids above after, up to the highest on top, which the caller
// has fetched. Usually top has them all, and no request is made.
func (p Pager) ScanUpTo(ctx context.Context, after int64, top api.Page, visit Visitor) error {
	window, whole, err := p.readWindow(ctx, top, after, top.Highest)
	if err != nil {
		return err
	}
	if whole {
		_, err = visit(window)
		return err
	}
	// Begin among known posts. If the forum was replaced by another, the visitor
	// then notices before it has published any of that forum's posts.
	return p.Scan(ctx, max(after-Step, 0), top.Highest, visit)
}

// readWindow fills a window from its top page down. It gives up, with whole
// false, on a window that is going to be too large to hold.
func (p Pager) readWindow(ctx context.Context, top api.Page, after, through int64) (window Window, whole bool, err error) {
	window = Window{After: after, Through: through}
	var pages [][]api.Post
	err = p.walkDown(ctx, top, after, func(page api.Page, completeFrom int64) bool {
		pages = append(pages, page.Posts)
		window.Pages++
		window.size += page.Size
		idsPerPage := max(cmp.Or(page.Before, through)-completeFrom, Step)
		pagesLeft := (completeFrom - after) / idsPerPage
		whole = completeFrom <= after+1 || through-after <= api.PageSize || window.cost()+pagesLeft <= 2*WindowCost
		return whole
	})
	slices.Reverse(pages)
	posts := slices.DeleteFunc(slices.Concat(pages...), func(p api.Post) bool { return p.Place() > through })
	api.SortPosts(posts)
	window.Posts = slices.CompactFunc(posts, samePost) // pages overlap before release 3.4
	return window, whole, err
}

func samePost(a, b api.Post) bool {
	return a.ID == b.ID && (a.ID != 0 || a.TextHash == b.TextHash)
}

// walkDown visits page and the pages below it, until they cover the ids above
// after, or visit returns false.
func (p Pager) walkDown(ctx context.Context, page api.Page, after int64, visit func(page api.Page, completeFrom int64) bool) error {
	for {
		if len(page.Posts) == 0 && page.Before-after > 11*api.PageSize {
			// One request may save many: from 3.3 on, an empty page ends the walk.
			if err := p.detect(ctx, page.Before); err != nil {
				return err
			}
		}
		completeFrom := p.Detector.Mode().completeFrom(page)
		if !visit(page, completeFrom) || completeFrom <= after+1 {
			return nil
		}
		next, err := p.PageAbove(ctx, after, completeFrom)
		if err != nil {
			return err
		}
		if page.Has(completeFrom) {
			p.Detector.update(func(m Mode) Mode { return m.afterPageBeforePost(next) })
		}
		page = next
	}
}

// detect settles an unknown mode by asking for ids far above any post. Only
// releases from 3.3 on answer that with posts.
func (p Pager) detect(ctx context.Context, above int64) error {
	if p.Detector.Mode() != Unknown {
		return nil
	}
	const farAbove = 1_000_000_000
	if _, err := p.PageAbove(ctx, above+farAbove, above+farAbove); err != nil {
		return err
	}
	p.Detector.update(func(m Mode) Mode { return max(m, ByRange) })
	return nil
}
