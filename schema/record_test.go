package schema_test

import (
	"bytes"
	stdjson "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"pgregory.net/rapid"

	"github.com/feedgate/feedgate/schema"
	"github.com/feedgate/feedgate/schema/schematest"
)

var (
	texts = rapid.OneOf(rapid.Just(""), rapid.String(), rapid.SampledFrom([]string{`"`, `\`, "<&>", "\u2028", "\x00", "a\r\nb"}))
	// CloudEvents has no blank ids or subjects.
	ids   = texts.Filter(func(s string) bool { return strings.TrimSpace(s) != "" })
	times = rapid.Custom(func(t *rapid.T) time.Time {
		const year10000 = 253402300800
		return time.Unix(rapid.Int64Range(0, year10000-1).Draw(t, "s"), rapid.Int64Range(0, 1e9-1).Draw(t, "ns")).UTC()
	})
	originals = rapid.SampledFrom([]stdjson.RawMessage{
		nil, []byte(`{}`), []byte("{ \"id\" :\n 18934567890123456789, \"x\": 1.0e3 }"),
		[]byte(`{"a":1,"a":2}`), []byte(`{"text":"cut \ud83d"}`), []byte(`{"":["\u003c<",null]}`),
	})
)

// fill draws every field by reflection, so that a field added to a type and
// not to its encoder fails the tests.
func fill(t *rapid.T, v reflect.Value) {
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = times.Draw(t, "time")
	case *schema.Op:
		*p = rapid.SampledFrom([]schema.Op{schema.OpCreate, schema.OpUpdate, schema.OpDelete}).Draw(t, "op")
	case *schema.GapReason:
		*p = rapid.SampledFrom(schema.GapReasons()).Draw(t, "reason")
	case *schema.RejectReason:
		*p = rapid.SampledFrom(schema.RejectReasons()).Draw(t, "reason")
	case *schema.RefKind:
		*p = rapid.SampledFrom(schema.RefKinds()).Draw(t, "kind")
	case **int64:
		*p = rapid.Ptr(rapid.Int64Min(0), true).Draw(t, "count")
	case *[]schema.Media, *[]schema.Ref:
		if n := rapid.IntRange(-1, 3).Draw(t, "length, or -1 for nil"); n >= 0 {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
			for i := range n {
				fill(t, v.Index(i))
			}
		}
	case *string:
		*p = texts.Draw(t, "text")
	case *int, *int64:
		v.SetInt(int64(rapid.IntMin(0).Draw(t, "count")))
	case *stdjson.RawMessage:
		*p = originals.Draw(t, "original")
	case *bool:
		*p = rapid.Bool().Draw(t, "flag")
	case **bool:
		*p = rapid.Ptr(rapid.Bool(), true).Draw(t, "flag")
	case *[]byte:
		if rapid.Bool().Draw(t, "has bytes") {
			*p = rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")
		}
	default:
		for _, field := range v.Fields() {
			fill(t, field)
		}
	}
}

var records = rapid.Custom(func(t *rapid.T) schema.Record {
	kind := rapid.SampledFrom(schema.Kinds()).Draw(t, "kind")
	record := rapid.SampledFrom([]schema.Record{&schema.Post{}, &schema.XEvent{}, &schema.Gap{}, &schema.Rejected{}}).Draw(t, "record")
	fill(t, reflect.ValueOf(record).Elem().FieldByName("Data"))
	e := schema.Envelope{ID: ids.Draw(t, "id"), Time: rapid.OneOf(rapid.Just(time.Time{}), times).Draw(t, "time")}
	switch r := record.(type) {
	case *schema.Post:
		e.Source, e.Subject = "/discourse/meta", ids.Draw(t, "subject")
		e.Type = rapid.SampledFrom(postTypes).Draw(t, "type")
		r.Envelope = e
	case *schema.XEvent:
		e.Source, e.Subject = "/x/main", ids.Draw(t, "subject")
		e.Type = rapid.StringMatching(`x(\.[a-zA-Z0-9_-]{1,6}){1,3}`).Draw(t, "type")
		r.Envelope = e
	case *schema.Gap:
		e.Source, e.Type = kind.Source("main"), kind.GapType()
		r.Envelope = e
	case *schema.Rejected:
		e.Source, e.Type = kind.Source("main"), kind.RejectedType()
		if r.Data.Bucket == "" || r.Data.Object == "" {
			r.Data.Bucket, r.Data.Object = "", ""
		}
		r.Envelope = e
	}
	return record
})

var (
	postTypes = []string{schema.TypePost, schema.TypePostEdited, schema.TypePostUpdated, schema.TypePostRemoved, schema.TypePostRestored}
	lenient   = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
)

func TestAppendJSONWritesWhatTheTagsSay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		record := records.Draw(t, "record")
		tagged, err := json.Marshal(record, lenient)
		if err != nil {
			t.Fatal(err)
		}
		var got, want map[string]any
		body, kept := bytes.CutPrefix(record.AppendJSON([]byte("before")), []byte("before"))
		if err := errors.Join(json.Unmarshal(body, &got, lenient), json.Unmarshal(tagged, &want, lenient)); err != nil {
			t.Fatal(err)
		}
		want["specversion"], want["datacontenttype"] = "1.0", "application/json"
		if !kept || !reflect.DeepEqual(got, want) {
			t.Fatalf("AppendJSON wrote\n%s\nand the tags say\n%s", body, tagged)
		}
	})
}

func TestEveryRecordValidatesAndRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		record := records.Draw(t, "record")
		body := record.AppendJSON(nil)
		if err := schematest.Validate(body); err != nil {
			t.Fatal(err)
		}
		got, err := schema.Decode(body)
		clear(body)
		if err != nil || !reflect.DeepEqual(got, record) {
			t.Fatalf("Decode gave %+v, %v; want %+v", got, err, record)
		}
	})
}

func TestCloudEventsSDKReadsTheSameAttributes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		record := records.Draw(t, "record")
		body := record.AppendJSON(nil)
		var e event.Event
		if err := e.UnmarshalJSON(body); err != nil {
			t.Fatal(err)
		}
		got := schema.Envelope{Source: e.Source(), ID: e.ID(), Type: e.Type(), Subject: e.Subject(), Time: e.Time()}
		if got != record.Attributes() || !bytes.HasSuffix(body, []byte(`"data":`+string(e.Data())+"}")) {
			t.Fatalf("the SDK read %+v with data %s from %s", got, e.Data(), body)
		}
	})
}

func TestAppendJSONMendsTextAndWritesUTC(t *testing.T) {
	at := time.Date(2027, 1, 2, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	gap := schema.Gap{Time: at, Data: schema.GapData{After: "a\xffb"}}
	body := string(gap.AppendJSON(nil))
	if !strings.Contains(body, `"2027-01-02T10:00:00Z"`) || !strings.Contains(body, "\"a\ufffdb\"") {
		t.Errorf("got %s", body)
	}
}

func TestDecodeIgnoresNewFields(t *testing.T) {
	got, err := schema.Decode([]byte(`{"source":"/x/main","id":"1","type":"x.feedgate.gap","trace":7,"data":{"reason":"new","count":[1]}}`))
	if gap, ok := got.(*schema.Gap); err != nil || !ok || gap.Data.Reason != "new" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestDecodeTellsUnknownTypesFromBrokenRecords(t *testing.T) {
	for body, unknown := range map[string]bool{
		`{"source":"/x/main","id":"1","type":"x.feedgate.pause"}`:           true,
		`{"source":"/discourse/meta","id":"1","type":"discourse.topic"}`:    true,
		`{"source":"/x/main","id":"1","type":"x.a","data":{"first":"yes"}}`: false,
		`{"type":"x.tweet.create"}`:                                         false,
		`null`:                                                              false,
		``:                                                                  false,
	} {
		got, err := schema.Decode([]byte(body))
		if got != nil || err == nil || errors.Is(err, schema.ErrUnknownType) != unknown {
			t.Errorf("Decode(%s) = %v, %v", body, got, err)
		}
	}
}
