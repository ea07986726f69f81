package reader

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/owner"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

const (
	// Reading upward by id ends after shortProbe ids in a row that are no posts. If it
	// has found nothing, a long probe tries a page's worth of ids further up: each time
	// that a post is expected, or else once per longProbeInterval.
	shortProbe        = 5
	longProbeInterval = 5 * time.Minute
	// maxReach is how far long probes go before they start over.
	maxReach = 20 * api.PageSize
	// maxSalvaged is more than the posts from the last served page to the newest.
	maxSalvaged = 3 * api.PageSize
)

var errCannotSalvage = errors.New("the forum does not serve the page's posts by id either")

// A salvager stands in for a page that the forum fails to serve. One post that
// Discourse cannot render spoils every page that holds it, so the salvager reads
// the posts by id. It fails if the forum is down as a whole.
type salvager struct {
	client   *api.Client
	budget   *api.Budget
	owner    *owner.Owner
	detector *paging.Detector

	postExpected  bool
	lastLongProbe time.Time
	// reach counts the ids that long probes have tried in vain.
	reach int64
}

// policy uses part of the burst even for a background loop, as a page by id takes many requests.
func (s *salvager) policy(urgent bool) func() api.Policy {
	return func() api.Policy { return api.Policy{Urgent: urgent || s.budget.HasSpare()} }
}

// page returns the ids in (after, before), or as many from the top as it takes
// to get past the post that fails. With a zero before it returns the new posts.
func (s *salvager) page(ctx context.Context, after, before int64, urgent bool) (api.Page, error) {
	lookup := newLookup(s.client, s.detector, s.policy(urgent))
	known, err := owner.Ask(ctx, s.owner, (*tracker.Tracker).SampleIDs)
	if err != nil {
		return api.Page{}, err
	}
	works, err := lookup.ServesAny(ctx, known)
	if err != nil {
		return api.Page{}, err
	}
	if !works {
		// An id that no post has shows whether Discourse answers, and takes this key for a lookup.
		_, answer, err := s.client.LookUp(ctx, math.MaxInt32, lookup.policy())
		if err != nil {
			return api.Page{}, err
		}
		if answer == api.Forbidden {
			return s.unreadablePage(ctx, after, before, lookup.policy())
		}
	}

	var page api.Page
	if before == 0 {
		page, err = s.readUpward(ctx, lookup)
	} else {
		page, err = readDownward(ctx, lookup, after, before)
	}
	if err == nil && !works && !slices.ContainsFunc(page.Posts, func(p api.Post) bool { return p.IsSound() }) && len(page.Posts) > 0 {
		err = errCannotSalvage
	}
	return page, err
}

func readDownward(ctx context.Context, lookup Lookup, after, before int64) (api.Page, error) {
	var posts []api.Post
	from, passedFailure := before, false
	for from-1 > max(after, before-api.PageSize) {
		from--
		post, found, err := lookup.Read(ctx, from)
		if err != nil {
			return api.Page{}, err
		}
		if found {
			posts = append(posts, post)
		}
		fails := post.Unreadable && post.TopicID == 0 || post.Partial
		if passedFailure && !fails {
			break // the page before this id may well be served
		}
		passedFailure = fails
	}
	return api.PageOf(posts, from, before), nil
}

func (s *salvager) readUpward(ctx context.Context, lookup Lookup) (api.Page, error) {
	cursors, err := s.owner.Cursors(ctx)
	if err != nil {
		return api.Page{}, err
	}
	lastServed, err := paging.FindLastServed(cursors.Position, func(before int64) (bool, error) {
		page, err := s.client.Page(ctx, before, lookup.policy())
		if api.IsRenderFailure(err) {
			return false, nil
		}
		return page.Highest > 0, err
	})
	if err != nil {
		return api.Page{}, err
	}
	from := max(lastServed, cursors.Position+1)
	posts, err := probe(ctx, lookup, from, shortProbe)
	if err == nil && len(posts) == 0 && (s.postExpected || time.Since(s.lastLongProbe) >= longProbeInterval) {
		s.lastLongProbe = time.Now()
		posts, err = probe(ctx, lookup, from+shortProbe+s.reach, api.PageSize)
		s.reach = (s.reach + api.PageSize) % maxReach
	}
	if err != nil {
		return api.Page{}, err
	}
	if len(posts) > 0 {
		s.reach = 0
	}
	// A first start takes its position from this page. If that were too low,
	// history would be published as new posts.
	reachedEnd := len(posts) < maxSalvaged && slices.ContainsFunc(posts, func(p api.Post) bool { return !p.IsSound() })
	if !s.owner.HasStarted() && !reachedEnd {
		return api.Page{}, errCannotSalvage
	}
	page := api.PageOf(posts, from, 0)
	page.Highest = max(page.Highest, from-1)
	return page, nil
}

// probe reads ids upward. It gives up after patience misses, or shortProbe once it has found a post.
func probe(ctx context.Context, lookup Lookup, from int64, patience int) (posts []api.Post, err error) {
	for id, misses := from, 0; misses < patience && len(posts) < maxSalvaged; id++ {
		post, found, err := lookup.Read(ctx, id)
		if err != nil {
			return nil, err
		}
		misses++
		if found {
			posts = append(posts, post)
			patience = shortProbe
			misses = 0
		}
	}
	return posts, nil
}

// unreadablePage is for a key that may only list posts. As long as the newest page
// is served, it gives up on the ids of the page that is not.
func (s *salvager) unreadablePage(ctx context.Context, after, before int64, policy api.Policy) (api.Page, error) {
	if before == 0 {
		return api.Page{}, errCannotSalvage
	}
	if _, err := s.client.Page(ctx, 0, policy); err != nil {
		return api.Page{}, err
	}
	from := max(after+1, before-paging.Step)
	var posts []api.Post
	for id := from; id < before; id++ {
		posts = append(posts, api.Post{ID: id, Unreadable: true, Fetch: s.client.NextFetch()})
	}
	return api.PageOf(posts, from, before), nil
}
