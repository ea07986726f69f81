// Package transport gets a feed's frames off the network: it dials, presents the
// credential, keeps the connection alive, and queues what arrives. It does not
// look inside a frame.
package transport

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/feedgate/feedgate/internal/redact"
)

// TokenPlaceholder stands for the token in a subprotocol, or in a frame that is sent.
const TokenPlaceholder = "{token}"

// Options say how to reach a feed.
type Options struct {
	// URL is a WebSocket's, or with http:// or https:// that of a stream of JSON lines.
	URL string
	// Token goes in "Authorization: Bearer", unless TokenHeader or TokenQuery names another place.
	Token, TokenHeader, TokenQuery string
	UserAgent                      string
	// Query has parameters to add to the URL, unless it has them.
	Query map[string]string
	// Subprotocols, OnConnect and Heartbeat are for a WebSocket. In each, "{token}" stands for the token.
	Subprotocols, OnConnect []string
	Heartbeat               string
	HeartbeatInterval       time.Duration
	TLS                     *tls.Config
	// IdleTimeout is how long a connection may bring no data and no pong.
	IdleTimeout  time.Duration
	PingInterval time.Duration
	// Secrets are hidden in errors.
	Secrets     []string
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error)
}

// A Dialer opens connections to one feed. It is safe for concurrent use.
type Dialer struct {
	opts Options
	// url and header have the credential in place.
	url      url.URL
	header   http.Header
	redactor *strings.Replacer
}

// NewDialer dials nothing.
func NewDialer(opts Options) (*Dialer, error) {
	u, err := url.Parse(opts.URL)
	if err != nil {
		return nil, redact.WithoutURL(err)
	}
	d := &Dialer{opts: opts, url: *u, header: http.Header{"User-Agent": {opts.UserAgent}}, redactor: redact.New(opts.Secrets...)}
	if u.User != nil { // gorilla refuses a URL that has a user
		d.url.User = nil
		d.header.Set("Authorization", "Basic "+BasicAuth(u.User))
	}
	missing := url.Values{}
	for name, value := range opts.Query {
		if !u.Query().Has(name) {
			missing.Set(name, value)
		}
	}
	d.url = withQuery(d.url, missing)
	tokenInSubprotocol := strings.Contains(strings.Join(opts.Subprotocols, " "), TokenPlaceholder)
	switch {
	case opts.TokenQuery != "":
		d.url = withQuery(d.url, url.Values{opts.TokenQuery: {opts.Token}})
	case opts.TokenHeader != "":
		d.header.Set(opts.TokenHeader, opts.Token)
	case opts.Token != "" && !tokenInSubprotocol:
		d.header.Set("Authorization", "Bearer "+opts.Token)
	}
	return d, nil
}

// Host is the feed's host and port.
func (d *Dialer) Host() string { return d.url.Host }

// Dial opens a connection, with query added to the URL. ctx covers only the
// handshake. It follows no redirect, and its errors hold no secret.
func (d *Dialer) Dial(ctx context.Context, query url.Values) (*Conn, error) {
	target := withQuery(d.url, query)
	dial := d.dialWebSocket
	if strings.HasPrefix(target.Scheme, "http") {
		dial = d.dialLines
	}
	conn, err := dial(ctx, target.String())
	if _, refused := errors.AsType[*Refusal](err); err != nil && !refused {
		return nil, fmt.Errorf("dial the feed at %s: %w", target.Host, d.hideSecrets(err))
	}
	return conn, err
}

func (d *Dialer) handshakeTimeout() time.Duration { return min(15*time.Second, d.opts.IdleTimeout) }

func (d *Dialer) hideSecrets(err error) error {
	if closed, ok := errors.AsType[*Closed](err); ok {
		return &Closed{Code: closed.Code, Reason: d.redactor.Replace(closed.Reason)}
	}
	return errors.New(d.redactor.Replace(redact.WithoutURL(err).Error()))
}

// withQuery leaves the rest of the query as the user wrote it.
func withQuery(u url.URL, query url.Values) url.URL {
	if u.RawQuery != "" && len(query) > 0 {
		u.RawQuery += "&"
	}
	u.RawQuery += query.Encode()
	return u
}

// BasicAuth returns a URL's user and password as basic authentication encodes them.
func BasicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// clockSkew is the most by which the provider's clock can be ahead of ours. It
// is zero unless the Date header, which has whole seconds, shows a difference.
func clockSkew(h http.Header) time.Duration {
	date, err := http.ParseTime(h.Get("Date"))
	ahead := time.Until(date)
	if err == nil && (ahead > 0 || ahead < -2*time.Second) {
		return ahead + time.Second
	}
	return 0
}
