package x

import (
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
)

var errWrongFields = errors.New("the feed sends frames, but none is an event by the field map: " +
	"run `feedgate capture` to see them, and set `fields` to match")

// health tells the monitor whether a connected feed's frames make sense.
type health struct {
	monitor  *ingest.Monitor
	errorLog rate.Sometimes
	// unusable counts the frames since the last event that were neither events nor control frames.
	unusable    int
	seenEvent   bool
	warnedOfSID bool
}

func newHealth(m *ingest.Monitor) *health {
	return &health{monitor: m, errorLog: rate.Sometimes{First: 3, Interval: 10 * time.Second}}
}

// failing is slower to blame a field map that has worked.
func (h *health) failing() bool { return h.unusable >= 10 || h.unusable >= 3 && !h.seenEvent }

func (h *health) report() {
	if h.failing() {
		h.monitor.Down(errWrongFields)
	} else {
		h.monitor.Up()
	}
}

// see takes each item that is not a repeat.
func (h *health) see(item *decode.Item) {
	wasFailing := h.failing()
	switch item.Class {
	case decode.Event:
		h.unusable = 0
		h.seenEvent = true
		if item.SID() == "" && !h.warnedOfSID {
			h.warnedOfSID = true
			h.monitor.Log.Warn("an event has no usable sid to resume from; if none has, check fields.sid with `feedgate doctor`")
		}
	case decode.Control:
		if item.ErrorReport != nil {
			h.errorLog.Do(func() { h.monitor.Log.Warn("the feed reports an error", "frame", string(item.ErrorReport)) })
		}
	default:
		h.unusable++
	}
	if h.failing() != wasFailing {
		h.report()
	}
}
