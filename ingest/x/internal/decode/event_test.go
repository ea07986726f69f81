package decode

import (
	"strings"
	"testing"

	"github.com/feedgate/feedgate/schema"
)

func TestPostParts(t *testing.T) {
	decode := testDecoder(Fields{}, 1<<20)
	for input, want := range map[string]string{
		`"media":[{"type":"video","url":"v","thumbnail":"t"},"bare",7,{"key":1}]`:                                                 `"media":[{"type":"video","url":"v","thumbnail":"t"}],`,
		`"refs":[{"kind":"quote","post_id":18934567890123456789,"author":{"id":7,"handle":"@ann"},"text":"Fog"},{"kind":"like"}]`: `"refs":[{"kind":"quote","post_id":"18934567890123456789","author":{"id":"7","handle":"ann"},"text":"Fog"}],`,
		`"counts":{"likes":0,"views":"40","quotes":null,"replies":-1,"reposts":"many"}`:                                           `"counts":{"likes":0,"views":40},`,
		`"author":{"screen_name":"@ann"}`:               `"author":{"handle":"ann"},`,
		`"media":[],"refs":[ ]`:                         `"media":[],"refs":[],`,
		`"media":[{"key":1}],"refs":["a"],"counts":[1]`: ``,
		`"media":{"images":[]},"refs":null,"counts":{}`: ``,
	} {
		body := string(decode(`{"id":1,"type":"t","data":{` + input + `}}`).Event.AppendJSON(nil))
		if !strings.Contains(body, `.12Z",`+want+`"original"`) {
			t.Errorf("%s gives\n%s\nwant %s", input, body, want)
		}
	}
}

func TestDeletions(t *testing.T) {
	decode := testDecoder(Fields{}, 1<<20)
	const content = `"text":"Fog","media":["a"],"refs":[{"kind":"quote","text":"Mist"}]`
	for _, c := range []struct{ input, typ, postID string }{
		{`{"id":"e1","sid":"5","op":"DELETE","type":"tweet.create","data":{"id":"9",` + content + `}}`, "x.tweet.create", "9"},
		{`{"id":"e1","type":"tweet.delete"}`, "x.tweet.delete", "e1"},
		{`{"id":"e1","op":"update","type":"tweet.deleted","data":{` + content + `}}`, "x.tweet.deleted", "e1"},
	} {
		e := decode(c.input).Event
		d := e.Data
		if e.ID != "e1:delete" || e.Type != c.typ || d.Op != schema.OpDelete || d.PostID != c.postID || string(d.Original) != c.input ||
			d.Text != "" || d.Media != nil || d.Refs != nil {
			t.Errorf("%s gives %s", c.input, e.AppendJSON(nil))
		}
	}
}

func TestControlCharactersStayOutOfAttributes(t *testing.T) {
	e := testDecoder(Fields{}, 1<<20)(`{"id":"a\r\nb","sid":"1\u00002","op":"update","type":"t"}`).Event
	if e.Subject != `"a\r\nb"` || e.ID != `"a\r\nb":update:"1\x002"` || e.Data.Position != "1\x002" {
		t.Errorf("got %s", e.AppendJSON(nil))
	}
}

func TestListsAreBounded(t *testing.T) {
	input := `{"id":1,"type":"t","data":{"media":[` + strings.Repeat(`{"url":"a"},`, 2*maxElements) + `0],"text":"Fog"}}`
	if data := testDecoder(Fields{}, 1<<20)(input).Event.Data; len(data.Media) != maxElements || data.Text != "Fog" {
		t.Errorf("%d media, and the text %q", len(data.Media), data.Text)
	}
}

func TestCloneOutlivesTheNextFrame(t *testing.T) {
	decode := testDecoder(Fields{}, 1<<20)
	const frame = `{"id":1,"type":"t","data":{"media":[{"url":"a"}],"refs":[{"kind":"quote","text":"a"}],"counts":{"likes":1}}}`
	item := decode(frame)
	want := string(item.Event.AppendJSON(nil))
	clone := item.Clone()
	decode(strings.NewReplacer(`"a"`, `"b"`, "1", "2").Replace(frame))
	if got := string(clone.Event.AppendJSON(nil)); got != want {
		t.Errorf("the clone became\n%s\nwant %s", got, want)
	}
}
