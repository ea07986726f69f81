package discourse

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

// How many empty pages above the position end a search for new posts.
const (
	shortSearch = 7
	longSearch  = 40
)

var errRecentPostsGone = errors.New("the forum's posts end below all the newest that it had: check the url and the " +
	"account's groups; if the forum was restored from a backup, give this source a new name")

// A reader is one loop's way to the forum and to the owner. It retries a page
// until the forum serves it, so its methods fail only when their context ends.
type reader struct {
	// name tells this loop's failures from those of the others.
	name string
	// urgent lets its requests use the budget's burst.
	urgent bool
	client *api.Client
	budget *api.Budget
	pager  paging.Pager
	owner  *owner
	health *health
	log    *slog.Logger
}

func newReader(name string, urgent bool, s *Source, detector *paging.Detector, o *owner, h *health) *reader {
	r := &reader{name: name, urgent: urgent, client: s.client, budget: s.budget, owner: o, health: h, log: s.monitor.Log}
	r.pager = paging.Pager{Fetch: r.fetchPage, Detector: detector}
	return r
}

func (r *reader) fetchPage(ctx context.Context, before int64) (api.Page, error) {
	r.reportLongPause()
	page, err := r.client.Page(ctx, before, api.Policy{Urgent: r.urgent, KeepTrying: func(err error) bool {
		r.health.fail(r.name, err)
		r.reportLongPause()
		return true
	}})
	if err == nil {
		r.health.succeed(r.name)
	}
	return page, err
}

// reportLongPause says why no request is being made. The 429 may have gone to another loop.
func (r *reader) reportLongPause() {
	if until, long := r.budget.LongPause(); long {
		r.health.fail(r.name, fmt.Errorf("the forum's rate limit (status 429) holds every request back until %s: %s",
			until.UTC().Format(time.RFC3339), r.client.PauseHint()))
	}
}

// checkNewest makes sure that the newest page is the same forum's as before.
func (r *reader) checkNewest(ctx context.Context, newest api.Page) (tracker.Mismatch, error) {
	mismatch, err := r.owner.checkNewest(ctx, newest)
	switch {
	case err != nil:
	case mismatch == tracker.RecentPostsGone:
		r.health.fail("newest page", errRecentPostsGone)
	default:
		r.health.succeed("newest page")
	}
	return mismatch, err
}

// catchUp publishes the posts above the position, up to the highest on top, and
// any change to the other posts on the pages that it reads.
func (r *reader) catchUp(ctx context.Context, top api.Page) (news int, err error) {
	cursors, err := r.owner.cursors(ctx)
	if err != nil {
		return 0, err
	}
	err = r.pager.ScanUpTo(ctx, cursors.Position, top, func(w paging.Window) (bool, error) {
		n, err := r.owner.publish(ctx, w.Posts)
		news += n
		return true, err
	})
	return news, err
}

// searchAhead publishes new posts that an empty newest page does not show. It
// gives up after maxEmpty empty pages in a row.
func (r *reader) searchAhead(ctx context.Context, maxEmpty int) (news int, err error) {
	for from := int64(0); ; {
		cursors, err := r.owner.cursors(ctx)
		if err != nil {
			return news, err
		}
		found, err := r.pager.SearchAbove(ctx, max(from, cursors.Position), maxEmpty, cursors.OpenHistory.Includes)
		if err != nil {
			return news, err
		}
		if found.HistoryEnd > 0 {
			// If the newest page shows a post by now, the live scan finds the end of history more surely.
			if newest, err := r.pager.Page(ctx, 0); err != nil || newest.Highest > 0 {
				return news, err
			}
			if err := r.owner.extendHistory(ctx, found.HistoryEnd); err != nil {
				return news, err
			}
		}
		err = r.owner.tell(ctx, func(t *tracker.Tracker) { t.NoHistoryThrough(found.EmptyThrough) })
		if err != nil || found.Page.Highest == 0 {
			return news, err
		}
		n, err := r.catchUp(ctx, found.Page)
		if err != nil {
			return news, err
		}
		news += n
		from = found.Page.Highest
	}
}
