package paging

import (
	"context"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
)

// Absent reads the page of each id, and sorts out the ids that it does not list.
// An id is unsure if its page is full and may be sorted by time, as a backdated
// post is then missing too. visibleID is any visible post, or zero.
func (p Pager) Absent(ctx context.Context, ids []int64, visibleID int64) (absent, unsure []int64, err error) {
	sortedByID := false
	if visibleID > 0 {
		page, err := p.Page(ctx, visibleID)
		if err != nil {
			return nil, nil, err
		}
		sortedByID = ByTime.afterPageBeforePost(page) == ByID
	}
	for _, id := range ids {
		page, err := p.Page(ctx, id+1)
		switch {
		case err != nil:
			return nil, nil, err
		case page.Has(id):
		case sortedByID || len(page.Posts) < api.PageSize:
			absent = append(absent, id)
		default:
			unsure = append(unsure, id)
		}
	}
	return absent, unsure, nil
}
