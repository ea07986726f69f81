package discourse

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest/status"
)

// backfill is the progress through history. The ids in (Done, To] are its alone.
type backfill struct {
	// Asked is set once the setting From has been acted on.
	Asked bool  `json:"asked"`
	From  int64 `json:"from,string"`
	Done  int64 `json:"done,string"`
	To    int64 `json:"to,string"`
}

func (b backfill) pending(id int64) bool { return id > b.Done && id <= b.To }

func (b backfill) progress() status.Progress {
	return status.Progress{Done: b.Done - b.From, Total: b.To - b.From}
}

// planBackfill acts on a setting that is new: it lowers the floor, or leaves
// out history that the backfill has yet to reach.
func (r *run) planBackfill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	want, b := r.config.Backfill, &r.Backfill
	if !want.On {
		return
	}
	switch {
	case b.Done < b.To && want.After > b.Done:
		b.From = min(want.After, b.To)
		b.Done, r.Floor = b.From, max(r.Floor, b.From)
	case b.Asked && want.After >= b.From:
	case want.After < r.Floor:
		if b.Done >= b.To {
			b.To = 0
		}
		*b = backfill{Asked: true, From: want.After, Done: want.After, To: max(b.To, r.Floor)}
		r.Floor = want.After
	case b.Done >= b.To:
		*b = backfill{Asked: true, From: want.After}
	}
	if b.To > 0 {
		r.monitor.Backfill(b.progress())
		offer(r.history, struct{}{})
	}
}

// backfill publishes history whenever there is some to publish.
func (t task) backfill(ctx context.Context) error {
	if _, err := receive(ctx, t.begun); err != nil {
		return err
	}
	for {
		if _, err := receive(ctx, t.history); err != nil {
			return err
		}
		var b backfill
		t.locked(func() { b = t.Backfill })
		if b.Done >= b.To {
			continue
		}
		t.monitor.Log.Info("backfill is starting", "after", b.Done, "up_to", b.To)
		if err := t.readHistory(ctx, b); err != nil {
			return err
		}
		t.monitor.Log.Info("backfill is done", "up_to", b.To)
	}
}

// readHistory reads one window while it appends the one before.
func (t task) readHistory(ctx context.Context, b backfill) error {
	windows := make(chan window)
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(guarded(groupCtx, func(ctx context.Context) error {
		defer close(windows)
		return t.scan(ctx, b.Done, b.To, maxWalk, func(w window) (bool, error) {
			select {
			case windows <- w:
				return true, nil
			case <-ctx.Done():
				return false, ctx.Err()
			}
		})
	}))
	group.Go(guarded(groupCtx, func(context.Context) error {
		began, first := time.Now(), b.Done
		report := rate.Sometimes{Interval: 30 * time.Second}
		var bodies []byte // used again for each window
		for w := range windows {
			err := t.publish(func(batch *batch) error {
				batch.history, batch.bodies = true, bodies[:0]
				err := batch.advance(w, w.inside())
				bodies = batch.bodies
				return err
			})
			if err != nil {
				return err
			}
			b.Done = w.hi
			t.monitor.Backfill(b.progress())
			report.Do(func() {
				left := time.Since(began).Seconds() * float64(b.To-b.Done) / float64(b.Done-first)
				t.monitor.Log.Info("backfill is under way", "at", b.Done, "up_to", b.To, "left", time.Duration(min(left, 1e9))*time.Second)
			})
		}
		return nil
	}))
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
