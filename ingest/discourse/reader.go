package discourse

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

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

// A priority says whether a loop's requests may use the budget's burst.
type priority int

const (
	background priority = iota
	urgentIfSpare
	urgent
)

// A reader is one loop's way to the forum and to the owner. It retries a page
// until it has it, so its methods fail only when their context ends.
type reader struct {
	// name tells this loop's failures from those of the others.
	name     string
	priority priority

	client    *api.Client
	budget    *api.Budget
	pager     paging.Pager
	salvager  salvager
	publisher *publisher
	owner     *owner
	health    *health
	log       *slog.Logger

	warnOfSalvage rate.Sometimes
}

func newReader(name string, level priority, s *Source, detector *paging.Detector, p *publisher) *reader {
	r := &reader{
		name: name, priority: level, client: s.client, budget: s.budget,
		salvager:  salvager{client: s.client, budget: s.budget, owner: p.owner},
		publisher: p, owner: p.owner, health: p.health, log: s.monitor.Log,
		warnOfSalvage: rate.Sometimes{Interval: time.Hour},
	}
	r.pager = paging.Pager{Fetch: r.fetchPage, Detector: detector}
	return r
}

func (r *reader) policy() api.Policy {
	return api.Policy{Urgent: r.priority == urgent || r.priority == urgentIfSpare && r.budget.HasSpare()}
}

// fetchPage tries until the forum serves the page, or serves its posts by id.
func (r *reader) fetchPage(ctx context.Context, after, before int64) (api.Page, error) {
	r.reportLongPause()
	var salvaged api.Page
	renderFailures := 0
	policy := r.policy()
	policy.KeepTrying = func(failure error) bool {
		if api.IsRenderFailure(failure) {
			renderFailures++
			if renderFailures == 1 {
				return true // one more plain try is cheaper than reading by id
			}
			if page, err := r.salvager.page(ctx, after, before, policy.Urgent); err == nil {
				r.warnOfSalvage.Do(func() {
					r.log.Warn("the forum fails to serve a page, so its posts are read by id; tell the forum's staff", "error", failure)
				})
				salvaged = page
				return false
			}
		}
		if ctx.Err() == nil {
			r.health.fail(r.name, failure)
			r.reportLongPause()
		}
		return true
	}
	page, err := r.client.Page(ctx, before, policy)
	if salvaged.ByIDFrom > 0 {
		page = salvaged
	} else if err != nil {
		return api.Page{}, err
	}
	r.health.succeed(r.name)
	return page, nil
}

// reportLongPause says why no request is being made. The 429 may have gone to another loop.
func (r *reader) reportLongPause() {
	if until, long := r.budget.LongPause(); long {
		r.health.fail(r.name, fmt.Errorf("the forum's rate limit (status 429) holds every request back until %s: %s",
			until.UTC().Format(time.RFC3339), r.client.PauseHint()))
	}
}

// newestPage fetches the newest page, and checks it.
func (r *reader) newestPage(ctx context.Context) (api.Page, error) {
	newest, err := r.pager.Page(ctx, 0)
	if err == nil {
		_, err = r.checkNewest(ctx, newest)
	}
	return newest, err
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
		outcome, err := r.publisher.publish(ctx, batch{posts: w.Posts})
		news += outcome.News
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
