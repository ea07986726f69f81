package api

import (
	"context"
	"net/http"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/bus"
	"github.com/feedgate/feedgate/internal/redact"
)

// pollTimeout is well past the 25 s for which the forum holds a poll.
const pollTimeout = time.Minute

// Poll implements [bus.Poller].
func (c *Client) Poll(ctx context.Context, p bus.Poll) error {
	r := request{
		path: p.Path, body: p.Body, sending: p.Sending, timeout: pollTimeout, policy: Policy{Urgent: true},
		// Idle polling alone would spend more than a user key's daily quota.
		keyless: c.options.Credentials.UserAPIKey != "",
		read:    func(resp *http.Response, _ uint64) error { return p.Read(resp.Body) },
	}
	req, err := c.newHTTPRequest(ctx, r)
	if err != nil {
		return redact.WithoutURL(err)
	}
	if !p.Chunked {
		req.Header.Set("Dont-Chunk", "true")
	}
	return c.attempt(req, r)
}
