package decode

import (
	"strings"
	"testing"
)

// outcome is "event", "control", "error", or the reason for a rejection.
func outcome(item *Item) string {
	switch {
	case item.Class == Event:
		return "event"
	case item.Class == Rejected:
		return string(item.Rejection.Reason)
	case item.ErrorReport != nil:
		return "error"
	}
	return "control"
}

func TestOnlyControlFramesAreDropped(t *testing.T) {
	decode := testDecoder(Fields{}, 1<<20)
	for want, inputs := range map[string][]string{
		"control": {
			``, "\r\n", `{}`, `{"ok":true}`, `{"ts":1,"message":"all well"}`, `{"error":null}`,
			`{"event_type":"ping","timestamp":1,"region":"eu"}`,
			`{"type":"hello","text":"Welcome","accounts":["` + strings.Repeat("a", 9000) + `"]}`,
			`{"sid":"9"}`, `{"type":"heartbeat","sid":"9"}`, `{"type":"hello","id":"socket-1","sid":"9"}`, `{"op":"ping","id":4}`,
		},
		"error": {
			`{"type":"error","data":{"code":1}}`, `{"type":"error","sid":"9"}`, `{"error":{"text":"bad key"},"a":1,"b":2}`,
			`{"errors":[{"title":"disconnect"}]}`, `{"id":1,"error":"no such method"}`,
		},
		"not_an_event": {
			`{"event_type":"tweet","tweets":[{"id":"1"}]}`,
			`{"post":"1","text":"Fog"}`,
			`{"event":"tweet","data":"{\"id\":\"1\",\"text\":\"Fog\"}"}`,
			`{"event":"tweet","message":"Fog closes the harbour, and the ferries wait until noon"}`,
			`{"post":"1","user":"ann","says":"hello"}`,
			`{"data":{"id":"1","text":"Fog"},"errors":[{"title":"no such user"}]}`,
			`{"tweet":{"full_text":"Fog"},"errors":["no such user"]}`,
			`{"tweets":[],"errors":[],"n":0}`,
			`{"kind":"status","data":{"id":"1","text":"Fog"}}`,
		},
		"missing_id":  {`{"sid":"9","type":"tweet.create"}`},
		"unsafe_type": {`{"id":"1"}`, `{"id":"1","text":"ping"}`},
		"event":       {`{"id":"1","type":"status"}`, `{"id":"1","type":"ping","data":{"id":"2"}}`, `{"id":"1","type":"t","errors":[1]}`},
	} {
		for _, input := range inputs {
			item := decode(input)
			if got := outcome(item); got != want || item.Class == Control && item.SID() != "" {
				t.Errorf("%.80s is %s at %q, want %s", input, got, item.SID(), want)
			}
		}
	}
}
