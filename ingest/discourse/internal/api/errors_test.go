package api

import (
	"net/http"
	"testing"
	"time"
)

func TestRequestedWait(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		header, body string
		want         time.Duration
	}{
		{"", `{"extras":{"wait_seconds":0.25}}`, 250 * time.Millisecond},
		{"5", `{"extras":{"wait_seconds":60}}`, time.Minute},
		{"1e300", "slow down", 24 * time.Hour},
		{"NaN", `{"extras":{"wait_seconds":-3}}`, 0},
		{"Mon, 02 Jan 2006 15:04:05 GMT", "<html>", 0},
	} {
		if got := requestedWait(http.Header{"Retry-After": {c.header}}, []byte(c.body)); got != c.want {
			t.Errorf("requestedWait(%q, %s) = %v, want %v", c.header, c.body, got, c.want)
		}
	}
}
