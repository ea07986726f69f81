package discourse

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/internal/retry"
)

// maxReply is how much of a reply is kept.
const maxReply = 16 << 20

// A call is one request, with what the transport needs to know of it.
type call struct {
	path string
	// form makes it a POST.
	form string
	// keyless leaves the key out; urgent lets it use the budget's burst.
	keyless, urgent bool
	timeout         time.Duration
	// decode, if set, reads a reply of status 200, which is then not kept.
	decode func(io.Reader) error

	// body is the last reply's, and wait what that reply asked for.
	body []byte
	wait time.Duration
	// read is the number of the last attempt, among all that were sent.
	read uint64
}

type callKey struct{}

// transport sits below the retries, so that every attempt pays the budget and
// keeps the forum-wide pause. Its timeout starts once the budget has agreed.
type transport struct {
	base    *http.Transport
	budget  *budget
	monitor *ingest.Monitor
	reads   atomic.Uint64

	mu    sync.Mutex
	guess retry.Backoff // for a 429 that names no wait
}

// RoundTrip leaves the reply's body in the request's call.
func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	c := req.Context().Value(callKey{}).(*call)
	if err := t.budget.wait(req.Context(), !c.keyless, c.urgent); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(req.Context(), c.timeout, fmt.Errorf("no answer within %v", c.timeout))
	defer cancel()
	t.monitor.Request()
	c.read = t.reads.Add(1)
	resp, err := t.base.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK && c.decode != nil {
		err = c.decode(resp.Body)
	}
	if err == nil { // reading to the end also frees the connection for the next request
		c.body, err = io.ReadAll(io.LimitReader(resp.Body, maxReply))
	}
	if t.obey(resp, c); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	resp.Body = http.NoBody
	return resp, nil
}

// obey starts the pause that a 429 asks for.
func (t *transport) obey(resp *http.Response, c *call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if resp.StatusCode != http.StatusTooManyRequests {
		t.guess.Reset()
		return
	}
	if c.wait = askedWait(resp.Header, c.body); c.wait == 0 {
		c.wait = t.guess.Next()
	}
	c.wait = max(c.wait, time.Second)
	t.budget.pause(c.wait)
	t.monitor.RateLimited(c.wait)
}

// askedWait is the longer of the waits in a 429's header and body, up to a day.
func askedWait(header http.Header, body []byte) time.Duration {
	const most = 24 * time.Hour
	seconds := min(explain(body).Extras.WaitSeconds, most.Seconds())
	return max(retry.After(header, most), time.Duration(max(seconds, 0)*float64(time.Second)))
}

// An explanation is the JSON in which Discourse refuses a request.
type explanation struct {
	ErrorType string `json:"error_type"`
	Extras    struct {
		WaitSeconds float64 `json:"wait_seconds"`
	} `json:"extras"`
}

func explain(body []byte) (e explanation) {
	_ = json.Unmarshal(body, &e, rawjson.Lenient) // a refusal may just as well be text or HTML
	return e
}
