package discourse

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/redact"
	"github.com/feedgate/feedgate/internal/retry"
)

const requestTimeout = 30 * time.Second

// A client makes requests to one forum, and trusts no reply that is cached or
// was served without the key.
type client struct {
	config Config
	// base has no trailing slash. Links are made from public, which has no password either.
	base, public string
	http         *retryablehttp.Client
	transport    *transport
	redactor     *strings.Replacer
}

func newClient(c Config, m *ingest.Monitor) (*client, error) {
	roots, err := ingest.TLSConfig(c.CA)
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(strings.TrimRight(c.URL, "/?#"))
	if err != nil {
		return nil, redact.WithoutURL(err)
	}
	base := u.String()
	u.User = nil
	t := &transport{
		base: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: c.DialContext, TLSClientConfig: roots,
			TLSHandshakeTimeout: requestTimeout, MaxIdleConnsPerHost: 4, IdleConnTimeout: 50 * time.Second,
		},
		budget: newBudget(c), monitor: m, guess: retry.Backoff{Min: 4 * time.Second, Max: 2 * time.Minute},
	}
	return &client{
		config: c, base: base, public: u.String(), transport: t, redactor: redact.New(c.Secrets()...),
		http: &retryablehttp.Client{
			HTTPClient: &http.Client{
				Transport: t,
				// Go would send the key's header along to any host.
				CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			},
			RetryMax: 1, CheckRetry: retryable, ErrorHandler: retryablehttp.PassthroughErrorHandler,
			// The wait after a 429 is the transport's, as it holds for the whole forum.
			Backoff: func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 100 * time.Millisecond },
		},
	}, nil
}

// retryable allows one quiet retry of what is likely to pass. A long pause is
// reported instead.
func retryable(ctx context.Context, resp *http.Response, err error) (bool, error) {
	if ctx.Value(callKey{}).(*call).wait > shortPause {
		return false, nil
	}
	return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
}

// do returns the header of a sound reply of status 200, whose body went to call.
func (c *client) do(ctx context.Context, call *call) (http.Header, error) {
	method, body := http.MethodGet, []byte(nil)
	if call.form != "" {
		method, body = http.MethodPost, []byte(call.form)
	}
	req, err := retryablehttp.NewRequestWithContext(context.WithValue(ctx, callKey{}, call), method, c.base+call.path, nil)
	if err == nil && body != nil {
		err = req.SetBody(body)
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.Header.Set("Dont-Chunk", "true")
	}
	if err != nil {
		return nil, redact.WithoutURL(err)
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", cmp.Or(c.config.UserAgent, "feedgate"))
	for name, value := range map[string]string{
		"Api-Key": c.config.APIKey, "Api-Username": c.config.APIUsername, "User-Api-Key": c.config.UserAPIKey,
	} {
		if value != "" && !call.keyless {
			req.Header.Set(name, value)
		}
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, c.unreachable(redact.WithoutURL(err))
	}
	defer resp.Body.Close()

	underLoad := func(k *http.Cookie) bool { return k.Name == "dosp" && k.Value == "1" }
	switch {
	case c.config.keyed() && !call.keyless && slices.ContainsFunc(resp.Cookies(), underLoad):
		return nil, errors.New("the forum is overloaded and answered as if there were no key: waiting for it to recover")
	case resp.Header.Get("X-Discourse-Cached") == "true":
		return nil, errors.New("the forum answered from its cache: if this lasts, a proxy in front of it drops the query string")
	case resp.StatusCode != http.StatusOK:
		errorType := explain(call.body).ErrorType
		return nil, &statusError{resp.StatusCode, errorType, c.advice(resp, errorType, call.wait)}
	}
	return resp.Header, nil
}

// uncached is a query that no earlier request had, as the forum caches by URL.
func uncached() string { return "_=" + rand.Text()[:12] }

// page fetches the posts before an id, or with zero the newest.
func (c *client) page(ctx context.Context, before int64, urgent bool) (page, error) {
	what, query := "the newest posts", uncached()
	if before > 0 {
		id := decimal(before)
		what, query = "the posts before "+id, "before="+id+"&"+query
	}
	var p page
	call := call{path: "/posts.json?" + query, urgent: urgent, timeout: requestTimeout}
	call.decode = func(reply io.Reader) (err error) {
		p, err = parsePage(reply, before)
		return err
	}
	header, err := c.do(ctx, &call)
	if err == nil && p.misplaced() {
		err = errors.New("the reply has later posts than were asked for: a proxy in front of the forum must pass the query string on")
	}
	if err != nil {
		return p, fmt.Errorf("read %s of %s: %w", what, c.public, err)
	}
	for i := range p.posts {
		p.posts[i].read = call.read
	}
	if p.date, err = http.ParseTime(header.Get("Date")); err != nil {
		p.date = time.Now()
	}
	return p, nil
}

// A fate is what the forum says when asked for one post.
type fate int

const (
	served fate = iota
	// withdrawn is a deleted or hidden post, as staff are shown it.
	withdrawn
	notFound
	// forbidden is also the answer to a bad key, or one of too narrow a scope.
	forbidden
)

func (c *client) lookUp(ctx context.Context, id int64, urgent bool) (fate, error) {
	call := call{path: fmt.Sprintf("/posts/%d.json?%s", id, uncached()), urgent: urgent, timeout: requestTimeout}
	_, err := c.do(ctx, &call)
	if e, ok := errors.AsType[*statusError](err); ok {
		switch {
		case e.status == http.StatusNotFound, e.status == http.StatusGone:
			return notFound, nil
		case e.status == http.StatusForbidden && e.errorType == "invalid_access":
			return forbidden, nil
		}
	}
	if err != nil {
		return served, fmt.Errorf("look up post %d: %w", id, err)
	}
	switch p := parsePost(element{kept: call.body}); {
	case p.id != id:
		return served, fmt.Errorf("look up post %d: the reply is not that post", id)
	case p.withdrawn:
		return withdrawn, nil
	}
	return served, nil
}
