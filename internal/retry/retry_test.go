package retry_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/feedgate/feedgate/internal/retry"
)

func TestBackoffDoublesWithinItsBounds(t *testing.T) {
	b := retry.Backoff{Min: time.Second, Max: 5 * time.Second}
	for range 2 {
		for _, ceiling := range []time.Duration{1, 2, 4, 5, 5} {
			if got := b.Next(); got > ceiling*time.Second || got < ceiling*time.Second/2 {
				t.Errorf("waited %s, want up to %d s and at least half", got, ceiling)
			}
		}
		b.Reset()
	}
}

func TestRetryAfter(t *testing.T) {
	const date = "Sat, 02 Jan 2027 10:00:00 GMT"
	for value, want := range map[string]time.Duration{
		"7": 7 * time.Second, "0.5": time.Second / 2, "1e99": time.Hour, "Sat, 02 Jan 2027 10:00:30 GMT": 30 * time.Second,
		"": 0, "-1": 0, "NaN": 0, "soon": 0, "Fri, 01 Jan 2027 10:00:00 GMT": 0,
	} {
		if got := retry.After(http.Header{"Retry-After": {value}, "Date": {date}}, time.Hour); got != want {
			t.Errorf("%q gave %v, want %v", value, got, want)
		}
	}
}
