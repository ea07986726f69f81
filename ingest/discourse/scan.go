package discourse

import (
	"cmp"
	"context"
	"slices"
)

// A window is sized to cost windowCost pages or MiB, and given up at twice that.
const windowCost = 16

// A window is every visible post with an id in (lo, hi].
type window struct {
	lo, hi int64
	// posts are oldest first. They may start below lo, as pages do.
	posts        []post
	pages, bytes int
	// leapt is set if the ids were not read at all.
	leapt bool
}

func (w *window) cost() int64 { return int64(max(w.pages, w.bytes>>20)) }

// inside leaves out the posts below the window.
func (w *window) inside() []post {
	return slices.DeleteFunc(w.posts, func(p post) bool { return p.id != 0 && p.id <= w.lo })
}

// walk visits p and the pages below it, until the ids above lo are covered or
// visit returns false. A page is complete from its edge up.
func (t task) walk(ctx context.Context, p page, lo int64, visit func(p page, edge int64) bool) (err error) {
	for {
		edge := p.edge(t.ranked.Load(), t.byID.Load())
		if !t.ranked.Load() && len(p.posts) == 0 && edge-lo > 10*pageSize && !t.probed.Load() {
			// On a newer release an empty page ends the walk. Such a release shows
			// itself by listing posts for ids far above the newest.
			if _, err := t.page(ctx, max(t.position(), p.before)+100_000); err != nil {
				return err
			}
			t.probed.Store(true)
			continue
		}
		if !visit(p, edge) || edge <= lo+1 {
			return nil
		}
		listed := p.has(edge)
		if p, err = t.page(ctx, edge); err != nil {
			return err
		}
		if listed {
			t.byID.Store(!p.has(edge)) // leaving `before` out came with the order by id
		}
	}
}

// read fills a window from its top page down. It gives up on one that promises
// to be too large to hold.
func (t task) read(ctx context.Context, top page, lo, hi int64) (w window, ok bool, err error) {
	w, ok = window{lo: lo, hi: hi}, true
	var pages [][]post
	err = t.walk(ctx, top, lo, func(p page, edge int64) bool {
		pages = append(pages, p.posts)
		w.pages, w.bytes = w.pages+1, w.bytes+p.size
		left := (edge - lo) / max(cmp.Or(p.before, hi)-edge, pageStep)
		ok = edge <= lo+1 || hi-lo <= pageSize || w.cost()+left <= 2*windowCost
		return ok
	})
	slices.Reverse(pages)
	w.posts = slices.DeleteFunc(slices.Concat(pages...), func(p post) bool { return p.id > hi })
	sortPosts(w.posts)
	w.posts = slices.CompactFunc(w.posts, func(a, b post) bool { return a.id == b.id && a.id != 0 })
	return w, ok, err
}

// scan reads (lo, hi] in windows, oldest first, until visit returns false. The
// forum pages only downward, so each window is read from its top; windows widen
// where posts are sparse. On an old release, where every 49 ids cost a request,
// it leaps over what looks like a jump of more than leap ids.
func (t task) scan(ctx context.Context, lo, hi, leap int64, visit func(window) (bool, error)) error {
	width := int64(2 * pageStep)
	dense, lastPost := lo, lo // a window that ended at dense was too large
	for lo < hi {
		width = min(width, hi-lo)
		top, err := t.page(ctx, lo+width+1)
		if err != nil {
			return err
		}
		w, ok, err := t.read(ctx, top, lo, lo+width)
		if err != nil {
			return err
		}
		if !ok {
			dense, width = w.hi, width/2
			continue
		}
		if n := len(w.posts); n > 0 {
			lastPost = max(lastPost, w.posts[n-1].id)
		}
		if more, err := visit(w); err != nil || !more {
			return err
		}
		lo = w.hi
		width = max(int64(min(float64(width)*min(windowCost/float64(w.cost()), 4), 1<<62)), pageStep)
		if dense > lo { // close in on the end of a hole
			width = min(width, max((dense-lo)/2, windowCost*pageStep))
		}
		if lo-lastPost < barren || hi-lo <= leap || t.ranked.Load() {
			continue
		}
		if lastPost, err = t.farSide(ctx, lo, hi, leap); err != nil {
			return err
		}
		if lastPost > lo {
			if more, err := visit(window{lo: lo, hi: lastPost, leapt: true}); err != nil || !more {
				return err
			}
			lo = lastPost
		}
	}
	return nil
}
