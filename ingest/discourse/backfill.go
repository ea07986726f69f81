package discourse

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/owner"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/ingest/discourse/internal/reader"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

// The backfill publishes history, oldest first, whenever some is planned.
type backfill struct {
	reader  *reader.Reader
	monitor *ingest.Monitor
}

func (b backfill) run(ctx context.Context) error {
	for {
		cursors, err := b.reader.Owner.Cursors(ctx)
		if err != nil || !cursors.Backfill.Unfinished() {
			return err
		}
		if err := b.read(ctx, cursors.Backfill); err != nil {
			return err
		}
	}
}

// read stops early if it had to wait for categories, so that the window is fetched again.
func (b backfill) read(ctx context.Context, plan tracker.Backfill) error {
	log := b.monitor.Log
	log.Info("backfill is starting", "after", plan.Done, "up_to", plan.To)
	began := time.Now()
	sometimes := rate.Sometimes{Interval: 30 * time.Second}
	report := func(now tracker.Backfill) {
		b.monitor.Backfill(owner.Progress(now))
		sometimes.Do(func() {
			secondsLeft := time.Since(began).Seconds() * float64(now.To-now.Done) / float64(now.Done-plan.Done)
			log.Info("backfill is under way", "at", now.Done, "up_to", now.To, "left", time.Duration(min(secondsLeft, 1e9))*time.Second)
		})
		if !now.Unfinished() {
			log.Info("backfill is done", "up_to", now.To)
		}
	}
	return b.reader.Pager.Scan(ctx, plan.Done, plan.To, func(w paging.Window) (bool, error) {
		if waited, err := b.reader.AwaitFlags(ctx, w.Inside()); err != nil || waited {
			return false, err
		}
		// This returns before the window is stored, so the next is fetched meanwhile.
		_, err := b.reader.Publish(ctx, owner.Batch{Posts: w.Inside(), CheckFlags: true, BackfillThrough: w.Through, Stored: report})
		return true, err
	})
}
