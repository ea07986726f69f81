package discourse

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	defaultSweepInterval = time.Hour
	// maxOlderPages is the most pages of older posts that one sweep reads.
	maxOlderPages = 200
	// lookUpsPerPage is how many lookups of missing posts count as one page. A mass
	// removal may then fill the interval, but not delay the next sweep for long.
	lookUpsPerPage = 20
)

// The sweep finds the changes that nothing signals. Each time, it reads the
// recent posts again, and the next slice of the older ones.
type sweep struct {
	reader   *reader
	interval time.Duration
	// olderPages is the size of a slice: a twentieth of the budget.
	olderPages int
}

func newSweep(s *Source, r *reader) sweep {
	interval := cmp.Or(s.config.SweepInterval, defaultSweepInterval)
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
	if _, err := rescan(ctx, s.reader, plan.Recent, math.MaxInt/lookUpsPerPage); err != nil {
		return err
	}
	if err := owner.tell(ctx, func(t *tracker.Tracker) { t.SweptRecent(began) }); err != nil {
		return err
	}
	reached, err := rescan(ctx, s.reader, plan.Older, s.olderPages)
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
	}
	return err
}

// rescan publishes what has changed among ids, removals included. It leaves out
// what the backfill has yet to read, and returns how far it came with about maxPages.
func rescan(ctx context.Context, r *reader, ids tracker.Range, maxPages int) (reached int64, err error) {
	cursors, err := r.owner.cursors(ctx)
	if err != nil {
		return 0, err
	}
	pagesLeft := maxPages
	visit := func(w paging.Window) (bool, error) {
		maxMissing := pagesLeft * lookUpsPerPage
		missing, err := compareWindow(ctx, r, w, maxMissing)
		pagesLeft -= w.Pages + len(missing)/lookUpsPerPage
		reached = w.Through
		if len(missing) == maxMissing {
			reached = missing[maxMissing-1]
		}
		return pagesLeft > 0, err
	}
	for _, part := range cursors.WithoutBackfill(ids) {
		if err := r.pager.Scan(ctx, part.After, part.Through, visit); err != nil || pagesLeft <= 0 {
			return reached, err
		}
	}
	return ids.Through, nil
}

// compareWindow publishes the changes to a window's posts, and looks up at most
// maxMissing published posts that the window lacks. It returns their ids.
func compareWindow(ctx context.Context, r *reader, w paging.Window, maxMissing int) (missing []int64, err error) {
	posts := w.Inside()
	if _, err := r.owner.publish(ctx, posts); err != nil {
		return nil, err
	}
	missing, err = ask(ctx, r.owner, func(t *tracker.Tracker) []int64 {
		return t.Missing(tracker.Range{After: w.After, Through: w.Through}, posts, maxMissing)
	})
	if err != nil || len(missing) == 0 {
		return nil, err
	}
	return missing, removeIfGone(ctx, r, missing, posts)
}
