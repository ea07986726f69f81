package api

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/feedgate/feedgate/internal/retry"
)

const (
	// maxYieldedTurns is how many turns a background request leaves to urgent
	// ones before it takes one. A busy forum would otherwise starve its backfill.
	maxYieldedTurns = 4
	// shortPause is the longest wait after a 429 that is not reported as a failure.
	shortPause = 10 * time.Second
)

// A tokenBucket allows one request per interval, and a burst on top of that.
type tokenBucket struct {
	interval time.Duration
	// burst is how many tokens it holds. Background requests may use
	// backgroundBurst of them.
	burst, backgroundBurst int
	// keyOnly exempts the requests that go without the key.
	keyOnly bool
	// fullAt is when it will have refilled.
	fullAt time.Time
}

// refilledTo is the time from which no more than missing tokens are missing.
func (b *tokenBucket) refilledTo(missing int) time.Time {
	return b.fullAt.Add(-time.Duration(missing) * b.interval)
}

func (b *tokenBucket) counts(withKey bool) bool { return withKey || !b.keyOnly }

// A Budget paces all requests to one forum. Background requests wait for full
// buckets, so the burst is always there for urgent ones. It is safe for concurrent use.
type Budget struct {
	mu             sync.Mutex
	buckets        []tokenBucket
	pausedUntil    time.Time
	lastBackground time.Time
	// defaultPause is for a 429 that names no wait.
	defaultPause retry.Backoff
}

// NewBudget keeps a rate plus its burst inside Discourse's default limits: per
// address 50 requests in 10 s and 200 a minute, 60 a minute for admin keys, and
// for a user key 20 a minute and 2,880 a day. A rate of zero is half of the limit.
func NewBudget(keys Credentials, perMinute float64) *Budget {
	b := &Budget{defaultPause: retry.Backoff{Min: 4 * time.Second, Max: 2 * time.Minute}}
	switch {
	case keys.APIKey != "":
		b.buckets = []tokenBucket{minuteBucket(perMinute, 60, 25)}
	case keys.UserAPIKey != "":
		b.buckets = userKeyBuckets(perMinute)
	default:
		b.buckets = []tokenBucket{minuteBucket(perMinute, 200, 30)}
	}
	return b
}

func userKeyBuckets(perMinute float64) []tokenBucket {
	scale := max(perMinute/20, 1)
	minute := minuteBucket(perMinute, 20, 10)
	day := tokenBucket{
		interval: spacing(2400*scale, 24*time.Hour),
		burst:    int(450 * scale), backgroundBurst: int(150 * scale), keyOnly: true,
	}
	if perMinute > 0 {
		return []tokenBucket{minute, day}
	}
	minute.keyOnly = true // bus polls go without a user key, so they count only for the address
	return []tokenBucket{minute, day, minuteBucket(0, 200, 30)}
}

// minuteBucket fits a rate and a burst into the forum's limit per minute. A rate
// above the limit means that the forum's limits were raised.
func minuteBucket(rate, limit, burst float64) tokenBucket {
	const leastBurst = 2 // a bus poll, and the page that it prompts
	rate = cmp.Or(rate, limit/2)
	burst = max(min(burst, rate), rate/60, leastBurst)
	if rate <= limit {
		rate = min(rate, limit-leastBurst)
		burst = min(burst, limit-rate, 50-rate/6) // the last is the limit for 10 s
	}
	return tokenBucket{interval: spacing(rate, time.Minute), burst: int(burst)}
}

func spacing(requests float64, per time.Duration) time.Duration {
	return max(time.Duration(float64(per)/requests), 1)
}

// Wait blocks until a request may be sent, and counts it.
func (b *Budget) Wait(ctx context.Context, withKey, urgent bool) error {
	since := time.Now()
	for {
		wait := b.take(withKey, urgent, since)
		if wait <= 0 {
			return ctx.Err()
		}
		if err := retry.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// take counts a request that has been waiting since the given time, or says how
// long to wait before asking again.
func (b *Budget) take(withKey, urgent bool, since time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	wait := b.pausedUntil.Sub(now)
	for _, bucket := range b.buckets {
		if !bucket.counts(withKey) {
			continue
		}
		wait = max(wait, bucket.refilledTo(bucket.burst-1).Sub(now))
		if !urgent {
			overdue := later(since, b.lastBackground).Add(maxYieldedTurns * bucket.interval)
			wait = max(wait, min(bucket.refilledTo(bucket.backgroundBurst).Sub(now), overdue.Sub(now)))
		}
	}
	if wait > 0 {
		return wait
	}
	for i := range b.buckets {
		if bucket := &b.buckets[i]; bucket.counts(withKey) {
			bucket.fullAt = later(bucket.fullAt, now).Add(bucket.interval)
		}
	}
	if !urgent {
		b.lastBackground = now
	}
	return 0
}

// HasSpare reports whether two thirds of the urgent requests' burst are there.
func (b *Budget) HasSpare() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, bucket := range b.buckets {
		reserved := bucket.burst - bucket.backgroundBurst
		if bucket.refilledTo(bucket.backgroundBurst + reserved/3).After(time.Now()) {
			return false
		}
	}
	return true
}

// HasLeft reports whether n urgent requests could be sent now. If the burst is
// smaller than n, it reports whether all of it is there.
func (b *Budget) HasLeft(n int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, bucket := range b.buckets {
		if bucket.refilledTo(max(bucket.burst-n, 0)).After(time.Now()) {
			return false
		}
	}
	return true
}

// Interval is the time between requests at the steady rate.
func (b *Budget) Interval(withKey bool) (interval time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, bucket := range b.buckets {
		if bucket.counts(withKey) {
			interval = max(interval, bucket.interval)
		}
	}
	return interval
}

// Refused holds every request back after a 429, and returns for how long. If the
// forum named no wait, the pause doubles with each 429 in a row.
func (b *Budget) Refused(wait time.Duration) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if wait == 0 {
		wait = b.defaultPause.Next()
	}
	wait = max(wait, time.Second)
	b.pausedUntil = later(b.pausedUntil, time.Now().Add(wait))
	return wait
}

// Accepted notes a reply that was no 429.
func (b *Budget) Accepted() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.defaultPause.Reset()
}

// LongPause returns the end of a pause that is long enough to report.
func (b *Budget) LongPause() (until time.Time, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pausedUntil, time.Until(b.pausedUntil) > shortPause
}

// Spending is what a budget leaves in the checkpoint, so that a restart does
// not begin with a second burst.
type Spending struct {
	FullAt      []time.Time `json:"full"`
	PausedUntil time.Time   `json:"paused,omitzero"`
}

// Spending returns what has been spent so far.
func (b *Budget) Spending() Spending {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := Spending{PausedUntil: b.pausedUntil}
	for _, bucket := range b.buckets {
		s.FullAt = append(s.FullAt, bucket.fullAt)
	}
	return s
}

// Resume takes up saved spending, plus one request that a crash may have kept
// from being saved. It caps the saved times, as the key or the rate may be new.
func (b *Budget) Resume(s Spending) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.pausedUntil = later(b.pausedUntil, now.Add(min(s.PausedUntil.Sub(now), time.Minute)))
	for i := range min(len(b.buckets), len(s.FullAt)) {
		bucket := &b.buckets[i]
		owed := max(s.FullAt[i].Add(bucket.interval).Sub(now), 0)
		owed = min(owed, time.Duration(bucket.burst)*bucket.interval)
		bucket.fullAt = later(bucket.fullAt, now.Add(owed))
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
