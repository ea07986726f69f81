package discourse

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/owner"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/ingest/discourse/internal/reader"
	"github.com/feedgate/feedgate/ingest/discourse/internal/refresh"
	"github.com/feedgate/feedgate/ingest/discourse/internal/task"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

const (
	defaultSweepInterval = time.Hour
	// maxOlderPages is the most pages of older posts that one sweep reads.
	maxOlderPages = 200
	// lookUpsPerPage is how many unseen ids a sweep may look up for each page of its slice.
	lookUpsPerPage = 4
	// idsAhead is how many ids above the position a sweep may look up.
	idsAhead = 3
	// longSearch is how many empty pages above the position end a search for new posts.
	longSearch = 40
)

func (c Config) sweepInterval() time.Duration { return cmp.Or(c.SweepInterval, defaultSweepInterval) }

// The sweep finds the changes that nothing signals. Each time, it reads the
// recent posts again, and the next slice of the older ones.
type sweep struct {
	reader   *reader.Reader
	tasks    *task.Group
	interval time.Duration
	// olderPages is the size of a slice: a twentieth of the budget.
	olderPages int
}

func newSweep(s *Source, r *reader.Reader, tasks *task.Group) sweep {
	interval := s.config.sweepInterval()
	pages := int(min(interval/s.budget.Interval(true)/20, maxOlderPages))
	return sweep{reader: r, tasks: tasks, interval: interval, olderPages: max(pages, paging.WindowCost)}
}

// schedule arranges the next sweep. It keeps the interval across restarts.
func (s sweep) schedule(ctx context.Context) error {
	if err := s.reader.Owner.AwaitStart(ctx); err != nil {
		return err
	}
	cursors, err := s.reader.Owner.Cursors(ctx)
	if err != nil {
		return err
	}
	// Sources that started together must not all hold their pages in memory at once.
	wait := s.interval - rand.N(s.interval/10)
	s.tasks.After(min(wait-time.Since(cursors.SweptAt), wait), func(ctx context.Context) error {
		if err := s.once(ctx); err != nil {
			return err
		}
		return s.schedule(ctx)
	})
	return nil
}

func (s sweep) once(ctx context.Context) error {
	began := time.Now()
	plan, err := owner.Ask(ctx, s.reader.Owner, (*tracker.Tracker).PlanSweep)
	if err != nil {
		return err
	}
	scan := refresh.NewRescan(s.reader, s.olderPages*lookUpsPerPage)
	if _, err := scan.Read(ctx, plan.Recent, refresh.AllPages); err != nil {
		return err
	}
	if err := s.reader.Owner.Tell(ctx, func(t *tracker.Tracker) { t.SweptRecent(began, plan.Recent.Through) }); err != nil {
		return err
	}
	reached, err := scan.Read(ctx, plan.Older, s.olderPages)
	if err != nil {
		return err
	}
	if reached >= plan.Older.Through {
		reached = 0 // start over
	}
	if err := s.reader.Owner.Tell(ctx, func(t *tracker.Tracker) { t.SweptOlder(reached) }); err != nil {
		return err
	}
	if s.reader.Pager.NewestWasEmpty() {
		_, err = s.reader.SearchAhead(ctx, longSearch)
		return err
	}
	return s.findBackdated(ctx, scan.Unseen())
}

// findBackdated looks up ids that no page showed, if the forum's pages can leave a
// visible post out. An id below the position that the forum refuses is not asked for again.
func (s sweep) findBackdated(ctx context.Context, unseen []int64) error {
	r := s.reader
	if !r.Pager.MayHideBackdated() {
		return nil
	}
	newest, err := r.NewestPage(ctx)
	if err != nil || len(newest.IDs) < api.PageSize {
		return err
	}
	if hides, err := r.Pager.HidesBackdated(ctx, newest.Highest); err != nil || !hides {
		return err
	}
	r.DistrustFlags()
	if _, err := r.CatchUp(ctx, newest); err != nil {
		return err
	}
	for offset := range int64(idsAhead) {
		unseen = append(unseen, newest.Highest+1+offset)
	}
	absent, err := refresh.Unsignalled(r).ByID(ctx, unseen, newest.ServedIDs())
	if err != nil {
		return err
	}
	absent = slices.DeleteFunc(absent, func(id int64) bool { return id > newest.Highest }) // not handed out yet
	return r.Owner.Tell(ctx, func(t *tracker.Tracker) { t.NoteAbsent(absent) })
}
