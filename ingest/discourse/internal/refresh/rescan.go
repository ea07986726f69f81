package refresh

import (
	"context"
	"math"
	"slices"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/owner"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/ingest/discourse/internal/reader"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

// missingPerPage is how many missing posts count as one page. Each may cost a
// request, so a mass removal may fill the interval, but not go on for long after it.
const missingPerPage = 20

// AllPages is a limit that no range reaches.
const AllPages = math.MaxInt / missingPerPage

// A Rescan reads ids again and publishes what has changed, removals included.
type Rescan struct {
	reader    *reader.Reader
	unseen    []int64
	maxUnseen int
	// categories are those whose flags have been checked.
	categories []int64
}

// NewRescan returns a rescan that collects at most maxUnseen ids for [Rescan.Unseen].
func NewRescan(r *reader.Reader, maxUnseen int) *Rescan {
	return &Rescan{reader: r, maxUnseen: maxUnseen}
}

// Unseen returns, ascending, the highest ids so far that may be posts that no page shows.
func (s *Rescan) Unseen() []int64 { return s.unseen }

// Read leaves out what the backfill has yet to read. It returns how far it came with about maxPages.
func (s *Rescan) Read(ctx context.Context, ids tracker.Range, maxPages int) (reached int64, err error) {
	cursors, err := s.reader.Owner.Cursors(ctx)
	if err != nil {
		return 0, err
	}
	pagesLeft := maxPages
	visit := func(w paging.Window) (bool, error) {
		maxMissing := pagesLeft * missingPerPage
		missing, err := s.compare(ctx, w, maxMissing)
		pagesLeft -= w.Pages + len(missing)/missingPerPage
		reached = w.Through
		if len(missing) == maxMissing {
			reached = missing[maxMissing-1]
		}
		return pagesLeft > 0, err
	}
	for _, part := range cursors.WithoutBackfill(ids) {
		if err := s.reader.Pager.Scan(ctx, part.After, part.Through, visit); err != nil || pagesLeft <= 0 {
			return reached, err
		}
	}
	return ids.Through, nil
}

// compare publishes the changes to a window's posts. It then refreshes at most
// maxMissing published posts that the window lacks, and returns their ids.
func (s *Rescan) compare(ctx context.Context, w paging.Window, maxMissing int) (missing []int64, err error) {
	r := s.reader
	posts := w.Inside()
	checkFlags := s.addCategories(posts)
	if _, err := r.Publish(ctx, owner.Batch{Posts: posts, CheckFlags: checkFlags}); err != nil {
		return nil, err
	}
	ids := tracker.Range{After: w.After, Through: w.Through}
	if r.Pager.MayHideBackdated() {
		unseen, err := owner.Ask(ctx, r.Owner, func(t *tracker.Tracker) []int64 { return t.Unseen(ids, posts, s.maxUnseen) })
		if err != nil {
			return nil, err
		}
		s.unseen = append(s.unseen, unseen...)
		slices.Sort(s.unseen)
		s.unseen = s.unseen[max(len(s.unseen)-s.maxUnseen, 0):]
	}
	missing, err = owner.Ask(ctx, r.Owner, func(t *tracker.Tracker) []int64 { return t.Missing(ids, posts, maxMissing) })
	if err != nil || len(missing) == 0 {
		return nil, err
	}
	return missing, Unsignalled(r).Posts(ctx, missing)
}

// addCategories notes the categories of posts, and reports whether any is new to this rescan.
func (s *Rescan) addCategories(posts []api.Post) (added bool) {
	for _, id := range reader.CategoriesOf(posts) {
		if !slices.Contains(s.categories, id) {
			s.categories = append(s.categories, id)
			added = true
		}
	}
	return added
}
