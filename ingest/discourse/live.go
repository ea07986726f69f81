package discourse

import (
	"cmp"
	"context"
	"time"
)

const (
	defaultPollInterval = 10 * time.Minute
	// busDownInterval is the longest poll interval while the bus is down.
	busDownInterval = time.Minute
	// maxLookBack is how far below the position a post may commit and still be
	// found before the next sweep.
	maxLookBack = 500
)

// rechecks are the waits between scans while a bus message has no post to show
// for it, as the message can be ahead of the database.
var rechecks = [...]time.Duration{300 * time.Millisecond, 500 * time.Millisecond, 3 * time.Second, 20 * time.Second}

func (s *Source) pollInterval(busDown bool) time.Duration {
	interval := cmp.Or(s.config.PollInterval, defaultPollInterval)
	if busDown {
		return min(interval, busDownInterval)
	}
	return interval
}

// follow scans for new posts whenever the bus or the timer says so.
func (t task) follow(ctx context.Context) error {
	timer := time.NewTimer(time.Second) // the bus normally answers first: subscribe, then scan
	defer timer.Stop()
	var (
		bus           signal
		owed, recheck int // messages without a post so far, and scans made for them
		scanned       time.Time
		settled       lookBack
	)
	for {
		woken := scanned.IsZero()
		select {
		case bus = <-t.signals:
			if woken = true; bus.messages > 0 {
				owed, recheck = owed+bus.messages, 0
			}
		case <-timer.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		interval := t.pollInterval(bus.down)
		if !woken && owed > 0 {
			if time.Since(scanned) < interval && !t.budget.spare() {
				timer.Reset(time.Second)
				continue
			}
			recheck++
		}

		news, edge, err := t.scanNewest(ctx, woken, &settled)
		if err != nil {
			return err
		}
		if woken || owed > 0 {
			offer(t.unsaved, struct{}{}) // a restart must know what was spent
		}
		scanned = time.Now()
		if !woken && (edge > settled.id+1 || edge == 0 && (bus.down || owed > 0)) {
			offer(t.doubts, secondLook{settled.id, edge})
		}
		if owed -= news; owed <= 0 || recheck == len(rechecks) {
			owed, recheck = 0, 0
		} else {
			interval = min(interval, rechecks[recheck])
		}
		timer.Reset(interval)
	}
}

// lookBack trails the position by a minute or two. Ids commit out of order, so
// one above it may still appear.
type lookBack struct {
	id, next int64
	moved    time.Time
}

func (l *lookBack) follow(position int64) {
	if l.moved.IsZero() {
		l.next = position
	}
	if time.Since(l.moved) >= time.Minute {
		l.id, l.next, l.moved = l.next, position, time.Now()
	}
}

// scanNewest publishes what is above the position, and any news on the newest
// page. It returns that page's edge, which is zero if the page is empty.
func (t task) scanNewest(ctx context.Context, woken bool, settled *lookBack) (news int, edge int64, err error) {
	newest, err := t.page(ctx, 0)
	if err != nil {
		return 0, 0, err
	}
	if err := t.placeHistory(ctx, newest); err != nil {
		return 0, 0, err
	}
	if err := t.recogniseNewest(newest); err != nil {
		return 0, 0, err
	}
	position := t.position()
	settled.follow(position)
	t.blind.Store(newest.highest == 0)
	if news, err = t.catchUp(ctx, newest, position); err == nil && newest.highest == 0 && woken {
		news, err = t.lookAhead(ctx, nearAhead)
	}
	return news, newest.edge(false, t.byID.Load()), err
}

// catchUp publishes the posts above lo, up to the highest on top, oldest first.
func (t task) catchUp(ctx context.Context, top page, lo int64) (news int, err error) {
	advance := func(w window) (bool, error) {
		return true, t.publish(func(b *batch) error {
			defer func() { news += b.news }()
			return b.advance(w, w.posts)
		})
	}
	w, ok, err := t.read(ctx, top, lo, top.highest)
	switch {
	case err != nil:
	case ok:
		_, err = advance(w)
	default:
		// The overlap shows another forum before any of its posts is published.
		err = t.scan(ctx, max(lo-pageStep, 0), top.highest, maxWalk, advance)
	}
	return news, err
}

// A secondLook asks for the ids in (lo, edge), which the newest page did not
// reach, or with a zero edge for those above the position.
type secondLook struct{ lo, edge int64 }

// lookAgain does in the background what only might find a live post.
func (t task) lookAgain(ctx context.Context) error {
	for {
		look, err := receive(ctx, t.doubts)
		if err != nil {
			return err
		}
		if look.edge == 0 {
			_, err = t.lookAhead(ctx, nearAhead)
		} else {
			_, err = t.rescan(ctx, max(look.lo, look.edge-maxLookBack), look.edge-1, 2*windowCost)
		}
		if err != nil {
			return err
		}
	}
}
