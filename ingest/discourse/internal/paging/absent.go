package paging

import (
	"context"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
)

// On release 3.3 a post whose time was moved back is on no page, as 50 posts with
// lower ids and later times come first. The methods in this file tell when a
// post's absence from its page proves that it is gone.

// ListsAll reports whether page lacks no visible post from [Pager.CompleteFrom] on.
// It may take a request to find out.
func (p Pager) ListsAll(ctx context.Context, page api.Page) (bool, error) {
	if page.ByIDFrom > 0 || len(page.Posts) < api.PageSize {
		return true, nil
	}
	if p.Detector.Mode() == ByID || page.Has(page.Before) {
		return p.Detector.Mode() == ByID, nil
	}
	// A full page that lacks an id is from a release from 3.3 on. Which one?
	p.Detector.update(func(m Mode) Mode { return max(m, ByTime) })
	byTime, err := p.HidesBackdated(ctx, page.Highest)
	return !byTime && p.Detector.Mode() == ByID, err
}

// MayHideBackdated reports whether release 3.3 has not been ruled out.
func (p Pager) MayHideBackdated() bool {
	mode := p.Detector.Mode()
	return mode == Unknown || mode == ByTime
}

// HidesBackdated reports whether the forum has release 3.3. visibleID is a post
// that a page has just listed. It may take two requests to find out.
func (p Pager) HidesBackdated(ctx context.Context, visibleID int64) (bool, error) {
	if err := p.detect(ctx, visibleID); err != nil || p.Detector.Mode() != ByTime {
		return false, err
	}
	page, err := p.PageAbove(ctx, visibleID, visibleID)
	if err != nil {
		return false, err
	}
	p.Detector.update(func(m Mode) Mode { return m.afterPageBeforePost(page) })
	return page.Has(visibleID), nil
}
