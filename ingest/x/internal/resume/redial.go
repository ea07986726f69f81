package resume

import (
	"net/http"
	"time"

	"github.com/feedgate/feedgate/internal/retry"
)

const (
	// MaxRefusals is how often the cursor is refused before a dial goes without it.
	MaxRefusals = 3
	// steadyTime is how long a connection must last for its end to be a new failure.
	steadyTime = 5 * time.Second
)

// A Failure says why a dial failed or a connection ended. The zero value is a network error.
type Failure struct {
	// Status is the HTTP status that refused the dial.
	Status     int
	RetryAfter time.Duration
}

func (f Failure) refusesKey() bool {
	return f.Status == http.StatusUnauthorized || f.Status == http.StatusForbidden
}

func (f Failure) mayBlameCursor() bool {
	return f.Status == http.StatusBadRequest || f.Status == http.StatusGone
}

// redialPolicy decides how long to wait after a failure, and when to give up the cursor.
type redialPolicy struct {
	backoff, keyBackoff retry.Backoff
	// cursorRefusals counts the dials in a row that were refused with a cursor.
	cursorRefusals int
	// refusedWithoutCursor is true if a dial with no cursor was refused in the same way.
	refusedWithoutCursor bool
}

func newRedialPolicy() redialPolicy {
	return redialPolicy{
		backoff:    retry.Backoff{Min: 100 * time.Millisecond, Max: 10 * time.Second},
		keyBackoff: retry.Backoff{Min: 10 * time.Second, Max: time.Minute},
	}
}

func (p *redialPolicy) cursorGivenUp() bool { return p.cursorRefusals >= MaxRefusals }

// cursorDeservesRetry is asked when a dial with no cursor has worked. If the feed
// was refusing every dial, it may have only just come back.
func (p *redialPolicy) cursorDeservesRetry() bool { return p.cursorGivenUp() && p.refusedWithoutCursor }

// connected follows a connection. One that was of no use continues the backoff.
func (p *redialPolicy) connected(useful bool) {
	p.cursorRefusals = 0
	p.refusedWithoutCursor = false
	if useful {
		p.backoff.Reset()
		p.keyBackoff.Reset()
	}
}

// failed returns the wait before the next dial.
func (p *redialPolicy) failed(f Failure, sentCursor bool) time.Duration {
	switch {
	case !sentCursor: // so the cursor was not to blame, and is worth keeping
		p.cursorRefusals = 0
		p.refusedWithoutCursor = p.refusedWithoutCursor || f.mayBlameCursor()
	case f.mayBlameCursor():
		p.cursorRefusals++
	}
	wait := p.backoff.Next()
	if f.refusesKey() {
		wait = p.keyBackoff.Next()
	}
	return max(wait, f.RetryAfter)
}
