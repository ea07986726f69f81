package x

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

const (
	// MaxSID is the longest sid that serves as a position. A longer one might
	// not fit in a URL, and counts as absent.
	MaxSID = 1024
	// MaxType is the longest event type.
	MaxType = 200
)

// class is what a frame turned out to be.
type class int

const (
	classEvent class = iota
	classRejected
	classControl
	// classUnknown has no id and no sid, yet does not look like a control frame.
	classUnknown
)

// A result is a normalised frame.
type result struct {
	class class
	// event lacks only Data.First. Of a rejection it has the ID and the position.
	event     schema.XEvent
	rejection schema.RejectedData
	// complaint is a control frame that reports an error.
	complaint []byte
}

func (r *result) sid() string { return r.event.Data.Position }

// A normaliser turns frames into records. What it returns depends on the frame
// alone, so a replayed frame meets the same fate.
type normaliser struct {
	source    string
	maxRecord int
	scrubber  *scrubber
	picker    *picker

	// Reused from frame to frame.
	result    result
	kindFinal bool
	scratch   []byte
}

func (s *Source) newNormaliser(maxRecord int) *normaliser {
	return &normaliser{
		source: s.monitor.Origin.String(), maxRecord: maxRecord,
		scrubber: s.scrubber, picker: newPicker(s.config.Fields.paths()),
	}
}

// normalise returns a result that is valid until the next call, and that points
// into f.data.
func (n *normaliser) normalise(f frame) *result {
	n.result = result{}
	data := n.scrubber.event(f.data)
	err := n.picker.pick(data)
	values := n.picker.values
	reject := func(reason schema.RejectReason, format string, args ...any) *result {
		return n.reject(data, f.size-int64(len(f.data)), reason, fmt.Sprintf(format, args...))
	}
	switch {
	case f.size > MaxFrame:
		return reject(schema.RejectTooLarge, "the frame is over the limit of %d bytes", MaxFrame)
	case !utf8.Valid(data):
		return reject(schema.RejectInvalidUTF8, "the frame is not UTF-8")
	case rawjson.TooDeep(data):
		return reject(schema.RejectTooDeep, "the frame nests deeper than %d levels", rawjson.MaxDepth)
	case errors.Is(err, errNotObject):
		return reject(schema.RejectMissingID, "%v", err)
	case err != nil:
		return reject(schema.RejectInvalidJSON, "the JSON breaks after byte %d", n.picker.decoder.InputOffset())
	case !present(values[fieldID]) && !present(values[fieldSID]):
		n.control(data)
		return &n.result
	case len(data) > n.maxRecord:
		return reject(schema.RejectTooLarge, "the frame is over the stream's limit of %d bytes", n.maxRecord)
	}

	e := &n.result.event
	n.fill(e, trimSpace(data))
	switch {
	case strings.TrimSpace(e.Subject) == "": // CloudEvents readers refuse a blank subject
		return reject(schema.RejectMissingID, "fields.id leads to no number and no text")
	case !safeType(strings.TrimPrefix(e.Type, typePrefix)):
		return reject(schema.RejectUnsafeType, "fields.type leads to nothing that can be a subject")
	case !n.fits(*e):
		return reject(schema.RejectTooLarge, "the record is over the stream's limit of %d bytes", n.maxRecord)
	}
	e.Data.ReceivedAt = f.received.Truncate(time.Millisecond)
	return &n.result
}

const typePrefix = string(schema.KindX) + "."

// fill builds the event from the picked values, with all their text in one allocation.
func (n *normaliser) fill(e *schema.XEvent, original []byte) {
	values := n.picker.values
	var ends [fieldCount + 1]int
	b := n.scratch[:0]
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
	n.scratch = b
	all := string(b)
	get := func(f int) string { return all[ends[f]:ends[f+1]] }

	e.Source, e.Type, e.Subject, e.Time = n.source, get(fieldType), get(fieldID), parseTime(get(fieldTime))
	d := &e.Data
	d.Position, d.PostID, d.Text, d.Keyword = get(fieldSID), get(fieldPostID), get(fieldText), get(fieldKeyword)
	d.Target = schema.Account{ID: get(fieldTargetID), Handle: get(fieldTargetHandle)}
	d.Author = schema.Account{ID: get(fieldAuthorID), Handle: get(fieldAuthorHandle), Name: get(fieldAuthorName)}
	d.Original = original
	if d.PostID != "" && d.Author.Handle != "" {
		d.URL = "https://x.com/" + url.PathEscape(d.Author.Handle) + "/status/" + url.PathEscape(d.PostID)
	}
	if kind := values[fieldKindFinal].Kind(); kind == 't' || kind == 'f' {
		n.kindFinal, d.KindFinal = kind == 't', &n.kindFinal
	}

	// Marking ":update" within an id keeps two events from sharing a record id.
	id := strings.ReplaceAll(e.Subject, ":update", ":update~")
	switch op := get(fieldOp); {
	case op == "" || strings.EqualFold(op, "create"):
		d.Op, e.ID = schema.OpCreate, id+":create"
	// Any other op is an update. Taken for a create, it would be dropped as a repeat.
	case d.Position != "":
		d.Op, e.ID = schema.OpUpdate, id+":update:"+d.Position
	default:
		d.Op, e.ID = schema.OpUpdate, id+":update:"+digest(original)
	}
}

// fits measures the record at its longest, so that neither the time nor what
// came before can change the answer.
func (n *normaliser) fits(e schema.XEvent) bool {
	const envelope, escaped = 1024, 16 // a value is escaped, and written up to twice
	if len(e.Data.Original)+escaped*len(n.scratch)+len(n.source)+envelope <= n.maxRecord {
		return true
	}
	e.Data.ReceivedAt = time.UnixMilli(1)
	n.scratch = e.AppendJSON(n.scratch[:0])
	return len(n.scratch) <= n.maxRecord
}

// reject names the record after its input, which a replay will bring again.
func (n *normaliser) reject(data []byte, cut int64, reason schema.RejectReason, detail string) *result {
	sid := string(appendSID(nil, n.picker.values[fieldSID]))
	data = n.scrubber.short(data)
	n.result = result{class: classRejected, rejection: schema.RejectedData{
		Reason: reason, Detail: detail, Position: sid, Size: int64(len(data)) + cut, Bytes: data,
	}}
	n.result.event.ID, n.result.event.Data.Position = "rejected:"+digest(data), sid
	return &n.result
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:16])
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

// safeType reports whether typ can follow "x." in a subject.
func safeType(typ string) bool {
	if len(typ) > MaxType || strings.HasPrefix(typ, "feedgate.") {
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

// parseTime reads RFC 3339, or Unix seconds or milliseconds. It returns zero for
// anything else, and for a time that RFC 3339 cannot write.
func parseTime(s string) time.Time {
	const (
		firstMillis = 1e11 // in 1973; as seconds, in the year 5138
		endMillis   = 253402300800000
	)
	if strings.Contains(s, ":") {
		t, err := time.Parse(time.RFC3339, s)
		if year := t.UTC().Year(); err != nil || year < 1 || year > 9999 {
			return time.Time{}
		}
		return t
	}
	if s == "" {
		return time.Time{}
	}
	millis, err := strconv.ParseFloat(s, 64)
	if millis < firstMillis {
		millis = millis*1000 + 0.5
	}
	if err == nil && millis >= 1 && millis < endMillis {
		return time.UnixMilli(int64(millis))
	}
	return time.Time{}
}
