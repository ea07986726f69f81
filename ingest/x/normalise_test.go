package x

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/ingesttest"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
	"github.com/feedgate/feedgate/schema/schematest"
)

func testNormaliser(t testing.TB, c Config, maxRecord int) func(string) *result {
	c.URL = "ws://feed.test"
	source, err := New(c, ingesttest.Monitor(origin))
	if err != nil {
		t.Fatal(err)
	}
	n := source.newNormaliser(maxRecord)
	return func(input string) *result {
		return n.normalise(frame{data: []byte(input), size: int64(len(input)), received: time.UnixMilli(1798884000120)})
	}
}

const sample = `{"id": "ev42", "sid": "1798884000000-0", "op": "create", "type": "tweet.create", "kind_final": false,
 "ts": "2027-01-02T10:00:00Z", "target": {"id": 9007199254740993, "screen_name": "ada"}, "keyword": null,
 "data": {"id": 1893456789012345678, "text": "caf\u00e9 \"x\"", "author": {"id": "7", "screen_name": "bo", "name": "Bo"}}}`

func TestRecord(t *testing.T) {
	got := string(testNormaliser(t, Config{}, 1<<20)(sample + "\n").event.AppendJSON(nil))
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
		Envelope: schema.Envelope{Source: "/x/main", ID: "k:update:17", Type: "x.search.match", Subject: "k", Time: time.UnixMilli(1798884000000)},
		Data: schema.XData{Keyword: "go", Common: schema.Common{
			Op: schema.OpUpdate, Position: "17", ReceivedAt: time.UnixMilli(1798884000120), PostID: "k", Text: "hi", Original: []byte(input),
		}},
	}
	if got := testNormaliser(t, Config{Fields: fields}, 1<<20)(input).event; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTimes(t *testing.T) {
	normalise := testNormaliser(t, Config{}, 1<<20)
	for input, want := range map[string]int64{
		`"2027-01-02T11:00:00.5+01:00"`: 1798884000500, `1798884000`: 1798884000000, `1798884000.123`: 1798884000123,
		`1798884000123`: 1798884000123, `"1798884000123"`: 1798884000123,
		`0`: 0, `-5`: 0, `1e400`: 0, `1798884000123456`: 0, `"NaN"`: 0, `"soon"`: 0, `{}`: 0, `null`: 0,
		`"9999-12-31T23:59:59-05:00"`: 0, `"0000-01-01T00:00:00+05:00"`: 0,
	} {
		r := normalise(`{"id":1,"type":"t","ts":` + input + `}`)
		if got := r.event.Time; r.class != classEvent || got.IsZero() != (want == 0) || want != 0 && got.UnixMilli() != want {
			t.Errorf("ts %s gives %v, in class %d", input, got, r.class)
		}
	}
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

// oddFrames are events, however strange. Each has a record id of its own.
var oddFrames = []string{
	`{"id":" a ","sid":"$SID","type":"t"}`,
	`{"id":"a b","sid":"$SID","type":"t"}`,
	`{"id":"a\r\nb","sid":"$SID","type":"t"}`,
	`{"id":"a:update","sid":"$SID","type":"t"}`,
	`{"id":"a:update~","sid":"$SID","type":"t"}`,
	`{"id":"\ud800","sid":"$SID","type":"t","data":{"text":"\udc00"}}`,
	`{"id":"\ud801","sid":"$SID","type":"t"}`,
	`{"id":123456789012345678901234567890,"sid":"$SID","type":"t"}`,
	`{"id":123456789012345678901234567891,"sid":"$SID","type":"t"}`,
	`{"id":"` + strings.Repeat("i", 10_000) + `","sid":"$SID","type":"t"}`,
	`{"id":"long sid","sid":"` + strings.Repeat("s", 10_000) + `","type":"t"}`,
	`{"id":"twice","sid":"$SID","type":"t","k":1,"k":2}`,
	`{"id":"twice","sid":"$SID","type":"t","op":"delete"}`,
	`{"id":"deep","sid":"$SID","type":"été:1","k":` + nested(rawjson.MaxDepth-1) + `,"s":"\"` + strings.Repeat("[", 200) + `"}`,
	`{"id":"shapes","sid":"$SID","type":"feedgate","target":[],"data":"x","kind_final":1,"ts":1e99}`,
}

type badFrame struct {
	input  string
	reason schema.RejectReason
}

// A bad frame that has "$SID" must be rejected with its position.
var badFrames = []badFrame{
	{``, schema.RejectInvalidJSON},
	{`not json`, schema.RejectInvalidJSON},
	{`{"sid":17`, schema.RejectInvalidJSON},
	{`{"sid":"$SID","id":"a","type":`, schema.RejectInvalidJSON},
	{`{"sid":"$SID","id":"a","type":"t",}`, schema.RejectInvalidJSON},
	{`{"sid":"$SID","id":"a","type":"t"} {}`, schema.RejectInvalidJSON},
	{"{\"id\":\"\xff\",\"type\":\"t\",\"sid\":\"$SID\"}", schema.RejectInvalidUTF8},
	{`[1]`, schema.RejectMissingID},
	{`null`, schema.RejectMissingID},
	{`{"id":"","type":"t"}`, schema.RejectMissingID},
	{`{"id":" \t","type":"t"}`, schema.RejectMissingID},
	{`{"sid":"$SID","type":"t"}`, schema.RejectMissingID},
	{`{"sid":"$SID","id":{"a":1},"type":"t"}`, schema.RejectMissingID},
	{`{"sid":"$SID","id":true,"type":"t"}`, schema.RejectMissingID},
	{`{"id":"a","type":"t","k":` + nested(rawjson.MaxDepth) + `,"sid":"$SID"}`, schema.RejectTooDeep},
	{`{"sid":"$SID","id":"a","type":"t","k":` + nested(200_000) + `}`, schema.RejectTooDeep},
	{`{"id":"a","type":"t","k":"` + strings.Repeat("k", 2<<20) + `","sid":"$SID"}`, schema.RejectTooLarge},
	{`{"sid":"$SID","id":"a","type":"t","data":{"text":"` + strings.Repeat("t", 600<<10) + `"}}`, schema.RejectTooLarge},
}

func init() {
	for _, typ := range []string{
		`null`, `{}`, `""`, `"*"`, `"a.>"`, `"a b"`, `"a\r\nb"`, `"a\u0000"`, `"a\u00a0b"`, `"\ud800"`, `".a"`, `"a."`, `"a..b"`,
		`"feedgate.gap"`, `"` + strings.Repeat("t", 5000) + `"`,
	} {
		badFrames = append(badFrames, badFrame{`{"sid":"$SID","id":"a","type":` + typ + `}`, schema.RejectUnsafeType})
	}
}

func TestRecordIDsNeverCollide(t *testing.T) {
	normalise, seen := testNormaliser(t, Config{}, 1<<20), map[string]string{}
	for _, id := range []string{"a", "a:update", "a:update~", "a:update:1", "a:create", "a:update:create"} {
		for _, rest := range []string{`"sid":"1"`, `"op":"update","sid":"create"`, `"op":"update","sid":"1:create"`, `"op":"update","sid":"1:update:create"`} {
			input := `{"type":"t","id":"` + id + `",` + rest + `}`
			record := normalise(input).event.ID
			if seen[record] != "" {
				t.Errorf("%s and %s are both %s", input, seen[record], record)
			}
			seen[record] = input
		}
	}
}

func FuzzNormalise(f *testing.F) {
	f.Add(sample)
	f.Add(`{"type":"error","error":{"code":1}}`)
	seeds := oddFrames
	for _, bad := range badFrames {
		seeds = append(seeds, bad.input)
	}
	for _, seed := range seeds {
		if len(seed) < 1000 {
			f.Add(seed)
		}
	}
	limits := ingest.Limits{MaxRecord: 2500, Bucket: "b"}
	normalise := testNormaliser(f, Config{}, limits.MaxRecord)
	f.Fuzz(func(t *testing.T, input string) {
		r := normalise(input)
		valid := json.Valid([]byte(input))
		var body []byte
		switch r.class {
		case classRejected:
			if string(r.rejection.Bytes) != input || valid && r.rejection.Reason == schema.RejectInvalidJSON {
				t.Fatalf("rejected as %+v", r.rejection)
			}
			body = origin.Rejected(r.event.ID, r.rejection, limits).Body
		case classEvent:
			body = r.event.AppendJSON(nil)
			tokens := strings.Split(r.event.Type, ".")
			for _, token := range tokens {
				if token == "" || strings.ContainsAny(token, "*> \t\r\n\x00") || len(tokens) > 2 && tokens[1] == "feedgate" {
					t.Fatalf("the subject is %q", r.event.Type)
				}
			}
			if !bytes.Contains(body, trimSpace([]byte(input))) {
				t.Fatalf("the original is changed in %s", body)
			}
		}
		if r.class != classRejected && !valid {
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
		st := newState(Config{}.withDefaults())
		if err := st.Apply(body); err != nil || !st.recent.has(frameKey(r.event.ID, r.sid())) || st.Last.SID != r.sid() {
			t.Fatalf("Apply(%s) = %v, at %q", body, err, st.Last.SID)
		}
	})
}
