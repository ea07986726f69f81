package decode

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/frametest"
	"github.com/feedgate/feedgate/schema"
	"github.com/feedgate/feedgate/schema/schematest"
)

var origin = ingest.Origin{Kind: schema.KindX, Name: "main"}

// testDecoder returns a function that decodes a frame of one item.
func testDecoder(fields Fields, maxRecord int) func(string) *Item {
	d := New(Options{Source: origin.String(), Fields: fields, MaxRecord: maxRecord, Scrubber: NewScrubber()})
	return func(input string) *Item {
		return &d.Decode(Frame{Data: []byte(input), Received: time.UnixMilli(1798884000120)})[0]
	}
}

const sample = `{"id": "ev42", "sid": "1798884000000-0", "op": "create", "type": "tweet.create", "kind_final": false,
 "ts": "2027-01-02T10:00:00Z", "target": {"id": 9007199254740993, "screen_name": "ada"}, "keyword": null,
 "data": {"id": 1893456789012345678, "text": "caf\u00e9 \"x\"", "author": {"id": "7", "screen_name": "bo", "name": "Bo"}}}`

func TestRecord(t *testing.T) {
	got := string(testDecoder(Fields{}, 1<<20)(sample + "\n").Event.AppendJSON(nil))
	want := `{"specversion":"1.0","source":"/x/main","id":"ev42:create","type":"x.tweet.create","subject":"ev42",` +
		`"time":"2027-01-02T10:00:00Z","datacontenttype":"application/json","data":{"op":"create","first":false,` +
		`"position":"1798884000000-0","received_at":"2027-01-02T10:00:00.12Z","post_id":"1893456789012345678",` +
		`"author":{"id":"7","handle":"bo","name":"Bo"},"text":"café \"x\"","url":"https://x.com/bo/status/1893456789012345678",` +
		`"target":{"id":"9007199254740993","handle":"ada"},"kind_final":false,"original":` + sample + `}}`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestFieldMap(t *testing.T) {
	fields := Fields{ID: "e.key", PostID: "e.key", SID: "cursor", Type: "e.kind", Op: "phase", Time: "at", Keyword: "q", Text: "e.b.t"}
	input := `{"cursor":17,"\u0065":{"key":"k","b":{"t":"hi"},"kind":"search.match"},"phase":"update","at":1798884000,"q":"go","id":"no"}`
	want := schema.XEvent{
		Source: "/x/main", ID: "k:update:17", Type: "x.search.match", Subject: "k", Time: time.UnixMilli(1798884000000),
		Data: schema.XData{Keyword: "go", Common: schema.Common{
			Op: schema.OpUpdate, Position: "17", ReceivedAt: time.UnixMilli(1798884000120), PostID: "k", Text: "hi", Original: []byte(input),
		}},
	}
	if got := testDecoder(fields, 1<<20)(input).Event; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTimes(t *testing.T) {
	decode := testDecoder(Fields{}, 1<<20)
	for input, want := range map[string]int64{
		`"2027-01-02T11:00:00.5+01:00"`: 1798884000500, `1798884000`: 1798884000000, `1798884000.123`: 1798884000123,
		`1798884000123`: 1798884000123, `"1798884000123"`: 1798884000123,
		`"Sat Jan 02 11:00:00 +0100 2027"`: 1798884000000, `"Sat Jan 32 10:00:00 +0000 2027"`: 0,
		`0`: 0, `-5`: 0, `1e400`: 0, `1798884000123456`: 1798884000123, `1798884000123456789`: 0, `"NaN"`: 0, `"soon"`: 0, `{}`: 0, `null`: 0,
		`"9999-12-31T23:59:59-05:00"`: 0, `"0000-01-01T00:00:00+05:00"`: 0,
	} {
		r := decode(`{"id":1,"type":"t","ts":` + input + `}`)
		if got := r.Event.Time; r.Class != Event || got.IsZero() != (want == 0) || want != 0 && got.UnixMilli() != want {
			t.Errorf("ts %s gives %v, in class %d", input, got, r.Class)
		}
	}
}

func TestRecordIDsNeverCollide(t *testing.T) {
	decode, seen := testDecoder(Fields{}, 1<<20), map[string]string{}
	for _, id := range []string{"a", "a:update", "a:update~", "a:update:1", "a:create", "a:update:create"} {
		for _, rest := range []string{`"sid":"1"`, `"op":"delete"`, `"op":"update","sid":"delete"`, `"op":"update","sid":"create"`, `"op":"update","sid":"1:create"`, `"op":"update","sid":"1:update:create"`} {
			input := `{"type":"t","id":"` + id + `",` + rest + `}`
			record := decode(input).Event.ID
			if seen[record] != "" {
				t.Errorf("%s and %s are both %s", input, seen[record], record)
			}
			seen[record] = input
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(sample)
	f.Add(`{"type":"error","error":{"code":1}}`)
	seeds := frametest.Odd
	for _, bad := range frametest.Bad {
		seeds = append(seeds, bad.Input)
	}
	for _, seed := range seeds {
		if len(seed) < 1000 {
			f.Add(seed)
		}
	}
	limits := ingest.Limits{MaxRecord: 2500, Bucket: "b"}
	decode := testDecoder(Fields{}, limits.MaxRecord)
	f.Fuzz(func(t *testing.T, input string) {
		r := decode(input)
		valid := json.Valid([]byte(input))
		var body []byte
		switch r.Class {
		case Rejected:
			if string(r.Rejection.Bytes) != input || valid && r.Rejection.Reason == schema.RejectInvalidJSON {
				t.Fatalf("rejected as %+v", r.Rejection)
			}
			body = origin.Rejected(r.Event.ID, r.Rejection, limits).Body
		case Event:
			body = r.Event.AppendJSON(nil)
			tokens := strings.Split(r.Event.Type, ".")
			for _, token := range tokens {
				if token == "" || strings.ContainsAny(token, "*> \t\r\n\x00") || len(tokens) > 2 && tokens[1] == "feedgate" {
					t.Fatalf("the subject is %q", r.Event.Type)
				}
			}
			if !bytes.Contains(body, trimSpace([]byte(input))) {
				t.Fatalf("the original is changed in %s", body)
			}
		}
		if r.Class != Rejected && !valid && len(trimSpace([]byte(input))) > 0 {
			t.Fatal("invalid JSON passed")
		}
		if body == nil {
			return
		}
		if !json.Valid(body) || !utf8.Valid(body) || len(body) > limits.MaxRecord {
			t.Fatalf("the record is %q", body)
		}
		if err := schematest.Validate(body); err != nil {
			t.Fatal(err)
		}
		// Recovery must know the frame again from its record.
		stored, err := NewStoredReader().Read(body)
		if err != nil || stored.ID != r.Event.ID || stored.Position != r.SID() {
			t.Fatalf("Read(%s) = %+v, %v", body, stored, err)
		}
	})
}

func TestTokenIsHiddenInJSONEscapes(t *testing.T) {
	scrubber := NewScrubber("c2VjcmV0+a&b==")
	for encoder, form := range map[string]string{
		"Go":   `c2VjcmV0+a\u0026b==`,
		"Gson": `c2VjcmV0+a\u0026b\u003d\u003d`,
		".NET": `c2VjcmV0\u002Ba\u0026b==`,
	} {
		if got := string(scrubber.event([]byte(form))); got != "[redacted]" {
			t.Errorf("as %s writes it, the token became %s", encoder, got)
		}
	}
}
