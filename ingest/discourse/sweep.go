package discourse

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	defaultSweepInterval = time.Hour
	// maxOlderPages is the most pages of older posts that one sweep reads.
	maxOlderPages = 200
	// missingPerPage is how many missing posts count as one page. Each may cost a
	// request, so a mass removal may fill the interval, but not go on for long after it.
	missingPerPage = 20
	// lookUpsPerPage is how many unseen ids a sweep may look up for each page of its slice.
	lookUpsPerPage = 4
	// idsAhead is how many ids above the position a sweep may look up.
	idsAhead = 3
)

func (c Config) sweepInterval() time.Duration { return cmp.Or(c.SweepInterval, defaultSweepInterval) }

// The sweep finds the changes that nothing signals. Each time, it reads the
// recent posts again, and the next slice of the older ones.
type sweep struct {
	reader   *reader
	interval time.Duration
	// olderPages is the size of a slice: a twentieth of the budget.
	olderPages int
}

func newSweep(s *Source, r *reader) sweep {
	interval := s.config.sweepInterval()
	pages := int(min(interval/s.budget.Interval(true)/20, maxOlderPages))
	return sweep{reader: r, interval: interval, olderPages: max(pages, paging.WindowCost)}
}

// run keeps the interval across restarts.
func (s sweep) run(ctx context.Context) error {
	owner := s.reader.owner
	if _, err := receive(ctx, owner.started); err != nil {
		return err
	}
	for {
		cursors, err := owner.cursors(ctx)
		if err != nil {
			return err
		}
		// Sources that started together must not all hold their pages in memory at once.
		wait := s.interval - rand.N(s.interval/10)
		if err := retry.Sleep(ctx, min(wait-time.Since(cursors.SweptAt), wait)); err != nil {
			return err
		}
		if err := s.once(ctx); err != nil {
			return err
		}
	}
}

func (s sweep) once(ctx context.Context) error {
	owner := s.reader.owner
	began := time.Now()
	plan, err := ask(ctx, owner, (*tracker.Tracker).PlanSweep)
	if err != nil {
		return err
	}
	scan := &rescan{reader: s.reader, maxUnseen: s.olderPages * lookUpsPerPage}
	if _, err := scan.read(ctx, plan.Recent, math.MaxInt/missingPerPage); err != nil {
		return err
	}
	if err := owner.tell(ctx, func(t *tracker.Tracker) { t.SweptRecent(began, plan.Recent.Through) }); err != nil {
		return err
	}
	reached, err := scan.read(ctx, plan.Older, s.olderPages)
	if err != nil {
		return err
	}
	if reached >= plan.Older.Through {
		reached = 0 // start over
	}
	if err := owner.tell(ctx, func(t *tracker.Tracker) { t.SweptOlder(reached) }); err != nil {
		return err
	}
	if s.reader.pager.NewestWasEmpty() {
		_, err = s.reader.searchAhead(ctx, longSearch)
		return err
	}
	return s.findBackdated(ctx, scan.unseen)
}

// findBackdated looks up ids that no page showed, if the forum's pages can leave a
// visible post out. An id below the position that the forum refuses is not asked for again.
func (s sweep) findBackdated(ctx context.Context, unseen []int64) error {
	r := s.reader
	if !r.pager.MayHideBackdated() {
		return nil
	}
	newest, err := r.newestPage(ctx)
	if err != nil || len(newest.IDs) < api.PageSize {
		return err
	}
	if hides, err := r.pager.HidesBackdated(ctx, newest.Highest); err != nil || !hides {
		return err
	}
	if _, err := r.catchUp(ctx, newest); err != nil {
		return err
	}
	for id := range int64(idsAhead) {
		unseen = append(unseen, newest.Highest+1+id)
	}
	refresh := newRefresh(r, false)
	absent, err := refresh.byID(ctx, unseen, newest.IDs[:1])
	if err != nil {
		return err
	}
	absent = slices.DeleteFunc(absent, func(id int64) bool { return id > newest.Highest }) // not handed out yet
	return r.owner.tell(ctx, func(t *tracker.Tracker) { t.NoteAbsent(absent) })
}

// A rescan reads ids again and publishes what has changed, removals included.
type rescan struct {
	reader *reader
	// unseen collects, ascending, the highest maxUnseen ids that may be posts that no page shows.
	unseen    []int64
	maxUnseen int
	// categories are those whose flags have been checked.
	categories []int64
}

// read leaves out what the backfill has yet to read. It returns how far it came with about maxPages.
func (s *rescan) read(ctx context.Context, ids tracker.Range, maxPages int) (reached int64, err error) {
	cursors, err := s.reader.owner.cursors(ctx)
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
		if err := s.reader.pager.Scan(ctx, part.After, part.Through, visit); err != nil || pagesLeft <= 0 {
			return reached, err
		}
	}
	return ids.Through, nil
}

// compare publishes the changes to a window's posts. It then refreshes at most
// maxMissing published posts that the window lacks, and returns their ids.
func (s *rescan) compare(ctx context.Context, w paging.Window, maxMissing int) (missing []int64, err error) {
	r := s.reader
	posts := w.Inside()
	checkFlags := s.addCategories(posts)
	if _, err := r.publisher.publish(ctx, batch{posts: posts, checkFlags: checkFlags}); err != nil {
		return nil, err
	}
	ids := tracker.Range{After: w.After, Through: w.Through}
	if r.pager.MayHideBackdated() {
		unseen, err := ask(ctx, r.owner, func(t *tracker.Tracker) []int64 { return t.Unseen(ids, posts, s.maxUnseen) })
		if err != nil {
			return nil, err
		}
		s.unseen = append(s.unseen, unseen...)
		slices.Sort(s.unseen)
		s.unseen = s.unseen[max(len(s.unseen)-s.maxUnseen, 0):]
	}
	missing, err = ask(ctx, r.owner, func(t *tracker.Tracker) []int64 { return t.Missing(ids, posts, maxMissing) })
	if err != nil || len(missing) == 0 {
		return nil, err
	}
	return missing, newRefresh(r, false).posts(ctx, missing)
}

// addCategories notes the categories of posts, and reports whether any is new to this rescan.
func (s *rescan) addCategories(posts []api.Post) (added bool) {
	for _, id := range categoriesOf(posts) {
		if !slices.Contains(s.categories, id) {
			s.categories = append(s.categories, id)
			added = true
		}
	}
	return added
}
