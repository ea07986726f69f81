package discoursetest

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// errorCodeHeader names the limit that a 429 from Discourse's middleware enforces.
const errorCodeHeader = "Discourse-Rate-Limit-Error-Code"

// limits holds Discourse's default rate limits. All clients share one address.
type limits struct{ address10s, addressMinute, admin, userMinute, userDay, crawler window }

// A window is the times of the requests that still count.
type window []time.Time

// wait is how long until fewer than most requests lie within span.
func (w *window) wait(most int, span time.Duration) time.Duration {
	for len(*w) > 0 && time.Since((*w)[0]) >= span {
		*w = (*w)[1:]
	}
	if len(*w) < most {
		return 0
	}
	return span - time.Since((*w)[len(*w)-most])
}

func (w *window) count() { *w = append(*w, time.Now()) }

// byAddress counts refused requests too.
func (l *limits) byAddress() time.Duration {
	wait := max(l.address10s.wait(50, 10*time.Second), l.addressMinute.wait(200, time.Minute))
	l.address10s.count()
	l.addressMinute.count()
	return wait
}

func (l *limits) byKey(a access) (wait time.Duration) {
	switch a {
	case adminKey:
		if wait = l.admin.wait(60, time.Minute); wait == 0 {
			l.admin.count()
		}
	case userKey:
		if wait = max(l.userMinute.wait(20, time.Minute), l.userDay.wait(2880, 24*time.Hour)); wait == 0 {
			l.userMinute.count()
			l.userDay.count()
		}
	}
	return wait
}

// byCrawler is the limit for an agent on the forum's slow-down list.
func (l *limits) byCrawler() time.Duration {
	wait := l.crawler.wait(1, time.Minute)
	if wait == 0 {
		l.crawler.count()
	}
	return wait
}

func limitJSON(wait time.Duration) reply {
	return reply{status: http.StatusTooManyRequests, body: fmt.Appendf(nil,
		`{"errors":["Too many requests."],"error_type":"rate_limit","extras":{"wait_seconds":%g}}`, wait.Seconds())}
}

// limitText is a 429 from outside the application, which names its wait only in a header.
func limitText(wait time.Duration, text string) reply {
	seconds := int(math.Ceil(wait.Seconds()))
	return plainText(http.StatusTooManyRequests, text).with("Retry-After", strconv.Itoa(seconds))
}

func addressLimit(wait time.Duration) reply {
	return limitText(wait, "Too many requests from this address.\n").with(errorCodeHeader, "ip_10_secs_limit")
}

func crawlerLimit(wait time.Duration) reply {
	return limitText(wait, "Too many crawling requests.\n").with(errorCodeHeader, "feedgate_crawler_rate_limit")
}
