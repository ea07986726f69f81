package x

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/gorilla/websocket"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/redact"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	cursorParam      = "last_id"
	handshakeTimeout = 15 * time.Second
	maxRetryAfter    = time.Hour
)

// An endpoint is the feed's address with its credential in place.
type endpoint struct {
	url    url.URL
	header http.Header
	tls    *tls.Config
}

func newEndpoint(c Config) (e endpoint, err error) {
	u, err := url.Parse(c.URL)
	if err != nil {
		return e, redact.WithoutURL(err)
	}
	e.url, e.header = *u, http.Header{"User-Agent": {c.UserAgent}}
	if u.User != nil { // gorilla refuses it in the URL
		e.url.User = nil
		e.header.Set("Authorization", "Basic "+basicAuth(u.User))
	}
	switch {
	case c.TokenQuery != "":
		e.url = withParam(e.url, c.TokenQuery, c.Token)
	case c.TokenHeader != "":
		e.header.Set(c.TokenHeader, c.Token)
	case c.Token != "":
		e.header.Set("Authorization", "Bearer "+c.Token)
	}
	e.tls, err = ingest.TLSConfig(c.CA)
	return e, err
}

// withParam leaves the rest of the query as the user wrote it.
func withParam(u url.URL, name, value string) url.URL {
	if u.RawQuery != "" {
		u.RawQuery += "&"
	}
	u.RawQuery += url.Values{name: {value}}.Encode()
	return u
}

// dial opens a socket that replays what follows cursor, or with none is live.
// It follows no redirect. Its errors hold no secret.
func (s *Source) dial(ctx context.Context, cursor string) (*socket, error) {
	target := s.endpoint.url
	if cursor != "" {
		target = withParam(target, cursorParam, cursor)
	}
	var wire *meter
	keepOpen := func() bool { return true }
	dialer := websocket.Dialer{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.endpoint.tls,
		HandshakeTimeout: min(handshakeTimeout, s.config.IdleTimeout), ReadBufferSize: readBuffer,
		NetDialContext: func(dialCtx context.Context, network, addr string) (net.Conn, error) {
			conn, err := s.DialContext(dialCtx, network, addr)
			if err != nil {
				return nil, err
			}
			// gorilla does not watch the context while it waits for the reply.
			keepOpen = context.AfterFunc(ctx, func() { conn.Close() })
			wire = &meter{Conn: conn}
			return wire, nil
		},
	}
	s.monitor.Request()
	conn, reply, err := dialer.DialContext(ctx, target.String(), s.endpoint.header) //nolint:bodyclose // gorilla leaves it in memory
	keepOpen()
	if errors.Is(err, websocket.ErrBadHandshake) {
		return nil, &refusal{status: reply.StatusCode, wait: retry.After(reply.Header, maxRetryAfter)}
	}
	if err != nil {
		return nil, fmt.Errorf("dial the feed at %s: %w", target.Host, s.scrubber.error(err))
	}
	return s.openSocket(conn, wire, clockSkew(reply.Header)), nil
}

// A refusal is an HTTP reply to a dial. Its body is left out, since providers
// echo the credential there.
type refusal struct {
	status int
	wait   time.Duration
}

func (r *refusal) Error() string { return r.cause() + ": " + r.mend() }

func (r *refusal) cause() string {
	return fmt.Sprintf("the feed answered the dial with HTTP %d %s", r.status, http.StatusText(r.status))
}

func (r *refusal) mend() string {
	switch {
	case r.unauthorized():
		return "check token, and token_header or token_query if the provider takes no bearer token"
	case r.status == http.StatusTooManyRequests:
		return "a key may have one socket, so stop its other users, or wait for a dead socket's slot to expire"
	case r.status >= 500:
		return "wait for the provider to recover"
	case r.status >= 300 && r.status < 400:
		return "redirects are not followed, so set url to the final address"
	}
	return "check that url is the provider's WebSocket"
}

func (r *refusal) unauthorized() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden
}

// blamesCursor reports whether the dial might work with no last_id.
func (r *refusal) blamesCursor() bool {
	return r.status == http.StatusBadRequest || r.status == http.StatusGone
}

// clockSkew is the most by which the provider's clock can be ahead of ours. It
// is zero unless the Date header, which has whole seconds, shows a difference.
func clockSkew(h http.Header) time.Duration {
	date, err := http.ParseTime(h.Get("Date"))
	if ahead := time.Until(date); err == nil && (ahead > 0 || ahead < -2*time.Second) {
		return ahead + time.Second
	}
	return 0
}
