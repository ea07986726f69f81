package decode

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func programDecoder(t testing.TB, text string, fields Fields) func(string) []Item {
	program, err := Compile(text)
	if err != nil {
		t.Fatal(err)
	}
	d := New(Options{Source: origin.String(), Program: program, Fields: fields, MaxRecord: 1 << 20, Scrubber: NewScrubber("k3y")})
	return func(input string) []Item { return d.Decode(Frame{Data: []byte(input), Received: time.Now()}) }
}

// describe gives an event's id and original, and a rejection's reason and input.
func describe(items []Item) string {
	var parts []string
	for _, item := range items {
		switch item.Class {
		case Event:
			parts = append(parts, item.Event.ID+" "+string(item.Event.Data.Original))
		case Rejected:
			parts = append(parts, outcome(&item)+" "+string(item.Rejection.Bytes))
		default:
			parts = append(parts, outcome(&item))
		}
	}
	return strings.Join(parts, "; ")
}

func TestProgram(t *testing.T) {
	const each = `.[] | {id: ., type: "t"}`
	for _, c := range []struct{ name, program, input, want string }{
		{"a batch", each, `[1, 18934567890123456789]`, `1:create [1, 18934567890123456789]; 18934567890123456789:create [1, 18934567890123456789]`},
		{"its own original", `.[] | {id, type: "t", original: .}`, `[{"id":1},{"id":2.50}]`, `1:create {"id":1}; 2.50:create {"id":2.50}`},
		{"several values", each, "[1]\n7 [2]", `1:create [1]; jq_error 7; 2:create [2]`},
		{"a broken value", each, `[1] [2`, `1:create [1]; invalid_json [2`},
		{"a cut object", each, `{"a":`, `invalid_json {"a":`},
		{"no output", each, `[]`, `control`},
		{"a blank", each, "\r\n", `control`},
		{"an error report", `.data // empty`, `{"errors":[{"title":"bye"}]}`, `error`},
		{"an error after an output", `{id: 1, type: "t"}, error("no")`, `{}`, `jq_error {}`},
		{"outputs that are no events", each, `[true,1,false]`, `missing_id [true,1,false]; 1:create [true,1,false]`},
		{"an output that is no object", `null`, `{}`, `missing_id {}`},
		{"a wrong path", `{id: .key, type: "t"}`, `{"post":1}`, `not_an_event {"post":1}`},
		{"an unknown frame passed on", `.`, `{"posts":[1]}`, `not_an_event {"posts":[1]}`},
		{"two updates at one sid", `.[] | {id: 1, sid: 5, op: "update", type: "t"}`, `[0,0]`, `1:update:5 [0,0]; 1:update:5#2 [0,0]`},
		{"no end", `repeat({id: 1, type: "t"})`, `{}`, `jq_error {}`},
		{"not UTF-8", each, "[\"\xff\"]", "invalid_utf8 [\"\xff\"]"},
	} {
		if got := describe(programDecoder(t, c.program, Fields{})(c.input)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestFieldsApplyToOutputs(t *testing.T) {
	items := programDecoder(t, `.payload | fromjson`, Fields{ID: "key", Text: "says"})(`{"payload":"{\"key\":1,\"type\":\"t\",\"says\":\"Fog\"}"}`)
	if e := items[0].Event; e.ID != "1:create" || e.Data.Text != "Fog" {
		t.Errorf("got %s", describe(items))
	}
}

func TestProgramErrorIsShortAndHidesTheToken(t *testing.T) {
	detail := programDecoder(t, `error(.)`, Fields{})(`"bad k3y` + strings.Repeat("!", 9000) + `"`)[0].Rejection.Detail
	if len(detail) > 200 || !strings.Contains(detail, "bad [redacted]") {
		t.Errorf("the detail is %q", detail)
	}
}

func TestBatchIsNotCopiedWithoutBound(t *testing.T) {
	input := fmt.Sprintf(`{"filler":%q}`, strings.Repeat("f", 100_000))
	items := programDecoder(t, `{id: range(3000), type: "t"}`, Fields{})(input)
	if len(items) != 1 || !strings.Contains(items[0].Rejection.Detail, "original") {
		t.Errorf("got %d items", len(items))
	}
}
