package decode

import (
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/feedgate/feedgate/internal/rawjson"
)

const maxControl = 4 << 10

var (
	controlWord = regexp.MustCompile(`(?i)^"(\w+[.:])?(hello|welcome|connected|ready|subscribed|ack|heartbeat|hb|keep.?alive|ping|pong|tick|status|info|notice)"$`)
	errorWord   = regexp.MustCompile(`(?i)^"(\w+[.:])?error"$`)
)

// control classifies an object that has no id and no sid. Under a wrong field
// map every event looks like that, so the object counts as a control frame only
// if it says so, reports an error, or is too small to be an event.
func (d *Decoder) control(data []byte) Item {
	var members map[string]jsontext.Value
	if len(data) > maxControl || json.Unmarshal(data, &members, rawjson.Lenient) != nil {
		return Item{Class: Unknown}
	}
	small := len(members) < 3
	words := []jsontext.Value{d.picker.values[fieldType], d.picker.values[fieldOp]}
	for _, v := range members {
		small = small && isScalar(v)
		words = append(words, v)
	}
	saysControl := false
	reportsError := present(members["error"])
	for _, v := range words {
		saysControl = saysControl || controlWord.Match(v)
		reportsError = reportsError || errorWord.Match(v)
	}
	switch {
	case reportsError:
		return Item{Class: Control, ErrorReport: d.opts.Scrubber.nonEvent(data)}
	case small || saysControl:
		return Item{Class: Control}
	}
	return Item{Class: Unknown}
}

func isScalar(v jsontext.Value) bool { return v.Kind() != '{' && v.Kind() != '[' }
