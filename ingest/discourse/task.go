package discourse

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/feedgate/feedgate/internal/retry"
)

// A task is one of a run's readers of the forum.
type task struct {
	*run
	name string
	// urgent lets it use the budget's burst.
	urgent bool
}

// page tries until the forum gives a sound page, so its only error is ctx's.
func (t task) page(ctx context.Context, before int64) (page, error) {
	backoff := retry.Backoff{Min: 500 * time.Millisecond, Max: time.Minute}
	for {
		if until := t.budget.pausedUntil(); !until.IsZero() { // also when the 429 went to another task
			t.health.report(t.name, fmt.Errorf("the forum's rate limit (status 429) holds every request back until %s: "+
				"if this recurs, lower requests_per_minute", until.UTC().Format(time.RFC3339)))
		}
		p, err := t.client.page(ctx, before, t.urgent)
		if ctx.Err() != nil {
			return page{}, ctx.Err()
		}
		t.health.report(t.name, err)
		if err == nil {
			if p.ranked() {
				t.ranked.Store(true)
			}
			return p, nil
		}
		if err := retry.Sleep(ctx, backoff.Next()); err != nil {
			return page{}, err
		}
	}
}

// offer sends v unless a value is waiting already.
func offer[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}

func receive[T any](ctx context.Context, c <-chan T) (v T, err error) {
	select {
	case v = <-c:
	case <-ctx.Done():
	}
	return v, ctx.Err()
}

// ended reports whether err says no more than that ctx is over.
func ended(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)))
}
