package discoursetest

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// limits holds Discourse's default rate limits. All clients share one address.
type limits struct{ address10s, addressMinute, admin, userMinute, userDay window }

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

func limitJSON(wait time.Duration) reply {
	return reply{status: http.StatusTooManyRequests, body: fmt.Appendf(nil,
		`{"errors":["Too many requests."],"error_type":"rate_limit","extras":{"wait_seconds":%g}}`, wait.Seconds())}
}

func limitText(wait time.Duration) reply {
	return reply{status: http.StatusTooManyRequests, body: []byte("Too many requests from this address.\n")}.
		with("Content-Type", "text/plain").with("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
}
