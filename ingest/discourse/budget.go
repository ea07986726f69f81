package discourse

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/feedgate/feedgate/internal/retry"
)

// A bucket allows one request every so often, and a burst on top of that.
type bucket struct {
	every time.Duration
	// burst is how many requests it holds; background work may use shared of them.
	burst, shared int
	// keyOnly lets requests without the key pass.
	keyOnly bool
	// full is when it will have refilled.
	full time.Time
}

// usedAtMost is the time from which no more than n requests are missing.
func (b *bucket) usedAtMost(n int) time.Time { return b.full.Add(-time.Duration(n) * b.every) }

// patienceTurns is how many turns background work yields to a forum that never
// stops signalling, before it takes one.
const patienceTurns = 4

// shortPause is the longest wait after a 429 that is not reported as a failure.
const shortPause = 10 * time.Second

// A budget paces all requests to one forum. Background work waits for full
// buckets, so the burst is always there for a live scan.
type budget struct {
	mu         sync.Mutex
	buckets    []bucket
	paused     time.Time // the end of the forum's last 429
	background time.Time // the last background request
}

// newBudget keeps a rate plus its burst inside Discourse's default limits: per
// address 50 in 10 s and 200 a minute, 60 a minute for admin keys, and for a
// user key 20 a minute and 2,880 a day.
func newBudget(c Config) *budget {
	rate := c.RequestsPerMinute
	switch {
	case c.APIKey != "":
		return &budget{buckets: []bucket{perMinute(rate, 60, 25)}}
	case c.UserAPIKey == "":
		return &budget{buckets: []bucket{perMinute(rate, 200, 30)}}
	}
	raised := max(rate/20, 1)
	minute := perMinute(rate, 20, 10)
	day := bucket{every: per(2400*raised, 24*time.Hour), burst: int(450 * raised), shared: int(150 * raised), keyOnly: true}
	if rate > 0 {
		return &budget{buckets: []bucket{minute, day}}
	}
	minute.keyOnly = true // the polls, which go without the key, count only for the address
	return &budget{buckets: []bucket{minute, day, perMinute(0, 200, 30)}}
}

// perMinute allows the rate, or with zero half of the limit. A rate past the
// limit means that the forum's limits were raised.
func perMinute(rate, limit, burst float64) bucket {
	const least = 2 // a poll, and the scan that it prompts
	rate = cmp.Or(rate, limit/2)
	burst = max(min(burst, rate), rate/60, least)
	if rate <= limit {
		rate = min(rate, limit-least)
		burst = min(burst, limit-rate, 50-rate/6)
	}
	return bucket{every: per(rate, time.Minute), burst: int(burst)}
}

func per(n float64, d time.Duration) time.Duration { return max(time.Duration(float64(d)/n), 1) }

// wait blocks until a request may be sent, and counts it.
func (b *budget) wait(ctx context.Context, keyed, urgent bool) error {
	began := time.Now()
	for {
		d := b.take(keyed, urgent, began)
		if d <= 0 {
			return ctx.Err()
		}
		if err := retry.Sleep(ctx, d); err != nil {
			return err
		}
	}
}

// take counts a request, or says how long to wait before asking again.
func (b *budget) take(keyed, urgent bool, began time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	wait := b.paused.Sub(now)
	for _, k := range b.buckets {
		if k.keyOnly && !keyed {
			continue
		}
		wait = max(wait, k.usedAtMost(k.burst-1).Sub(now))
		if !urgent {
			overdue := later(began, b.background).Add(patienceTurns * k.every)
			wait = max(wait, min(k.usedAtMost(k.shared).Sub(now), overdue.Sub(now)))
		}
	}
	if wait > 0 {
		return wait
	}
	for i := range b.buckets {
		if k := &b.buckets[i]; keyed || !k.keyOnly {
			k.full = later(k.full, now).Add(k.every)
		}
	}
	if !urgent {
		b.background = now
	}
	return 0
}

// spare reports whether most of the burst is there.
func (b *budget) spare() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, k := range b.buckets {
		if k.usedAtMost(k.shared + (k.burst-k.shared)/3).After(time.Now()) {
			return false
		}
	}
	return true
}

// turn is the time between requests at the steady rate, for those with or without the key.
func (b *budget) turn(keyed bool) (every time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, k := range b.buckets {
		if keyed || !k.keyOnly {
			every = max(every, k.every)
		}
	}
	return every
}

// pause holds every request back for d.
func (b *budget) pause(d time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.paused = later(b.paused, time.Now().Add(d))
}

// pausedUntil is the end of a pause that is too long to pass in silence, or zero.
func (b *budget) pausedUntil() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Until(b.paused) <= shortPause {
		return time.Time{}
	}
	return b.paused
}

// spending is what a budget leaves in the checkpoint, so that a restart does
// not start with a second burst.
type spending struct {
	Full   []time.Time `json:"full"`
	Paused time.Time   `json:"paused,omitzero"`
}

func (b *budget) spending() spending {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := spending{Paused: b.paused}
	for _, k := range b.buckets {
		s.Full = append(s.Full, k.full)
	}
	return s
}

// resume counts one more request, which a crash may have kept from being saved.
// It trusts the saved times only so far, as the key or the rate may be new.
func (b *budget) resume(s spending) {
	b.pause(min(time.Until(s.Paused), time.Minute))
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range min(len(b.buckets), len(s.Full)) {
		k := &b.buckets[i]
		owed := max(time.Until(s.Full[i].Add(k.every)), 0)
		k.full = later(k.full, time.Now().Add(min(owed, time.Duration(k.burst)*k.every)))
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
