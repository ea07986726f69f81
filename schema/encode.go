package schema

import (
	"encoding/base64"
	"strconv"
	"time"

	"github.com/feedgate/feedgate/internal/rawjson"
)

// The encoders here exist because json.Marshal would parse Original again and
// rewrite its spacing. A property test holds them equal to the struct tags.

// AppendJSON appends the record as it is stored. Original must be valid JSON.
func (r *XEvent) AppendJSON(dst []byte) []byte {
	d := &r.Data
	o := r.begin(dst).common(&d.Common).refs(d.Refs).counts(&d.Counts)
	o = o.account("target", &d.Target).text("keyword", d.Keyword).optionalFlag("kind_final", d.KindFinal)
	return o.raw("original", d.Original).end().end()
}

// AppendJSON appends the record as it is stored. Original must be valid JSON.
func (r *Post) AppendJSON(dst []byte) []byte {
	d := &r.Data
	o := r.begin(dst).common(&d.Common)
	if d.Topic != (Topic{}) {
		o = o.open("topic").text("id", d.Topic.ID).text("title", d.Topic.Title).end()
	}
	o = o.text("category_id", d.CategoryID).text("category_name", d.CategoryName)
	o = o.count("post_number", d.PostNumber).count("reply_to_post_number", d.ReplyToPostNumber)
	o = o.optionalFlag("accepted_answer", d.AcceptedAnswer).count("version", d.Version)
	return o.flag("backfill", d.Backfill).raw("original", d.Original).end().end()
}

// AppendJSON appends the record as it is stored.
func (r *Gap) AppendJSON(dst []byte) []byte {
	d := &r.Data
	return r.begin(dst).text("reason", string(d.Reason)).text("after", d.After).text("before", d.Before).end().end()
}

// AppendJSON appends the record as it is stored.
func (r *Rejected) AppendJSON(dst []byte) []byte {
	d := &r.Data
	o := r.begin(dst).text("reason", string(d.Reason)).text("detail", d.Detail).text("position", d.Position)
	o = strconv.AppendInt(o.key("size"), d.Size, 10)
	if d.Bytes != nil {
		o = append(base64.StdEncoding.AppendEncode(append(o.key("bytes"), '"'), d.Bytes), '"')
	}
	o = o.text("bucket", d.Bucket).text("object", d.Object)
	if d.Truncated {
		o = o.flag("truncated", true)
	}
	return o.end().end()
}

// begin writes the attributes and opens the data.
func (e *Envelope) begin(dst []byte) object {
	o := object(append(dst, `{"specversion":"1.0"`...))
	o = o.text("source", e.Source).text("id", e.ID).text("type", e.Type).text("subject", e.Subject)
	if !e.Time.IsZero() {
		o = o.time("time", e.Time)
	}
	return append(o, `,"datacontenttype":"application/json","data":{`...)
}

// object is a JSON object being written. Empty values are left out.
type object []byte

func (o object) key(name string) object {
	if o[len(o)-1] != '{' {
		o = append(o, ',')
	}
	return append(append(append(o, '"'), name...), '"', ':')
}

func (o object) open(name string) object { return append(o.key(name), '{') }

func (o object) end() object { return append(o, '}') }

func (o object) openList(name string) object { return append(o.key(name), '[') }

// openItem begins the next object in a list.
func (o object) openItem() object {
	if o[len(o)-1] != '[' {
		o = append(o, ',')
	}
	return append(o, '{')
}

func (o object) endList() object { return append(o, ']') }

func (o object) text(name, value string) object {
	if value == "" {
		return o
	}
	return rawjson.AppendString(o.key(name), value)
}

func (o object) flag(name string, value bool) object { return strconv.AppendBool(o.key(name), value) }

func (o object) optionalFlag(name string, value *bool) object {
	if value == nil {
		return o
	}
	return o.flag(name, *value)
}

func (o object) optionalCount(name string, value *int64) object {
	if value == nil {
		return o
	}
	return strconv.AppendInt(o.key(name), *value, 10)
}

func (o object) count(name string, value int) object {
	if value == 0 {
		return o
	}
	return strconv.AppendInt(o.key(name), int64(value), 10)
}

func (o object) time(name string, value time.Time) object {
	return append(value.UTC().AppendFormat(append(o.key(name), '"'), time.RFC3339Nano), '"')
}

func (o object) raw(name string, value []byte) object {
	if len(value) == 0 {
		return o
	}
	return append(o.key(name), value...)
}

func (o object) account(name string, a *Account) object {
	if *a == (Account{}) {
		return o
	}
	return o.open(name).text("id", a.ID).text("handle", a.Handle).text("name", a.Name).end()
}

func (o object) media(list []Media) object {
	if list == nil {
		return o
	}
	o = o.openList("media")
	for _, m := range list {
		o = o.openItem().text("type", m.Type).text("url", m.URL).text("thumbnail", m.Thumbnail).end()
	}
	return o.endList()
}

func (o object) refs(list []Ref) object {
	if list == nil {
		return o
	}
	o = o.openList("refs")
	for _, r := range list {
		o = o.openItem().text("kind", string(r.Kind)).text("post_id", r.PostID).account("author", &r.Author).text("text", r.Text).end()
	}
	return o.endList()
}

func (o object) counts(c *Counts) object {
	if *c == (Counts{}) {
		return o
	}
	o = o.open("counts").optionalCount("likes", c.Likes).optionalCount("reposts", c.Reposts)
	return o.optionalCount("replies", c.Replies).optionalCount("quotes", c.Quotes).optionalCount("views", c.Views).end()
}

// common leaves Original to the caller, so that the long part comes last.
func (o object) common(c *Common) object {
	o = o.text("op", string(c.Op)).flag("first", c.First).text("position", c.Position).time("received_at", c.ReceivedAt)
	return o.text("post_id", c.PostID).account("author", &c.Author).text("text", c.Text).text("url", c.URL).media(c.Media)
}
