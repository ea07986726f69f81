package retry

import (
	"cmp"
	"net/http"
	"strconv"
	"time"
)

// After returns the wait that a reply's Retry-After header asks for, up to
// most. It is zero if the header is missing or unreadable.
func After(h http.Header, most time.Duration) time.Duration {
	value := h.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, most.Seconds()) * float64(time.Second))
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, _ := http.ParseTime(h.Get("Date")) // the upstream's clock, if it tells
	return min(max(until.Sub(cmp.Or(now, time.Now())), 0), most)
}
