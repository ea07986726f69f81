package x

import (
	"errors"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/rawjson"
)

const maxControl = 4 << 10

var (
	controlWord = regexp.MustCompile(`(?i)^"(\w+[.:])?(hello|welcome|connected|ready|subscribed|ack|heartbeat|hb|keep.?alive|ping|pong|tick|status|info|notice)"$`)
	errorWord   = regexp.MustCompile(`(?i)^"(\w+[.:])?error"$`)
)

// control classes an object that has no id and no sid. Under a wrong field map
// every event is one, so it counts as a control frame only if it says so, or
// is too small to be an event.
func (n *normaliser) control(data []byte) {
	r := &n.result
	r.class = classUnknown
	var members map[string]jsontext.Value
	if len(data) > maxControl || json.Unmarshal(data, &members, rawjson.Lenient) != nil {
		return
	}
	small, says, complains := len(members) < 3, false, present(members["error"])
	words := []jsontext.Value{n.picker.values[fieldType], n.picker.values[fieldOp]}
	for _, v := range members {
		small = small && v.Kind() != '{' && v.Kind() != '['
		words = append(words, v)
	}
	for _, v := range words {
		says, complains = says || controlWord.Match(v), complains || errorWord.Match(v)
	}
	if complains {
		r.complaint = n.scrubber.short(data)
	}
	if small || says || complains {
		r.class = classControl
	}
}

var errMisfit = errors.New("the feed sends frames, but none is an event by the field map: " +
	"run `feedgate capture` to see them, and set `fields` to match")

// health tells the monitor whether the feed makes sense.
type health struct {
	monitor    *ingest.Monitor
	complaints rate.Sometimes
	// misfits counts the unusable frames since the last event.
	misfits     int
	seenEvent   bool
	warnedOfSID bool
}

// failing is slower to blame a field map that has worked.
func (h *health) failing() bool { return h.misfits >= 10 || h.misfits >= 3 && !h.seenEvent }

func (h *health) report() {
	if h.failing() {
		h.monitor.Down(errMisfit)
	} else {
		h.monitor.Up()
	}
}

// see takes each frame that is not a repeat.
func (h *health) see(r *result) {
	was := h.failing()
	switch r.class {
	case classEvent:
		h.misfits, h.seenEvent = 0, true
		if r.sid() == "" && !h.warnedOfSID {
			h.warnedOfSID = true
			h.monitor.Log.Warn("an event has no usable sid to resume from; if none has, check fields.sid with `feedgate doctor`")
		}
	case classRejected:
		h.misfits++
	case classUnknown:
		h.misfits++
		h.monitor.ControlFrame()
	case classControl:
		h.monitor.ControlFrame()
		if r.complaint != nil {
			h.complaints.Do(func() { h.monitor.Log.Warn("the feed reports an error", "frame", string(r.complaint)) })
		}
	}
	if h.failing() != was {
		h.report()
	}
}
