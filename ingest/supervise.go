package ingest

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/retry"
)

// A Store is where one source's records and checkpoints go.
type Store interface {
	// Session waits until this process owns the source, and calls run with a
	// new Log. The context given to run also ends when the Log has failed, and
	// Session then returns that failure. The source stays owned afterwards.
	Session(ctx context.Context, run func(context.Context, Log) error) error
	// KeepOwning returns when ctx ends. Until then it takes the source again after
	// each outage, so that tools can read its status.
	KeepOwning(ctx context.Context)
	// Release gives the source up.
	Release()
}

// Supervise runs source until ctx ends, starting it again from a recovery
// after each failure. A [StopError] stops it for good; it then stays owned, so
// that its status shows the reason. The caller releases store, or keeps it to
// run the source again with new settings.
func Supervise(ctx context.Context, source Source, store Store, m *Monitor) {
	backoff := retry.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second}
	for {
		start := time.Now()
		err := store.Session(ctx, func(ctx context.Context, log Log) error {
			return Contain(func() error { return source.Run(ctx, log) })
		})
		if _, stop := errors.AsType[StopError](err); stop {
			m.apply(status.StopRequired, err)
			m.Log.Error("source stopped", "error", err)
			store.KeepOwning(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			m.Down(err)
		}
		if time.Since(start) > backoff.Max {
			backoff.Reset()
		}
		if retry.Sleep(ctx, backoff.Next()) != nil {
			return
		}
	}
}

// Contain makes a panic in work an error, as one source's bug must leave the
// others running. A source wraps each goroutine that reads upstream data in it.
func Contain(work func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("a bug in feedgate, please report it: %v\n%s", p, debug.Stack())
		}
	}()
	return work()
}
