package api

import (
	"bytes"
	"crypto/tls"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/internal/retry"
)

// Every error of this package ends in a hint on what to do, after its last ": ".

// ErrNotDiscourse is the error for a reply of status 200 that cannot be decoded.
var ErrNotDiscourse = errors.New("the reply is not Discourse's JSON, but perhaps a web page or cut short: " +
	"check the url and its subfolder, and whether the forum needs a key")

// A StatusError is a reply with a status other than 200.
type StatusError struct {
	Status int
	// Type is Discourse's name for the cause, such as "invalid_access". It is
	// empty if a proxy or a firewall gave the reply.
	Type string
	// Wait is the pause that a 429 asked for.
	Wait time.Duration

	hint       string
	keyRefused bool
}

func (e *StatusError) Error() string { return fmt.Sprintf("status %d: %s", e.Status, e.hint) }

// RetryAfter is the pause that a 429 asked for.
func (e *StatusError) RetryAfter() time.Duration { return e.Wait }

// Is makes a refused key an [ingest.ErrCredentialRefused].
func (e *StatusError) Is(target error) bool {
	return e.keyRefused && target == ingest.ErrCredentialRefused
}

// mayPassAtOnce reports whether a failure is worth one retry before anyone is told.
func mayPassAtOnce(err error) bool {
	e, ok := errors.AsType[*StatusError](err)
	if !ok {
		return true
	}
	return e.Status >= http.StatusInternalServerError || e.Status == http.StatusTooManyRequests && e.Wait <= shortPause
}

// refusal turns a reply with a bad status into an error. After a 429 it pauses
// every request to the forum, unless only the message bus is shedding load.
func (c *Client) refusal(r request, resp *http.Response) *StatusError {
	body, _ := c.readBody(resp) // the status says enough without it
	e := &StatusError{Status: resp.StatusCode, Type: parseErrorBody(body).Type}
	// Discourse's limits for an address or a crawler name themselves in a header. The bus's own does not.
	limit := resp.Header.Get("Discourse-Rate-Limit-Error-Code")
	withKey := c.options.Credentials.HasKey() && !r.keyless
	e.keyRefused = e.Status == http.StatusForbidden && e.Type != "" && withKey
	limited := e.Status == http.StatusTooManyRequests
	busOnly := limited && r.isPoll() && limit == ""
	if limited {
		e.Wait = requestedWait(resp.Header, body)
		if !busOnly {
			e.Wait = c.options.Budget.Refused(e.Wait)
		}
		c.options.Meter.RateLimited(e.Wait)
	}
	if limited && !busOnly {
		c.slowedAsCrawler.Store(strings.Contains(limit, "crawler") || bytes.HasPrefix(body, []byte("Too many crawling requests")))
	}
	switch {
	case busOnly:
		e.hint = fmt.Sprintf("the bus is overloaded, and asks for a pause of %v: other requests go on", e.Wait.Round(time.Second))
	case e.Status == http.StatusForbidden && e.Type == "" && !withKey && !r.isPoll():
		e.hint = "the forum or a firewall before it blocks this client, perhaps as a crawler: set a key, " +
			"or ask the forum's staff to check the settings allowed_crawler_user_agents and blocked_crawler_user_agents"
	default:
		e.hint = c.hint(resp, e)
	}
	return e
}

// An errorBody is the JSON with which Discourse refuses a request.
type errorBody struct {
	Type   string `json:"error_type"`
	Extras struct {
		WaitSeconds float64 `json:"wait_seconds"`
	} `json:"extras"`
}

func parseErrorBody(body []byte) (e errorBody) {
	_ = json.Unmarshal(body, &e, rawjson.Lenient) // a refusal may just as well be text or HTML
	return e
}

// requestedWait is the longer of the waits in a 429's header and body, up to a day.
func requestedWait(header http.Header, body []byte) time.Duration {
	const longest = 24 * time.Hour
	seconds := min(parseErrorBody(body).Extras.WaitSeconds, longest.Seconds())
	return max(retry.After(header, longest), time.Duration(max(seconds, 0)*float64(time.Second)))
}

// unreachable adds a hint to the error of a request that got no whole reply.
func (c *Client) unreachable(err error) error {
	hint := "check the url, and that the forum can be reached from here"
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		hint = "check the url, or name the forum's certificate authority with `ca`"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Source != nil {
		// Leave our own port out. It differs each time, so each repeat would be logged as a new problem.
		err = op.Err
	}
	return fmt.Errorf("%s: %s", c.Redact(err.Error()), hint)
}

// hint names the likely cause of a bad status, and what to do.
func (c *Client) hint(resp *http.Response, e *StatusError) string {
	const needsLogin = "the forum requires a login: set api_key and api_username, or user_api_key"
	to, err := resp.Location()
	redirect := e.Status/100 == 3 && err == nil
	switch {
	case redirect && (strings.HasSuffix(to.Path, "/login") || strings.HasSuffix(to.Path, "/session/sso")):
		return needsLogin
	case redirect:
		path, _, _ := strings.Cut(to.EscapedPath(), "/posts")
		return fmt.Sprintf("the forum redirects to %.200q, and redirects are not followed: if that is the forum, make it the url",
			c.Redact(to.Scheme+"://"+to.Host+path))
	case e.Status == http.StatusTooManyRequests:
		return fmt.Sprintf("the forum's rate limit asks for a pause of %v: %s", e.Wait.Round(time.Second), c.PauseHint())
	case e.keyRefused:
		return "the forum refuses the key: check that it is not revoked, that api_username is its user, and that its scope allows reading"
	case e.Status == http.StatusForbidden && e.Type != "":
		return needsLogin
	case e.Status == http.StatusForbidden || e.Status == http.StatusUnauthorized:
		return "the forum or a firewall before it blocks this client: ask the forum's staff for access"
	case e.Status == http.StatusNotFound:
		return "no Discourse forum is at this address: check the url and its subfolder"
	}
	return "the forum is not answering properly: if this lasts, check the url, or tell the forum's staff"
}

// PauseHint says what to do about the last 429 that paused every request.
func (c *Client) PauseHint() string {
	if c.slowedAsCrawler.Load() {
		return "the forum takes feedgate for a crawler, so ask its staff to check the setting slow_down_crawler_user_agents"
	}
	return "if this recurs, lower requests_per_minute"
}
