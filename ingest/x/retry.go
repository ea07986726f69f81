package x

import (
	"errors"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/retry"
)

// redial decides how long to wait after a failure.
type redial struct {
	backoff, slowly retry.Backoff
	// refusals counts the dials in a row that were refused for their cursor.
	refusals int
	// blanket is true if a dial with no cursor was refused in the same way.
	blanket bool
}

func newRetry() *redial {
	return &redial{
		backoff: retry.Backoff{Min: 100 * time.Millisecond, Max: 10 * time.Second},
		slowly:  retry.Backoff{Min: 10 * time.Second, Max: time.Minute},
	}
}

// connected follows a socket. One that ended at once is part of the same failure.
func (r *redial) connected(useful bool) {
	if r.refusals, r.blanket = 0, false; useful {
		r.backoff.Reset()
		r.slowly.Reset()
	}
}

func (r *redial) after(err error, cursor string, m *ingest.Monitor) time.Duration {
	if cursor == "" { // so the cursor was not to blame, and is worth keeping
		r.refusals = 0
	}
	wait := r.backoff.Next()
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		return wait
	}
	if refused.unauthorized() {
		wait = r.slowly.Next()
	}
	if cursor != "" && refused.blamesCursor() {
		r.refusals++
	}
	r.blanket = r.blanket || cursor == "" && refused.blamesCursor()
	m.RateLimited(refused.wait)
	return max(wait, refused.wait)
}
