// Package decode turns a feed's frames into events and rejections. The result
// depends on the frame alone, so a replayed frame decodes as it did before.
package decode

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/feedgate/feedgate/ingest/x/internal/jq"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

// Options configure a [Decoder].
type Options struct {
	// Source is the source attribute of the records.
	Source string
	// Program, if not nil, runs on each JSON value of a frame, and Fields applies to its outputs.
	Program *Program
	Fields  Fields
	// MaxRecord is the longest record that the stream takes.
	MaxRecord int
	Scrubber  *Scrubber
}

// A Frame is one message from the feed.
type Frame struct {
	Data []byte
	// Dropped counts the bytes after Data that the transport did not keep.
	Dropped  int64
	Received time.Time
}

// Class says what an [Item] is.
type Class int

const (
	// Event becomes an event's record.
	Event Class = iota
	// Rejected becomes a rejected record.
	Rejected
	// Control is a hello, a heartbeat or an error report. It has no record, and no
	// position unless it is Filtered.
	Control
)

// An Item is one thing that a frame held.
type Item struct {
	Class Class
	// Event lacks only Data.First, which depends on earlier frames. For a
	// rejection, only its ID and Data.Position are set.
	Event     schema.XEvent
	Rejection schema.RejectedData
	// ErrorReport is the text of a control frame that reports an error.
	ErrorReport []byte
	// Filtered marks a control item whose value may be an event in the provider's
	// log, for which the program had no output. Event has its time and position, if known.
	Filtered bool
}

// SID is the item's position in the provider's log, or empty if it has none.
func (i *Item) SID() string { return i.Event.Data.Position }

// Size is about how much memory a clone of the item takes.
func (i *Item) Size() int { return len(i.Event.Data.Original) + len(i.Rejection.Bytes) }

// Clone returns a copy that outlives the frame and the next call to Decode.
func (i *Item) Clone() *Item {
	clone := *i
	clone.Event.Data.Original = bytes.Clone(i.Event.Data.Original)
	clone.Event.Data.Media = slices.Clone(i.Event.Data.Media)
	clone.Event.Data.Refs = slices.Clone(i.Event.Data.Refs)
	clone.Rejection.Bytes = bytes.Clone(i.Rejection.Bytes)
	clone.ErrorReport = bytes.Clone(i.ErrorReport)
	return &clone
}

// A Decoder decodes the frames of one feed. It is not safe for concurrent use.
type Decoder struct {
	opts   Options
	picker *picker
	parts  *partsReader
	// runner is nil if there is no program.
	runner *jq.Runner

	// These are reused from frame to frame.
	items   []Item
	scratch []byte
}

// New returns a decoder. The fields must be valid.
func New(opts Options) *Decoder {
	paths := opts.Fields.paths()
	d := &Decoder{opts: opts, picker: newPicker(paths)}
	d.parts = newPartsReader(d.picker, paths)
	if opts.Program != nil {
		d.runner = opts.Program.NewRunner()
	}
	return d
}

// Decode returns what a frame held, in order. A frame with no event gives an
// item that says why. The items point into f.Data, and are valid until the next call.
func (d *Decoder) Decode(f Frame) []Item {
	f.Data = d.opts.Scrubber.event(f.Data)
	d.items = reuse(d.items)
	d.parts.reset()
	value := trimSpace(f.Data)
	switch {
	case len(value) == 0 && f.Dropped == 0: // a keep-alive
		d.items = append(d.items, Item{Class: Control})
	case d.runner != nil:
		d.decodeByProgram(f)
	default:
		d.items = append(d.items, Item{})
		d.decodeValue(&d.items[0], f, value)
	}
	return d.items
}

// reuse empties a slice for the next frame, unless one unusual frame has made it large.
func reuse[T any](s []T) []T {
	const maxKept = 2 * maxElements
	if cap(s) > maxKept {
		return nil
	}
	clear(s)
	return s[:0]
}

// A fault is why input is rejected.
type fault struct {
	reason schema.RejectReason
	detail string
}

func faultf(reason schema.RejectReason, format string, args ...any) *fault {
	return &fault{reason: reason, detail: fmt.Sprintf(format, args...)}
}

// unreadable returns the fault of a frame that no mapping could make use of, or nil.
func unreadable(f Frame) *fault {
	switch {
	case f.Dropped > 0:
		return faultf(schema.RejectTooLarge, "the frame is over the limit of %d bytes", len(f.Data))
	case !utf8.Valid(f.Data):
		return faultf(schema.RejectInvalidUTF8, "the frame is not UTF-8")
	case rawjson.TooDeep(f.Data):
		return faultf(schema.RejectTooDeep, "the frame nests deeper than %d levels", rawjson.MaxDepth)
	}
	return nil
}

// decodeValue fills item from a frame whose one value is in the shape that the field map describes.
func (d *Decoder) decodeValue(item *Item, f Frame, value []byte) {
	err := d.picker.pick(f.Data) // first, so that even an unreadable frame may give its sid
	fault := unreadable(f)
	if fault == nil && err != nil {
		fault = faultf(schema.RejectInvalidJSON, "%v", err)
	}
	if fault == nil {
		fault = d.build(item, value, value, f.Received)
	}
	if fault != nil {
		*item = d.rejection(f, d.pickedSID(), fault)
	}
}

func (d *Decoder) pickedSID() string { return string(appendSID(nil, d.picker.values[fieldSID])) }

// build makes item an event or a control frame, from the value that has just been picked.
func (d *Decoder) build(item *Item, object, original []byte, received time.Time) *fault {
	if object[0] != '{' {
		return faultf(schema.RejectMissingID, "the value is not a JSON object")
	}
	values := d.picker.values
	switch d.controlKind(object) {
	case errorReport:
		*item = d.errorReport(object)
		return nil
	case plainControl:
		*item = Item{Class: Control}
		return nil
	}
	switch {
	case !present(values[fieldID]) && !present(values[fieldSID]):
		return faultf(schema.RejectNotAnEvent, "nothing is at fields.id, and this is no control frame")
	case len(original) > d.opts.MaxRecord:
		return faultf(schema.RejectTooLarge, "the frame is over the stream's limit of %d bytes", d.opts.MaxRecord)
	}

	e := &item.Event
	d.fill(e, original)
	switch {
	case e.Subject == "":
		return faultf(schema.RejectMissingID, "fields.id leads to no number and no text")
	case !safeType(strings.TrimPrefix(e.Type, typePrefix)):
		return faultf(schema.RejectUnsafeType, "fields.type leads to nothing that can be a subject")
	case !d.fits(e):
		return faultf(schema.RejectTooLarge, "the record is over the stream's limit of %d bytes", d.opts.MaxRecord)
	}
	e.Data.ReceivedAt = received.Truncate(time.Millisecond)
	return nil
}

// controlKind looks at the value that has just been picked.
func (d *Decoder) controlKind(value []byte) controlKind {
	if !mayBeControl(d.picker.values) {
		return notControl
	}
	return classify(value, d.picker.values)
}

// errorReport keeps the start of a report, which goes to the log.
func (d *Decoder) errorReport(frame []byte) Item {
	const maxReport = 4 << 10
	report := d.opts.Scrubber.nonEvent(frame)
	return Item{Class: Control, ErrorReport: report[:min(len(report), maxReport)]}
}

// rejection derives the record's id from the input, so that the same input is
// recognised when a replay brings it again.
func (d *Decoder) rejection(f Frame, sid string, fault *fault) Item {
	data := d.opts.Scrubber.nonEvent(f.Data)
	item := Item{Class: Rejected, Rejection: schema.RejectedData{
		Reason: fault.reason, Detail: fault.detail, Position: sid, Size: int64(len(data)) + f.Dropped, Bytes: data,
	}}
	item.Event.ID = "rejected:" + digest(data)
	item.Event.Data.Position = sid
	return item
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:16])
}
