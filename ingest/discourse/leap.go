package discourse

import (
	"cmp"
	"context"
	"fmt"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

// Up to release 3.2 every 49 ids cost a request, posts or not, so a jump in the
// forum's ids has to be leapt over.

const (
	// barren is how many ids without a post may mark either end of a jump.
	barren = 1000
	// maxWalk is the longest run of ids that is read through, at two million requests.
	maxWalk = 100_000_000
	// sweepLeap is the same for a sweep, between two known posts.
	sweepLeap = 10_000

	leapPrefix = "leap:"
)

// farSide returns where posts start again, if the next known one is more than
// leap ids above lo, and otherwise lo.
func (t task) farSide(ctx context.Context, lo, hi, leap int64) (int64, error) {
	t.locked(func() { hi = t.ledger.next(lo, hi) })
	if hi-lo <= leap {
		return lo, nil
	}
	top, err := t.page(ctx, hi+1)
	if err != nil {
		return lo, err
	}
	side := lo
	err = t.walk(ctx, top, lo, func(p page, edge int64) bool {
		if hi = cmp.Or(p.lowest, hi); hi-edge >= barren && !t.ranked.Load() {
			side = max(hi-pageSize, lo)
		}
		return side == lo && !t.ranked.Load()
	})
	return side, err
}

// leapRecord announces the ids that were not read.
func (r *run) leapRecord(w window) ingest.Record {
	return r.monitor.Origin.Gap(fmt.Sprintf("%s%d:%d", leapPrefix, w.lo, w.hi),
		schema.GapData{Reason: schema.GapReplayLimit, After: decimal(w.lo), Before: decimal(w.hi + 1)})
}
