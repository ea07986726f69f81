package discourse

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/feedgate/feedgate/internal/retry"
)

const (
	defaultSweepInterval = time.Hour
	// A sweep's slice of older posts takes a twentieth of the budget, up to maxSlice pages.
	maxSlice = 200
	// The slice may also look up so many missing posts for each of its pages, and
	// so fill the interval, but not keep the next sweep from the recent posts.
	lookUpsPerPage = 20
)

// sweepOften keeps the sweep's interval across restarts.
func (t task) sweepOften(ctx context.Context) error {
	if _, err := receive(ctx, t.begun); err != nil {
		return err
	}
	interval := cmp.Or(t.config.SweepInterval, defaultSweepInterval)
	pages := int(min(interval/t.budget.turn(true)/20, maxSlice))
	for {
		var last time.Time
		t.locked(func() { last = t.SweptAt })
		// Sources that started together must not all hold their windows at once.
		wait := interval - rand.N(interval/10)
		if err := retry.Sleep(ctx, min(wait-time.Since(last), wait)); err != nil {
			return err
		}
		if err := t.sweep(ctx, max(pages, windowCost)); err != nil {
			return err
		}
	}
}

// sweep rescans the recent posts, and about so many pages of the older ones.
func (t task) sweep(ctx context.Context, pages int) error {
	began := time.Now()
	var bottom, slice, recent, top int64
	t.locked(func() {
		bottom, top = t.ledger.next(0, t.Floor+1)-1, t.Position
		if recent = top; len(t.recent.prints) > 0 {
			recent = min(max(t.recent.prints[0].id-1, bottom), top)
		}
		if slice = t.Slice; slice < bottom || slice >= recent {
			slice = bottom
		}
	})
	if _, err := t.rescan(ctx, recent, top, math.MaxInt/lookUpsPerPage); err != nil {
		return err
	}
	t.locked(func() {
		t.SweptAt = began
		t.recent.trim(began)
	})
	slice, err := t.rescan(ctx, slice, recent, pages)
	if err != nil {
		return err
	}
	if slice >= recent {
		slice = 0
	}
	t.locked(func() {
		if t.Slice != slice {
			t.Slice = slice
			offer(t.unsaved, struct{}{})
		}
	})
	if t.blind.Load() {
		_, err = t.lookAhead(ctx, farAhead)
	}
	return err
}

// rescan publishes what has changed in (lo, hi], leaving out what the backfill
// has yet to read. It returns how far it came within about so many pages.
func (t task) rescan(ctx context.Context, lo, hi int64, pages int) (reached int64, err error) {
	var b backfill
	t.locked(func() { b = t.Backfill })
	ranges := [][2]int64{{lo, hi}}
	if b.Done < b.To {
		ranges = [][2]int64{{lo, min(hi, b.Done)}, {max(lo, b.To), hi}}
	}
	reached = lo
	for _, ids := range ranges {
		err := t.scan(ctx, ids[0], ids[1], sweepLeap, func(w window) (bool, error) {
			most := pages * lookUpsPerPage
			missing, err := t.review(ctx, w, most)
			if reached, pages = w.hi, pages-w.pages-len(missing)/lookUpsPerPage; len(missing) == most {
				reached = missing[most-1]
			}
			return pages > 0, err
		})
		if err != nil || pages <= 0 {
			return reached, err
		}
	}
	return hi, nil
}

// review compares a window with the ledger both ways. It returns the published
// posts that the window lacks, and stops at the most that it may look up.
func (t task) review(ctx context.Context, w window, most int) (missing []int64, err error) {
	if w.leapt {
		return nil, nil
	}
	posts := w.inside()
	err = t.publish(func(b *batch) error {
		for id := range b.ledger.present(w.lo, w.hi) {
			if _, ok := slices.BinarySearchFunc(posts, id, func(p post, id int64) int { return cmp.Compare(p.id, id) }); !ok {
				if missing = append(missing, id); len(missing) == most {
					break
				}
			}
		}
		return b.compare(posts)
	})
	if err != nil || len(missing) == 0 {
		return nil, err
	}
	return missing, t.settle(ctx, missing, posts)
}
