// Package live finds a forum's new posts. A [Scan] reads the newest page when the
// [Bus] signals a post, and by timer in case it does not.
package live

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/reader"
	"github.com/feedgate/feedgate/ingest/discourse/internal/task"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	// shortSearch is how many empty pages above the position end a search for new posts.
	shortSearch = 7
	// scanGap is the least time between the starts of two scans, in which signals coalesce.
	scanGap = 200 * time.Millisecond
	// maxLateIDs is how far below the newest page a post may commit and still be
	// found before the next sweep.
	maxLateIDs = 500
)

// Options join a [Scan] to its source.
type Options struct {
	Bus     *Bus
	Readers reader.Factory
	Budget  *api.Budget
	Tasks   *task.Group
}

// A Scan reads the newest page whenever the bus or its timer says so.
type Scan struct {
	bus        *Bus
	reader     *reader.Reader
	budget     *api.Budget
	secondLook *secondLook

	settled     settledID
	warnPastEnd sync.Once
}

// NewScan makes no request.
func NewScan(opts Options) *Scan {
	return &Scan{
		bus: opts.Bus, reader: opts.Readers.New("live", reader.Urgent), budget: opts.Budget,
		secondLook: newSecondLook(opts.Readers.New("second look", reader.Background), opts.Tasks),
	}
}

// Run scans until ctx ends.
func (s *Scan) Run(ctx context.Context) error {
	// The bus normally answers before this timer, so no post falls between the
	// first scan and the subscription.
	timer := time.NewTimer(time.Second)
	defer timer.Stop()
	var (
		awaited  awaitedPosts
		lastScan time.Time
		highest  int64 // the highest id on any newest page so far
	)
	for {
		signalled := lastScan.IsZero() // anything may have been signalled before the start
		select {
		case <-s.bus.wake:
			signalled = true
			awaited.announce(s.bus.takeAnnounced())
		case <-timer.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		if !signalled && awaited.any() {
			if time.Since(lastScan) < s.bus.scanInterval() && !s.budget.HasSpare() {
				timer.Reset(time.Second) // a recheck must not use up what the next signal needs
				continue
			}
			awaited.rechecks++
		}

		began := time.Now()
		s.reader.ExpectPost(awaited.any())
		newest, news, err := s.scan(ctx, signalled, awaited.announcements)
		if err != nil {
			return err
		}
		lastScan = time.Now()
		if signalled || awaited.any() {
			if err := s.reader.Owner.SaveSpending(ctx); err != nil {
				return err
			}
		}
		if !signalled {
			s.bus.scannedByTimer(newest.Highest > highest && !awaited.any())
			s.askForSecondLook(newest, s.bus.down() || awaited.any())
		}
		highest = max(highest, newest.Highest)
		awaited.found(news)
		s.reader.ExpectPost(awaited.any())
		timer.Reset(awaited.nextScan(s.bus.scanInterval()))
		if err := retry.Sleep(ctx, time.Until(began.Add(scanGap))); err != nil {
			return err
		}
	}
}

// scan publishes what is above the position, and any change on the newest page.
func (s *Scan) scan(ctx context.Context, signalled bool, announced announcements) (newest api.Page, news int, err error) {
	newest, err = s.reader.Pager.Page(ctx, 0)
	if err != nil {
		return newest, 0, err
	}
	if err := s.findHistoryEnd(ctx, newest); err != nil {
		return newest, 0, err
	}
	mismatch, err := s.reader.CheckNewest(ctx, newest)
	if err != nil {
		return newest, 0, err
	}
	cursors, err := s.reader.Owner.Cursors(ctx)
	if err != nil {
		return newest, 0, err
	}
	if mismatch == tracker.FloorPastEnd {
		s.warnPastEnd.Do(func() {
			s.reader.Log.Warn("the position is past the forum's newest post, and no post up to it will be published; "+
				"if that is a mistake, move it with `feedgate cursor set`", "position", cursors.Floor, "newest", newest.Highest)
		})
	}
	if hasUnannounced(newest, cursors.Position, announced.plus(s.bus.peekAnnounced())) {
		s.reader.DistrustFlags()
	}
	s.settled.follow(cursors.Position, time.Now())
	news, err = s.reader.CatchUp(ctx, newest)
	if err == nil && newest.Highest == 0 && signalled {
		news, err = s.reader.SearchAhead(ctx, shortSearch)
	}
	return newest, news, err
}

// hasUnannounced reports whether the page has a new post that the bus did not announce.
// A count alone cannot tell, as older releases announce some edits in the same way.
func hasUnannounced(newest api.Page, position int64, announced announcements) bool {
	newPosts := 0
	for i := range newest.Posts {
		post := &newest.Posts[i]
		if post.ID <= position {
			continue
		}
		newPosts++
		if !slices.Contains(announced.categories, post.Category) {
			return true
		}
	}
	return newPosts > announced.count
}

// findHistoryEnd decides where history ends: at the first start, and again when
// a newest page that was empty then shows a post.
func (s *Scan) findHistoryEnd(ctx context.Context, newest api.Page) error {
	owner := s.reader.Owner
	if first, err := owner.Start(ctx, newest); err != nil || first {
		return err
	}
	cursors, err := owner.Cursors(ctx)
	history := cursors.HistorySearch
	if err != nil || !history.Active() || newest.Highest == 0 {
		return err
	}
	end, err := s.reader.Pager.FindHistoryEnd(ctx, newest, history.SearchedThrough, history.Includes)
	if err != nil || end == 0 {
		return err
	}
	return owner.ExtendHistory(ctx, end)
}

// askForSecondLook hands on the places where a new post could be although the
// newest page does not show it.
func (s *Scan) askForSecondLook(newest api.Page, postExpected bool) {
	completeFrom := s.reader.Pager.CompleteFrom(newest)
	switch {
	case completeFrom > s.settled.id+1:
		late := tracker.Range{After: max(s.settled.id, completeFrom-maxLateIDs), Through: completeFrom - 1}
		s.secondLook.ask(secondLookRequest{late: late})
	case completeFrom == 0 && postExpected:
		s.secondLook.ask(secondLookRequest{ahead: true})
	}
}
