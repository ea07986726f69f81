package discoursetest

import (
	"bytes"
	"fmt"
	"net/http"
	"time"
)

// A Fault is a way for the forum to misbehave.
type Fault int

// The faults. Unless noted, each hits all requests but polls.
const (
	// ServerError answers 502 with nginx's HTML.
	ServerError Fault = iota
	// Hang never answers.
	Hang
	// Truncate ends a reply of status 200 half way.
	Truncate
	// HTML answers 200 with a web page.
	HTML
	// Blocked answers 403 with a web page, as a firewall does.
	Blocked
	// Oversize answers with 40 MiB.
	Oversize
	// LimitJSON answers 429 with extras.wait_seconds of 2.5, and no header.
	LimitJSON
	// LimitText answers 429 with plain text and a Retry-After of 3.
	LimitText
	// LimitHTML answers 429 with nginx's HTML, and names no wait.
	LimitHTML
	// Downgrade drops the key, answers as to anyone, and sets the cookie dosp=1.
	Downgrade
	// RevokedKey refuses the key.
	RevokedKey
	// LostGroup accepts the key, but keeps the restricted categories from it.
	LostGroup
	// BusDown answers polls with 502.
	BusDown
	// BusAtOnce answers polls without waiting for news.
	BusAtOnce
	// BusSilent answers polls as usual, but loses each message that is sent meanwhile.
	BusSilent
	// BusOverloaded answers polls with the bus's own 429, which asks for 30 to 149 s.
	BusOverloaded
	// BusBuffered holds a poll's chunks back until it ends, as some proxies do.
	BusBuffered
	// CategoriesDown answers requests for categories with 500.
	CategoriesDown
	// CrawlerBlocked answers each GET that has no key with 403.
	CrawlerBlocked
	// CrawlerSlowed allows one request a minute, polls and requests with a key included.
	CrawlerSlowed
	// Cached cannot be injected. It fires when the anonymous cache answers.
	Cached
	// RateLimited cannot be injected. It fires when Options.RateLimits refuses a request.
	RateLimited
	faultCount
)

// Always makes [Forum.Inject] keep a fault on.
const Always = -1

type faults struct{ left, fired [faultCount]int }

// Inject makes a fault hit the next n requests that it can. Zero switches it off.
func (f *Forum) Inject(fault Fault, n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults.left[fault] = n
}

// Fired counts the requests that a fault has hit.
func (f *Forum) Fired(fault Fault) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.faults.fired[fault]
}

func (s *faults) fire(fault Fault) bool {
	if s.left[fault] == 0 {
		return false
	}
	if s.left[fault] > 0 {
		s.left[fault]--
	}
	s.fired[fault]++
	return true
}

// answer returns the reply of a fault that keeps the request from Discourse.
func (s *faults) answer() (reply, bool) {
	switch {
	case s.fire(ServerError):
		return webPage(http.StatusBadGateway), true
	case s.fire(Hang):
		return reply{hang: true}, true
	case s.fire(HTML):
		return webPage(http.StatusOK), true
	case s.fire(Blocked):
		return webPage(http.StatusForbidden), true
	case s.fire(Oversize):
		return reply{status: http.StatusOK, body: bytes.Repeat([]byte(" "), 40<<20)}, true
	case s.fire(LimitJSON):
		return limitJSON(2500 * time.Millisecond), true
	case s.fire(LimitText):
		return addressLimit(3 * time.Second), true
	case s.fire(LimitHTML):
		return webPage(http.StatusTooManyRequests), true
	}
	return reply{}, false
}

func webPage(status int) reply {
	body := fmt.Appendf(nil, "<html><body><h1>%d %s</h1></body></html>", status, http.StatusText(status))
	return reply{status: status, body: body}.with("Content-Type", "text/html")
}
