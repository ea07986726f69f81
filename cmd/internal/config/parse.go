package config

import (
	"encoding"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/common/model"
)

// parse sets v from text. Its errors quote nothing but a number, since a
// variable or a slip of the indentation can put a secret anywhere.
func parse(text string, v reflect.Value, tag valueTag) (err error) {
	if v.Kind() == reflect.String && !readsText(v) {
		v.SetString(text)
		return nil
	}
	text = strings.TrimSpace(text)
	if tag == tagSize {
		return parseSize(text, v)
	}
	switch target := v.Addr().Interface().(type) {
	case *time.Duration:
		*target, err = ParseDuration(text)
		return err
	case *slog.Level:
		if target.UnmarshalText([]byte(text)) != nil {
			return errors.New("is not a level: use debug, info, warn or error")
		}
	case encoding.TextUnmarshaler:
		if err := target.UnmarshalText([]byte(text)); err != nil {
			return errors.New(strings.ReplaceAll(err.Error(), strconv.Quote(text), "the value"))
		}
	case *bool:
		*target = strings.EqualFold(text, "true")
		if !*target && !strings.EqualFold(text, "false") {
			return errors.New("is neither true nor false: write one of those")
		}
	case *int, *int64:
		n, err := strconv.ParseInt(text, 10, v.Type().Bits())
		if err != nil {
			return errors.New("is not a whole number: write digits only, with no unit or separator")
		}
		v.SetInt(n)
	case *float64:
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return errors.New("is not a number: write it as 30 or 0.5, with no unit or separator")
		}
		*target = n
	default:
		return fmt.Errorf("is a %s, which the loader cannot read: please report this bug", v.Type())
	}
	return nil
}

// readsText reports whether v's type parses a single value itself.
func readsText(v reflect.Value) bool {
	_, ok := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr())
	return ok
}

var bareNumber = regexp.MustCompile(`^[0-9]{1,7}(\.[0-9]{1,3})?$`)

// ParseDuration reads Go's durations, and Prometheus's, which have days and weeks.
func ParseDuration(text string) (time.Duration, error) {
	if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	if d, err := model.ParseDuration(text); err == nil {
		return time.Duration(d), nil
	}
	if bareNumber.MatchString(text) {
		return 0, fmt.Errorf("%s has no unit: write %[1]ss, %[1]sm or %[1]sh", text)
	}
	return 0, errors.New("is not a duration: write it as 30s, 10m, 1h30m or 7d")
}

// A comma is refused, since it is a decimal point to some and a separator to others.
var sizePattern = regexp.MustCompile(`^[0-9]+(\.[0-9]+)? ?([kKMGT]i?B)?$`)

func parseSize(text string, v reflect.Value) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64 || !sizePattern.MatchString(text) {
		return errors.New("is not a size: write it in bytes, or as 500MB or 20GiB; 0 is no limit")
	}
	v.SetInt(int64(size))
	return nil
}
