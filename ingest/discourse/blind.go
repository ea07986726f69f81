package discourse

import (
	"context"
	"slices"
	"time"
)

// Up to release 3.2 the newest page is empty whenever the last 50 ids are all
// invisible. It then says nothing of where the posts end.

// How many empty pages above the position end the search of a live scan, and of a sweep.
const (
	nearAhead = 7
	farAhead  = 40
)

// A doubt lasts from a first start on an empty newest page until the first new
// post. There may be history above the position, which must not pass for news.
type doubt struct {
	// Since is the start, by the forum's clock.
	Since time.Time `json:"since"`
	// Above is the id up to which there is no more history.
	Above int64 `json:"above,string"`
}

func (r *run) doubt() (d doubt) {
	if !r.ranked.Load() { // there an empty page does mean an empty forum
		r.locked(func() { d = r.Doubt })
	}
	return d
}

func (d doubt) covers(p post) bool {
	return !d.Since.IsZero() && p.id > d.Above && p.created.Before(d.Since)
}

// placeHistory decides where history ends, at the first start and when the
// newest page first shows a post after it.
func (t task) placeHistory(ctx context.Context, newest page) error {
	var first bool
	t.locked(func() {
		if first = !t.started(); first {
			t.start(newest.highest)
			if newest.highest == 0 {
				t.Doubt.Since = newest.date.Add(time.Second) // the date is cut to seconds
			}
		}
	})
	if first {
		return t.begin()
	}
	d := t.doubt()
	if d.Since.IsZero() || newest.highest == 0 {
		return nil
	}
	// History is older than the start, and lies below a page's worth of invisible ids.
	above, end := newest.highest, int64(0)
	err := t.walk(ctx, newest, d.Above, func(p page, _ int64) bool {
		for _, post := range slices.Backward(p.posts) {
			if post.id > 0 && above-post.id > pageSize && d.covers(post) {
				end = post.id
				break
			}
			if post.id > 0 {
				above = min(above, post.id)
			}
		}
		return end == 0 && !t.ranked.Load()
	})
	if err != nil || end == 0 || t.ranked.Load() {
		return err
	}
	return t.raiseHistory(end)
}

// raiseHistory makes history end at id, and saves that before any post above it is appended.
func (r *run) raiseHistory(id int64) error {
	r.locked(func() {
		if r.Doubt.Since.IsZero() || id <= r.Position {
			return
		}
		r.Position, r.Doubt.Above = id, max(r.Doubt.Above, id)
		if r.Backfill.To > 0 {
			r.Backfill.To = id
		} else {
			r.Floor, r.Backfill = id, backfill{}
		}
	})
	r.planBackfill()
	return r.save()
}

// lookAhead searches upward from the position, until patience pages in a row are empty.
func (t task) lookAhead(ctx context.Context, patience int) (news int, err error) {
	at, stride := t.position(), int64(pageStep)
	for misses := 0; misses < patience && !t.ranked.Load(); {
		p, err := t.page(ctx, at+stride+1)
		if err != nil {
			return news, err
		}
		history := int64(0)
		for _, post := range p.posts {
			if post.id > at && t.doubt().covers(post) {
				history = post.id
			}
		}
		switch {
		case history > 0:
			if newest, err := t.page(ctx, 0); err != nil || newest.highest > 0 {
				return news, err // the live scan can do better now
			}
			if err := t.raiseHistory(history); err != nil {
				return news, err
			}
			at, stride, misses = history, 2*stride, 0
		case stride > pageStep:
			stride /= 2
		case p.highest > at:
			n, err := t.catchUp(ctx, p, t.position())
			if news += n; err != nil {
				return news, err
			}
			at, misses = p.highest, 0
		default:
			at, misses = at+pageStep, misses+1
			t.locked(func() {
				if !t.Doubt.Since.IsZero() {
					t.Doubt.Above = max(t.Doubt.Above, at)
				}
			})
		}
	}
	return news, nil
}
