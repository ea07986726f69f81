package transport

import (
	"fmt"
	"net/http"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/retry"
)

const maxRetryAfter = time.Hour

// A Refusal is an HTTP reply that turned a dial away. Its body is left out,
// since providers echo the credential there.
type Refusal struct {
	Status     int
	RetryAfter time.Duration
}

func newRefusal(reply *http.Response) *Refusal {
	return &Refusal{Status: reply.StatusCode, RetryAfter: retry.After(reply.Header, maxRetryAfter)}
}

func (r *Refusal) Error() string { return r.Cause() + ": " + r.Hint() }

// Is matches [ingest.ErrCredentialRefused] for HTTP 401 and 403.
func (r *Refusal) Is(target error) bool {
	return target == ingest.ErrCredentialRefused && r.unauthorized()
}

// Cause says what happened.
func (r *Refusal) Cause() string {
	return fmt.Sprintf("the feed answered the dial with HTTP %d %s", r.Status, http.StatusText(r.Status))
}

// Hint says what to do about it.
func (r *Refusal) Hint() string {
	switch {
	case r.unauthorized():
		return "check token, and token_header or token_query if the provider takes no bearer token"
	case r.Status == http.StatusTooManyRequests:
		return "a key may have one socket, so stop its other users, or wait for a dead socket's slot to expire"
	case r.Status >= 500:
		return "wait for the provider to recover"
	case r.Status >= 300 && r.Status < 400:
		return "redirects are not followed, so set url to the final address"
	}
	return "check url: a WebSocket starts with wss://, and a stream of JSON lines with https://"
}

func (r *Refusal) unauthorized() bool {
	return r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden
}

// Closed is a WebSocket close frame from the provider.
type Closed struct {
	Code   int
	Reason string
}

func (c *Closed) Error() string {
	return fmt.Sprintf("it closed the connection with code %d and the reason %q", c.Code, c.Reason)
}
