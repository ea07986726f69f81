package decode

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// parseTime reads RFC 3339, X's old spelling, or a Unix time. It returns zero
// for anything else, and for a time that RFC 3339 cannot write.
func parseTime(s string) time.Time {
	switch {
	case s == "":
		return time.Time{}
	case !strings.Contains(s, ":"):
		return parseUnixTime(s)
	}
	layout := time.RFC3339
	if strings.Contains(s, " ") {
		layout = time.RubyDate // Mon Jan 04 10:00:00 +0000 2027
	}
	t, err := time.Parse(layout, s)
	if year := t.UTC().Year(); err != nil || year < 1 || year > 9999 {
		return time.Time{}
	}
	return t
}

// parseUnixTime tells the unit by the size. Each bound is in the year 5138 in
// the unit below it, and in 1973 in the unit above.
func parseUnixTime(s string) time.Time {
	n, err := strconv.ParseFloat(s, 64)
	switch {
	case err != nil || n < 1:
		return time.Time{}
	case n < 1e11:
		return time.UnixMilli(int64(math.Round(n * 1000)))
	case n < 1e14:
		return time.UnixMilli(int64(n))
	case n < 1e17:
		return time.UnixMicro(int64(n))
	}
	return time.Time{}
}
