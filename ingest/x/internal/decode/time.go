package decode

import (
	"strconv"
	"strings"
	"time"
)

// parseTime reads RFC 3339, or Unix seconds or milliseconds. It returns zero for
// anything else, and for a time that RFC 3339 cannot write.
func parseTime(s string) time.Time {
	const (
		firstMillis = 1e11 // in 1973; as seconds, in the year 5138
		endMillis   = 253402300800000
	)
	if strings.Contains(s, ":") {
		t, err := time.Parse(time.RFC3339, s)
		if year := t.UTC().Year(); err != nil || year < 1 || year > 9999 {
			return time.Time{}
		}
		return t
	}
	if s == "" {
		return time.Time{}
	}
	millis, err := strconv.ParseFloat(s, 64)
	if millis < firstMillis {
		millis = millis*1000 + 0.5
	}
	if err == nil && millis >= 1 && millis < endMillis {
		return time.UnixMilli(int64(millis))
	}
	return time.Time{}
}
