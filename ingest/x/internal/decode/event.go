package decode

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/feedgate/feedgate/schema"
)

const (
	// MaxSID is the longest sid that serves as a position. A longer one might
	// not fit in a URL, and counts as absent.
	MaxSID = 1024
	// maxType is the longest event type.
	maxType    = 200
	typePrefix = string(schema.KindX) + "."
)

// booleans lets every event point at its KindFinal without an allocation.
var booleans = map[jsontext.Kind]*bool{'t': new(true), 'f': new(false)}

// fill builds the event from the picked values, with all their text in one allocation.
func (d *Decoder) fill(e *schema.XEvent, original []byte) {
	values := d.picker.values
	var ends [numFields + 1]int
	b := d.scratch[:0]
	for f, v := range values {
		switch f {
		case fieldID:
			b = appendID(b, v)
		case fieldSID:
			b = appendSID(b, v)
		case fieldType:
			b, _ = appendText(append(b, typePrefix...), v)
		default:
			b, _ = appendText(b, v)
		}
		ends[f+1] = len(b)
	}
	d.scratch = b
	all := string(b)
	get := func(f int) string { return all[ends[f]:ends[f+1]] }

	e.Source = d.opts.Source
	e.Type = get(fieldType)
	if id := get(fieldID); strings.TrimSpace(id) != "" { // CloudEvents readers refuse a blank subject
		e.Subject = schema.EscapeID(id)
	}
	e.Time = parseTime(get(fieldTime))
	data := &e.Data
	data.Position = get(fieldSID)
	data.PostID = get(fieldPostID)
	data.Keyword = get(fieldKeyword)
	data.KindFinal = booleans[values[fieldKindFinal].Kind()]
	data.Target = schema.Account{ID: get(fieldTargetID), Handle: bareHandle(get(fieldTargetHandle))}
	data.Author = schema.Account{ID: get(fieldAuthorID), Handle: bareHandle(get(fieldAuthorHandle)), Name: get(fieldAuthorName)}
	data.Original = original
	data.Op = parseOp(get(fieldOp), e.Type)
	if data.Op == schema.OpDelete {
		data.PostID = cmp.Or(data.PostID, get(fieldID))
	} else {
		data.Text = get(fieldText)
		data.Media = d.parts.media()
		data.Refs = d.parts.refs()
		data.Counts = d.parts.counts(values[fieldCounts])
	}
	if data.PostID != "" && data.Author.Handle != "" {
		data.URL = "https://x.com/" + url.PathEscape(data.Author.Handle) + "/status/" + url.PathEscape(data.PostID)
	}
	e.ID = recordID(e)
}

func bareHandle(handle string) string { return strings.TrimPrefix(handle, "@") }

// parseOp takes an unknown op for an update. As a create, it would be dropped as a repeat.
func parseOp(op, typ string) schema.Op {
	switch {
	case strings.EqualFold(op, "delete") || typ == schema.TypeTweetDelete || typ == "x.tweet.deleted":
		return schema.OpDelete
	case op == "" || strings.EqualFold(op, "create"):
		return schema.OpCreate
	}
	return schema.OpUpdate
}

func recordID(e *schema.XEvent) string {
	// Marking ":update" within an id keeps two events from sharing a record id.
	id := strings.ReplaceAll(e.Subject, ":update", ":update~")
	switch {
	case e.Data.Op == schema.OpCreate:
		return id + ":create"
	case e.Data.Op == schema.OpDelete:
		return id + ":delete"
	case e.Data.Position != "":
		return id + ":update:" + schema.EscapeID(e.Data.Position)
	default:
		return id + ":update:" + digest(e.Data.Original)
	}
}

// fits reports whether the stream can take the event that fill has just built.
// It measures the record at its longest, so that the answer is the same on a replay.
func (d *Decoder) fits(e *schema.XEvent) bool {
	const envelope, escaped = 1024, 20 // an id is escaped, and written up to four times
	if len(e.Data.Original)+escaped*len(d.scratch)+listsSize(&e.Data)+len(e.Source)+envelope <= d.opts.MaxRecord {
		return true
	}
	longest := *e
	longest.Data.ReceivedAt = time.UnixMilli(1)
	d.scratch = longest.AppendJSON(d.scratch[:0])
	return len(d.scratch) <= d.opts.MaxRecord
}

// listsSize is the most that the media and the references can take as JSON.
func listsSize(data *schema.XData) int {
	const names, escaped = 128, len(`\u0000`)
	size := 0
	for _, m := range data.Media {
		size += names + escaped*(len(m.Type)+len(m.URL)+len(m.Thumbnail))
	}
	for _, r := range data.Refs {
		size += names + escaped*(len(r.PostID)+len(r.Text)+len(r.Author.ID)+len(r.Author.Handle)+len(r.Author.Name))
	}
	return size
}

// appendID keeps the escapes of an id with a lone surrogate, which would
// otherwise equal other such ids.
func appendID(dst []byte, v jsontext.Value) []byte {
	if b, exact := appendText(dst, v); exact {
		return b
	}
	return append(dst, bytes.Trim(v, `"`)...)
}

// appendSID appends nothing for a sid that could not be sent back as it came.
func appendSID(dst []byte, v jsontext.Value) []byte {
	if len(v) > MaxSID+len(`""`) {
		return dst
	}
	if b, exact := appendText(dst, v); exact && utf8.Valid(v) {
		return b
	}
	return dst
}

// safeType reports whether typ can follow "x." in a subject, and cannot pass
// for a notice in either layout.
func safeType(typ string) bool {
	if len(typ) > maxType || strings.HasPrefix(typ, "feedgate.") || strings.Contains(typ, ".feedgate.") {
		return false
	}
	previous := '.'
	for _, r := range typ {
		if r == '.' && previous == '.' || r == '*' || r == '>' || r == ' ' || r == utf8.RuneError || !unicode.IsPrint(r) {
			return false
		}
		previous = r
	}
	return previous != '.'
}
