// Package api is a client for the parts of Discourse's HTTP interface that
// feedgate reads. It keeps all requests to one forum inside one [Budget],
// retries them, and refuses replies that look sound but are not.
package api

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/feedgate/feedgate/internal/redact"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	requestTimeout = 30 * time.Second
	// MaxReply is the most that is kept of one reply.
	MaxReply = 16 << 20
	// firstRetryWait is short because most failures, such as a connection that
	// the forum had just closed, pass at once.
	firstRetryWait = 100 * time.Millisecond
)

// Credentials are a forum's keys. With none, the client reads what anyone can.
type Credentials struct {
	APIKey, APIUsername string
	UserAPIKey          string
}

// HasKey reports whether there is a key of either kind.
func (c Credentials) HasKey() bool { return c.APIKey != "" || c.UserAPIKey != "" }

// A Meter counts what a client does.
type Meter interface {
	Request()
	RateLimited(wait time.Duration)
}

// Options describe a client.
type Options struct {
	// URL is the forum's address, with its subfolder if it has one.
	URL         string
	Credentials Credentials
	UserAgent   string
	// Secrets are hidden in error messages.
	Secrets   []string
	Transport http.RoundTripper
	Budget    *Budget
	Meter     Meter
}

// A Client makes requests to one forum. It is safe for concurrent use.
type Client struct {
	options Options
	// baseURL has no trailing slash, and publicURL no password either.
	baseURL         string
	publicURL       *url.URL
	redactor        *strings.Replacer
	fetches         atomic.Uint64
	slowedAsCrawler atomic.Bool
}

// New returns a client. It makes no request.
func New(options Options) (*Client, error) {
	u, err := url.Parse(strings.TrimRight(options.URL, "/?#"))
	if err != nil {
		return nil, redact.WithoutURL(err)
	}
	c := &Client{options: options, baseURL: u.String(), redactor: redact.New(options.Secrets...)}
	u.User = nil
	c.publicURL = u
	return c, nil
}

// URL is the forum's address, without a password or a trailing slash. Do not change it.
func (c *Client) URL() *url.URL { return c.publicURL }

// Redact hides the client's secrets in text that the forum sent.
func (c *Client) Redact(text string) string { return c.redactor.Replace(text) }

// NextFetch returns a [Post.Fetch] above that of every request sent so far.
func (c *Client) NextFetch() uint64 { return c.fetches.Add(1) }

// A Policy says how hard a caller wants its request tried.
type Policy struct {
	// Urgent lets the request use the budget's burst.
	Urgent bool
	// KeepTrying is called after each failure but a first one that may pass at
	// once. The request is retried for as long as it returns true. If it is nil,
	// the request fails there.
	KeepTrying func(error) bool
}

// A request is one call to the forum, which may take several attempts.
type request struct {
	// purpose starts the request's errors, as in "read the newest posts".
	purpose string
	path    string
	// body, if set, is the JSON of a poll of the message bus, which is the only POST.
	body    []byte
	keyless bool
	timeout time.Duration
	policy  Policy
	// sending, if set, is called once the budget has agreed.
	sending func()
	// read takes a reply of status 200, and the attempt's number as in
	// [Post.Fetch]. An error from it fails the attempt.
	read func(resp *http.Response, fetch uint64) error
}

func (r request) isPoll() bool { return r.body != nil }

// roundTripperFunc makes a function an http.RoundTripper.
type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// do sends a request until it succeeds, its policy gives up, or ctx ends.
func (c *Client) do(ctx context.Context, r request) error {
	req, err := c.newHTTPRequest(ctx, r)
	if err != nil {
		return fmt.Errorf("%s: %w", r.purpose, redact.WithoutURL(err))
	}
	failures := 0
	backoff := retry.Backoff{Min: 500 * time.Millisecond, Max: time.Minute}
	retrier := retryablehttp.Client{
		// An attempt turns every bad reply into an error, redirects included. So
		// none is followed, which would send the key's header to any host.
		HTTPClient: &http.Client{Transport: roundTripperFunc(func(req *http.Request) (*http.Response, error) {
			if err := c.attempt(req, r); err != nil {
				return nil, err
			}
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		})},
		RetryMax:     math.MaxInt,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
		CheckRetry: func(ctx context.Context, _ *http.Response, err error) (bool, error) {
			if err == nil || ctx.Err() != nil {
				return false, ctx.Err()
			}
			failures++
			err = fmt.Errorf("%s: %w", r.purpose, redact.WithoutURL(err))
			if failures == 1 && mayPassAtOnce(err) {
				return true, err
			}
			return r.policy.KeepTrying != nil && r.policy.KeepTrying(err), err
		},
		// The wait after a 429 is not here but in the budget, as it holds for every request.
		Backoff: func(_, _ time.Duration, attempt int, _ *http.Response) time.Duration {
			if attempt == 0 {
				return firstRetryWait
			}
			return backoff.Next()
		},
	}
	resp, err := retrier.Do(&retryablehttp.Request{Request: req})
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func (c *Client) newHTTPRequest(ctx context.Context, r request) (*http.Request, error) {
	method, body := http.MethodGet, io.Reader(nil)
	if r.isPoll() {
		method, body = http.MethodPost, bytes.NewReader(r.body)
	}
	req, err := http.NewRequestWithContext(ctx, method, c.baseURL+r.path, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", cmp.Or(c.options.UserAgent, "feedgate"))
	keys := c.options.Credentials
	for name, value := range map[string]string{"Api-Key": keys.APIKey, "Api-Username": keys.APIUsername, "User-Api-Key": keys.UserAPIKey} {
		if value != "" && !r.keyless {
			req.Header.Set(name, value)
		}
	}
	if r.isPoll() {
		req.Header.Set("Content-Type", "application/json")
	}
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	return req, nil
}

// attempt waits for the budget, sends the request once, and reads the reply.
func (c *Client) attempt(req *http.Request, r request) error {
	budget := c.options.Budget
	if err := budget.Wait(req.Context(), !r.keyless, r.policy.Urgent); err != nil {
		return err
	}
	timeout := cmp.Or(r.timeout, requestTimeout)
	ctx, cancel := context.WithTimeoutCause(req.Context(), timeout, fmt.Errorf("no answer within %v", timeout))
	defer cancel()
	req = req.Clone(ctx)
	if req.Method == http.MethodGet {
		addCacheBuster(req.URL)
	}
	if r.sending != nil {
		r.sending()
	}
	c.options.Meter.Request()
	fetch := c.NextFetch()
	resp, err := c.options.Transport.RoundTrip(req)
	if err != nil {
		return c.unreachable(cmp.Or(context.Cause(ctx), err))
	}
	defer resp.Body.Close()

	if resp.StatusCode != http.StatusTooManyRequests {
		budget.Accepted()
	}
	switch {
	case c.options.Credentials.HasKey() && !r.keyless && slices.ContainsFunc(resp.Cookies(), isOverloadCookie):
		return errors.New("the forum is overloaded and answered as if there were no key: waiting for it to recover")
	case resp.Header.Get("X-Discourse-Cached") == "true":
		return errors.New("the forum answered from its cache: if this lasts, a proxy in front of it drops the query string")
	case resp.StatusCode != http.StatusOK:
		return c.refusal(r, resp)
	}
	err = r.read(resp, fetch)
	if err != nil && ctx.Err() != nil {
		return c.unreachable(context.Cause(ctx))
	}
	return err
}

// addCacheBuster makes the URL one that no earlier request had. Discourse caches
// anonymous replies by URL for a minute.
func addCacheBuster(u *url.URL) {
	if u.RawQuery != "" {
		u.RawQuery += "&"
	}
	u.RawQuery += "_=" + rand.Text()[:12]
}

// isOverloadCookie recognises the cookie with which an overloaded Discourse says
// that it ignored the key. Its reply then lacks the restricted posts.
func isOverloadCookie(c *http.Cookie) bool { return c.Name == "dosp" && c.Value == "1" }

// readBody reads up to [MaxReply] bytes of a reply.
func (c *Client) readBody(resp *http.Response) ([]byte, error) {
	body := bytes.NewBuffer(make([]byte, 0, min(max(resp.ContentLength, 0), MaxReply)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(resp.Body, MaxReply)); err != nil {
		return nil, c.unreachable(err)
	}
	return body.Bytes(), nil
}

// Get returns the body of a reply of status 200. Any other status is a [StatusError].
func (c *Client) Get(ctx context.Context, path string, keyless bool, policy Policy) (body []byte, err error) {
	name, _, _ := strings.Cut(path, "?")
	err = c.do(ctx, request{
		purpose: "read " + name, path: path, keyless: keyless, policy: policy,
		read: func(resp *http.Response, _ uint64) (err error) {
			body, err = c.readBody(resp)
			return err
		},
	})
	return body, err
}
