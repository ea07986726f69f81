// Package reader is how a source's loops fetch posts and hand them to the owner.
// It retries pages, reads by id what no page serves, adds the flags of the posts'
// categories, and reports the source's health.
package reader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/owner"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/ingest/discourse/internal/task"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/internal/retry"
)

var errRecentPostsGone = errors.New("the forum's posts end below all the newest that it had: check the url and the " +
	"account's groups; if the forum was restored from a backup, give this source a new name")

// A Priority says whether a loop's requests may use the budget's burst.
type Priority int

// The priorities.
const (
	Background Priority = iota
	UrgentIfSpare
	Urgent
)

// Options are what all readers of a forum use.
type Options struct {
	Client    *api.Client
	Budget    *api.Budget
	Owner     *owner.Owner
	Directory *category.Directory
	Monitor   *ingest.Monitor
	Tasks     *task.Group
	// OnRelease takes posts that were held back, once their category's flags are known.
	OnRelease func(ids []int64)
}

// A Factory makes readers that share what they learn of one forum.
type Factory struct {
	opts      Options
	detector  *paging.Detector
	publisher *publisher
	health    *health
}

// NewFactory makes no request.
func NewFactory(opts Options) Factory {
	h := newHealth(opts.Monitor)
	return Factory{opts: opts, detector: new(paging.Detector), publisher: newPublisher(opts, h), health: h}
}

// A Reader is one loop's way to the forum and to the owner. It retries a page
// until it has it, so its methods fail only when their context ends.
type Reader struct {
	Pager paging.Pager
	Owner *owner.Owner
	Log   *slog.Logger
	// Priority may be changed by the loop between requests.
	Priority Priority

	// name tells this loop's failures from those of the others.
	name      string
	client    *api.Client
	budget    *api.Budget
	salvager  salvager
	publisher *publisher
	health    *health

	warnOfSalvage rate.Sometimes
}

// New returns a reader for one goroutine. No two may have the same name.
func (f Factory) New(name string, priority Priority) *Reader {
	opts := f.opts
	r := &Reader{
		Owner: opts.Owner, Log: opts.Monitor.Log, Priority: priority,
		name: name, client: opts.Client, budget: opts.Budget, publisher: f.publisher, health: f.health,
		salvager:      salvager{client: opts.Client, detector: f.detector, budget: opts.Budget, owner: opts.Owner},
		warnOfSalvage: rate.Sometimes{Interval: time.Hour},
	}
	r.Pager = paging.Pager{Fetch: r.fetchPage, Detector: f.detector}
	return r
}

// Publish has the owner store what has changed in b. It may return before that is stored.
func (r *Reader) Publish(ctx context.Context, b owner.Batch) (tracker.Outcome, error) {
	return r.publisher.publish(ctx, b)
}

// HiddenCategories returns those of ids that the forum no longer shows.
func (r *Reader) HiddenCategories(ctx context.Context, ids []int64) []int64 {
	return r.publisher.hiddenCategories(ctx, ids)
}

// ExpectPost says whether the bus has announced a post that has not been found. If the
// newest page fails, the reader then looks further for it by id.
func (r *Reader) ExpectPost(expected bool) {
	if expected && !r.salvager.postExpected {
		r.salvager.reach = 0 // the ids that were tried may have been handed out since
	}
	r.salvager.postExpected = expected
}

// DistrustFlags is to be called before new posts that the bus did not announce are published.
func (r *Reader) DistrustFlags() { r.publisher.directory.Distrust() }

// AwaitFlags waits for as long as the posts would be held back because the forum
// lists no categories. If it has waited, the posts are stale.
func (r *Reader) AwaitFlags(ctx context.Context, posts []api.Post) (waited bool, err error) {
	for {
		_, problem := r.publisher.directory.Flags(ctx, CategoriesOf(posts))
		if !errors.Is(problem, category.ErrNoListing) {
			r.health.succeed(r.name)
			return waited, ctx.Err()
		}
		r.health.fail(r.name, problem)
		waited = true
		if err := retry.Sleep(ctx, heldRetryInterval); err != nil {
			return true, err
		}
	}
}

// NewLookup returns a way to read posts by id, at this reader's priority.
func (r *Reader) NewLookup() Lookup { return newLookup(r.client, r.Pager.Detector, r.policy) }

// NextFetch returns an [api.Post.Fetch] above that of every request sent so far.
func (r *Reader) NextFetch() uint64 { return r.client.NextFetch() }

func (r *Reader) policy() api.Policy {
	return api.Policy{Urgent: r.Priority == Urgent || r.Priority == UrgentIfSpare && r.budget.HasSpare()}
}

// fetchPage tries until the forum serves the page, or serves its posts by id.
func (r *Reader) fetchPage(ctx context.Context, after, before int64) (api.Page, error) {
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
					r.Log.Warn("the forum fails to serve a page, so its posts are read by id; tell the forum's staff", "error", failure)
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
func (r *Reader) reportLongPause() {
	if until, long := r.budget.LongPause(); long {
		r.health.fail(r.name, fmt.Errorf("the forum's rate limit (status 429) holds every request back until %s: %s",
			until.UTC().Format(time.RFC3339), r.client.PauseHint()))
	}
}

// NewestPage fetches the newest page, and checks it.
func (r *Reader) NewestPage(ctx context.Context) (api.Page, error) {
	newest, err := r.Pager.Page(ctx, 0)
	if err == nil {
		_, err = r.CheckNewest(ctx, newest)
	}
	return newest, err
}

// CheckNewest makes sure that the newest page is the same forum's as before. It
// drops the content of the posts that need no record.
func (r *Reader) CheckNewest(ctx context.Context, newest api.Page) (tracker.Mismatch, error) {
	mismatch, err := r.Owner.CheckNewest(ctx, newest)
	switch {
	case err != nil:
	case mismatch == tracker.RecentPostsGone:
		r.health.fail("newest page", errRecentPostsGone)
	default:
		r.health.succeed("newest page")
	}
	return mismatch, err
}

// CatchUp publishes the posts above the position, up to the highest on top, and
// any change to the other posts on the pages that it reads.
func (r *Reader) CatchUp(ctx context.Context, top api.Page) (news int, err error) {
	cursors, err := r.Owner.Cursors(ctx)
	if err != nil {
		return 0, err
	}
	err = r.Pager.ScanUpTo(ctx, cursors.Position, top, func(w paging.Window) (bool, error) {
		outcome, err := r.Publish(ctx, owner.Batch{Posts: w.Posts})
		news += outcome.News
		return true, err
	})
	return news, err
}

// SearchAhead publishes new posts that an empty newest page does not show. It
// gives up after maxEmpty empty pages in a row.
func (r *Reader) SearchAhead(ctx context.Context, maxEmpty int) (news int, err error) {
	for from := int64(0); ; {
		cursors, err := r.Owner.Cursors(ctx)
		if err != nil {
			return news, err
		}
		found, err := r.Pager.SearchAbove(ctx, max(from, cursors.Position), maxEmpty, cursors.HistorySearch.Includes)
		if err != nil {
			return news, err
		}
		if found.HistoryEnd > 0 {
			// If the newest page shows a post by now, the live scan finds the end of history more surely.
			if newest, err := r.Pager.Page(ctx, 0); err != nil || newest.Highest > 0 {
				return news, err
			}
			if err := r.Owner.ExtendHistory(ctx, found.HistoryEnd); err != nil {
				return news, err
			}
		}
		err = r.Owner.Tell(ctx, func(t *tracker.Tracker) { t.NoHistoryThrough(found.EmptyThrough) })
		if err != nil || found.Page.Highest == 0 {
			return news, err
		}
		n, err := r.CatchUp(ctx, found.Page)
		if err != nil {
			return news, err
		}
		news += n
		from = found.Page.Highest
	}
}
