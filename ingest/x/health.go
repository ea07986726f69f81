package x

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
)

var (
	errWrongFields = errors.New("the feed sends frames, but none is an event by the field map: " +
		"run `feedgate capture` to see them, set `fields` or `jq` to match, and then run `feedgate rejected retry`")
	errOnlyErrors = errors.New("the feed answered the dial with an error")
)

// health tells the monitor whether the feed answers, and whether its frames make sense.
type health struct {
	monitor   *ingest.Monitor
	errorLog  rate.Sometimes
	answering bool
	// lastReport is the error that the feed has reported since its last event, if any.
	lastReport string
	// unusable counts the rejected frames since the last event.
	unusable  int
	seenEvent bool
	// warnOfSID is true until an event with no sid was logged, on a feed that needs them.
	warnOfSID bool
}

func newHealth(m *ingest.Monitor, needsSIDs bool) *health {
	return &health{monitor: m, warnOfSID: needsSIDs, errorLog: rate.Sometimes{First: 3, Interval: 10 * time.Second}}
}

// failing is slower to blame a field map that has worked.
func (h *health) failing() bool { return h.unusable >= 10 || h.unusable >= 3 && !h.seenEvent }

// setAnswering takes the machine's view of the open connection.
func (h *health) setAnswering(answering bool) {
	if answering == h.answering {
		return
	}
	h.answering = answering
	if answering {
		h.lastReport = ""
		h.report()
	} else {
		h.monitor.Down(h.withReport(errOnlyErrors))
	}
}

// disconnected reports why a dial failed or a connection ended, and returns what it reported.
func (h *health) disconnected(cause error, keyRefused bool) error {
	cause = h.withReport(cause)
	if keyRefused && !errors.Is(cause, ingest.ErrCredentialRefused) {
		cause = fmt.Errorf("%w; it seems that %w: check token and the plan", cause, ingest.ErrCredentialRefused)
	}
	h.answering = false
	h.lastReport = ""
	h.monitor.Down(cause)
	return cause
}

func (h *health) withReport(err error) error {
	if h.lastReport == "" {
		return err
	}
	return fmt.Errorf("%w; its last error was %.300q", err, h.lastReport)
}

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
		h.lastReport = ""
		if item.SID() == "" && h.warnOfSID {
			h.warnOfSID = false
			h.monitor.Log.Warn("an event has no usable sid to resume from; if none has, check fields.sid with `feedgate doctor`")
		}
	case decode.Control:
		if item.ErrorReport != nil {
			h.lastReport = string(item.ErrorReport)
			h.errorLog.Do(func() { h.monitor.Log.Warn("the feed reports an error", "frame", h.lastReport) })
		}
	case decode.Rejected:
		h.unusable++
	}
	if h.answering && h.failing() != wasFailing {
		h.report()
	}
}
