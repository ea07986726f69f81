// Package retry says how long to wait before trying again.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff yields waits that double from Min to Max, each shortened at random
// by up to half so that replicas and sources do not retry in step.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Next returns the wait after one more failure.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.Min), b.Max)
	return b.last - rand.N(b.last/2+1)
}

// Reset starts again from Min.
func (b *Backoff) Reset() { b.last = 0 }

// Sleep waits for d, or returns the reason why ctx ended first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
