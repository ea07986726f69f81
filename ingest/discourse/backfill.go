package discourse

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/ingest/status"
)

// The backfill publishes history, oldest first, whenever some is planned.
type backfill struct {
	reader  *reader
	monitor *ingest.Monitor
}

func (b backfill) run(ctx context.Context) error {
	owner := b.reader.owner
	for {
		if _, err := receive(ctx, owner.backfillPlanned); err != nil {
			return err
		}
		cursors, err := owner.cursors(ctx)
		if err != nil {
			return err
		}
		if !cursors.Backfill.Unfinished() {
			continue
		}
		if err := b.read(ctx, cursors.Backfill); err != nil {
			return err
		}
	}
}

func (b backfill) read(ctx context.Context, plan tracker.Backfill) error {
	log := b.monitor.Log
	log.Info("backfill is starting", "after", plan.Done, "up_to", plan.To)
	began := time.Now()
	sometimes := rate.Sometimes{Interval: 30 * time.Second}
	report := func(now tracker.Backfill) {
		b.monitor.Backfill(progress(now))
		sometimes.Do(func() {
			secondsLeft := time.Since(began).Seconds() * float64(now.To-now.Done) / float64(now.Done-plan.Done)
			log.Info("backfill is under way", "at", now.Done, "up_to", now.To, "left", time.Duration(min(secondsLeft, 1e9))*time.Second)
		})
		if !now.Unfinished() {
			log.Info("backfill is done", "up_to", now.To)
		}
	}
	return b.reader.pager.Scan(ctx, plan.Done, plan.To, func(w paging.Window) (bool, error) {
		// This returns before the window is stored, so the next is fetched meanwhile.
		_, err := b.reader.publisher.publish(ctx, batch{posts: w.Inside(), checkFlags: true, backfillThrough: w.Through, stored: report})
		return true, err
	})
}

func progress(b tracker.Backfill) status.Progress {
	return status.Progress{Done: b.Done - b.From, Total: b.To - b.From}
}
