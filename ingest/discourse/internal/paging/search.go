package paging

import (
	"context"
	"slices"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
)

// Up to release 3.2 the newest page is empty whenever the last 50 ids are all
// invisible, as after a burst of private messages. It then says nothing of where
// the posts end. The searches in this file find that out, and do nothing on
// later releases.

// NewestWasEmpty reports whether the newest page was empty when it was last read.
func (p Pager) NewestWasEmpty() bool { return p.Detector.newestEmpty.Load() }

// IsHistory reports whether a post is from before the source's first start.
type IsHistory func(*api.Post) bool

// A Finding is the result of [Pager.SearchAbove].
type Finding struct {
	// HistoryEnd is the highest id of history that was found, or zero.
	HistoryEnd int64
	// EmptyThrough is the id up to which there is nothing more, or zero.
	EmptyThrough int64
	// Page has the first new posts. It is empty if there are none.
	Page api.Page
}

// SearchAbove looks for new posts above an id. It passes over history, and gives
// up after maxEmpty empty pages in a row.
func (p Pager) SearchAbove(ctx context.Context, id int64, maxEmpty int, isHistory IsHistory) (Finding, error) {
	var found Finding
	stride, empty := int64(Step), 0
	for empty < maxEmpty && !p.Detector.Mode().skipsInvisible() {
		page, err := p.Page(ctx, id+stride+1)
		if err != nil {
			return Finding{}, err
		}
		history := int64(0)
		if !p.Detector.Mode().skipsInvisible() {
			history = highestHistory(page, isHistory)
		}
		switch {
		case history > id: // there may be a lot of it, so take longer strides
			found.HistoryEnd = history
			id = history
			stride *= 2
			empty = 0
		case stride > Step: // the last stride went past the end of history
			stride /= 2
		case page.Highest > id:
			found.Page = page
			return found, nil
		default:
			id += Step
			found.EmptyThrough = id
			empty++
		}
	}
	return found, nil
}

func highestHistory(page api.Page, isHistory IsHistory) int64 {
	for i := range slices.Backward(page.Posts) {
		if post := &page.Posts[i]; !post.Unreadable && isHistory(post) {
			return page.Posts[i].ID
		}
	}
	return 0
}

// FindHistoryEnd walks down from newest to the id after, and returns the last id
// of history, or zero. It is for a source whose first newest page was empty. So
// its history ends below at least a page's worth of invisible ids.
func (p Pager) FindHistoryEnd(ctx context.Context, newest api.Page, after int64, isHistory IsHistory) (int64, error) {
	if p.Detector.Mode().skipsInvisible() {
		return 0, nil // there, an empty page did mean an empty forum
	}
	previous, end := newest.Highest, int64(0)
	err := p.walkDown(ctx, newest, after, func(page api.Page, _ int64) bool {
		for _, post := range slices.Backward(page.Posts) {
			if post.ID == 0 || post.Unreadable {
				continue
			}
			if previous-post.ID > api.PageSize && isHistory(&post) {
				end = post.ID
				return false
			}
			previous = min(previous, post.ID)
		}
		return !p.Detector.Mode().skipsInvisible()
	})
	if err != nil || p.Detector.Mode().skipsInvisible() {
		return 0, err
	}
	return end, nil
}
