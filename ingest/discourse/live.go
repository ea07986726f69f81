package discourse

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	defaultPollInterval = 10 * time.Minute
	// busDownInterval is the longest poll interval while the bus is down.
	busDownInterval = time.Minute
	// scanGap is the least time between the starts of two scans, in which signals coalesce.
	scanGap = 200 * time.Millisecond
	// maxLateIDs is how far below the newest page a post may commit and still be
	// found before the next sweep.
	maxLateIDs = 500
)

// recheckWaits are the waits between scans while a bus message has no post to
// show for it. Discourse may send the message before the post is committed.
var recheckWaits = [...]time.Duration{300 * time.Millisecond, 500 * time.Millisecond, 3 * time.Second, 20 * time.Second}

func (c Config) pollInterval(busDown bool) time.Duration {
	interval := cmp.Or(c.PollInterval, defaultPollInterval)
	if busDown {
		return min(interval, busDownInterval)
	}
	return interval
}

// The liveScan reads the newest page whenever the bus or its timer says so.
type liveScan struct {
	config Config
	reader *reader
	bus    *busLoop
	// secondLooks go to the loop of that name.
	secondLooks chan secondLookRequest

	settled     settledID
	warnPastEnd sync.Once
}

func newLiveScan(s *Source, r *reader, b *busLoop) *liveScan {
	return &liveScan{config: s.config, reader: r, bus: b, secondLooks: make(chan secondLookRequest, 1)}
}

func (l *liveScan) run(ctx context.Context) error {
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
		case <-l.bus.wake:
			signalled = true
			awaited.announce(l.bus.takeAnnounced())
		case <-timer.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		if !signalled && awaited.any() {
			if time.Since(lastScan) < l.config.pollInterval(l.bus.down()) && !l.reader.budget.HasSpare() {
				timer.Reset(time.Second) // a recheck must not use up what the next signal needs
				continue
			}
			awaited.rechecks++
		}

		began := time.Now()
		newest, news, err := l.scan(ctx, signalled, awaited.count)
		if err != nil {
			return err
		}
		lastScan = time.Now()
		if signalled || awaited.any() {
			if err := l.reader.owner.saveSpending(ctx); err != nil {
				return err
			}
		}
		if !signalled {
			l.bus.scannedByTimer(newest.Highest > highest && !awaited.any())
			l.askForSecondLook(newest, l.bus.down() || awaited.any())
		}
		highest = max(highest, newest.Highest)
		awaited.found(news)
		timer.Reset(awaited.nextScan(l.config.pollInterval(l.bus.down())))
		if err := retry.Sleep(ctx, time.Until(began.Add(scanGap))); err != nil {
			return err
		}
	}
}

// scan publishes what is above the position, and any change on the newest page.
func (l *liveScan) scan(ctx context.Context, signalled bool, announced int) (newest api.Page, news int, err error) {
	newest, err = l.reader.pager.Page(ctx, 0)
	if err != nil {
		return newest, 0, err
	}
	if err := l.findHistoryEnd(ctx, newest); err != nil {
		return newest, 0, err
	}
	mismatch, err := l.reader.checkNewest(ctx, newest)
	if err != nil {
		return newest, 0, err
	}
	cursors, err := l.reader.owner.cursors(ctx)
	if err != nil {
		return newest, 0, err
	}
	if mismatch == tracker.FloorPastEnd {
		l.warnPastEnd.Do(func() {
			l.reader.log.Warn("the position is past the forum's newest post, and no post up to it will be published; "+
				"if that is a mistake, move it with `feedgate cursor set`", "position", cursors.Floor, "newest", newest.Highest)
		})
	}
	l.distrustFlagsIfUnannounced(newest, cursors.Position, announced)
	l.settled.follow(cursors.Position, time.Now())
	news, err = l.reader.catchUp(ctx, newest)
	if err == nil && newest.Highest == 0 && signalled {
		news, err = l.reader.searchAhead(ctx, shortSearch)
	}
	return newest, news, err
}

// distrustFlagsIfUnannounced has the categories listed again if there are more new
// posts than the bus announced. The bus takes most keys for none. It then withholds
// both the news that a category turned restricted and that of the posts in it.
func (l *liveScan) distrustFlagsIfUnannounced(newest api.Page, position int64, announced int) {
	if !l.config.credentials().HasKey() || l.config.Categories.Restricted.All {
		return
	}
	unannounced := -announced - l.bus.peekAnnounced()
	for _, id := range newest.IDs {
		if id > position {
			unannounced++
		}
	}
	if unannounced > 0 {
		l.reader.publisher.directory.Expire()
	}
}

// findHistoryEnd decides where history ends: at the first start, and again when
// a newest page that was empty then shows a post.
func (l *liveScan) findHistoryEnd(ctx context.Context, newest api.Page) error {
	owner := l.reader.owner
	if first, err := owner.start(ctx, newest); err != nil || first {
		return err
	}
	cursors, err := owner.cursors(ctx)
	history := cursors.OpenHistory
	if err != nil || !history.IsOpen() || newest.Highest == 0 {
		return err
	}
	end, err := l.reader.pager.FindHistoryEnd(ctx, newest, history.SearchedThrough, history.Includes)
	if err != nil || end == 0 {
		return err
	}
	return owner.extendHistory(ctx, end)
}

// askForSecondLook hands on the places where a new post could be although the
// newest page does not show it.
func (l *liveScan) askForSecondLook(newest api.Page, postExpected bool) {
	completeFrom := l.reader.pager.CompleteFrom(newest)
	switch {
	case completeFrom > l.settled.id+1:
		late := tracker.Range{After: max(l.settled.id, completeFrom-maxLateIDs), Through: completeFrom - 1}
		offer(l.secondLooks, secondLookRequest{late: late})
	case completeFrom == 0 && postExpected:
		offer(l.secondLooks, secondLookRequest{ahead: true})
	}
}

// awaitedPosts counts the bus messages for which no post has been found yet.
type awaitedPosts struct {
	count int
	// rechecks counts the scans that were made for them alone.
	rechecks int
}

func (a *awaitedPosts) any() bool { return a.count > 0 }

func (a *awaitedPosts) announce(messages int) {
	if messages > 0 {
		*a = awaitedPosts{count: a.count + messages}
	}
}

// found takes the result of a scan. After the last recheck it gives the rest up.
func (a *awaitedPosts) found(posts int) {
	a.count -= posts
	if a.count <= 0 || a.rechecks == len(recheckWaits) {
		*a = awaitedPosts{}
	}
}

func (a *awaitedPosts) nextScan(interval time.Duration) time.Duration {
	if a.any() {
		return min(interval, recheckWaits[a.rechecks])
	}
	return interval
}

// settledID trails the position by a minute or two. Posts commit out of order,
// so one with a higher id may still appear.
type settledID struct {
	id, next int64
	movedAt  time.Time
}

func (s *settledID) follow(position int64, now time.Time) {
	switch {
	case s.movedAt.IsZero():
		*s = settledID{id: position, next: position, movedAt: now}
	case now.Sub(s.movedAt) >= time.Minute:
		*s = settledID{id: s.next, next: position, movedAt: now}
	}
}

// A secondLookRequest has one of its fields set.
type secondLookRequest struct {
	// late is where a post may have committed below the newest page.
	late tracker.Range
	// ahead asks for a search above the position.
	ahead bool
}

// secondLook does, on the background budget, what only might find a new post.
type secondLook struct {
	reader   *reader
	requests <-chan secondLookRequest
}

func (s secondLook) run(ctx context.Context) error {
	for {
		request, err := receive(ctx, s.requests)
		if err != nil {
			return err
		}
		if request.ahead {
			_, err = s.reader.searchAhead(ctx, shortSearch)
		} else {
			_, err = (&rescan{reader: s.reader}).read(ctx, request.late, 2*paging.WindowCost)
		}
		if err != nil {
			return err
		}
	}
}
