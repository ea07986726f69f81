// Package decode turns a feed's frames into events and rejections. The result
// depends on the frame alone, so a replayed frame decodes as it did before.
package decode

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

// Options configure a [Decoder].
type Options struct {
	// Source is the source attribute of the records.
	Source string
	Fields Fields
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
	// Control is a hello, a heartbeat or an error report. It has no record and no position.
	Control
	// Unknown has no id and no sid, yet does not look like a control frame.
	Unknown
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
}

// SID is the item's position in the provider's log, or empty if it has none.
func (i *Item) SID() string { return i.Event.Data.Position }

// Size is about how much memory a clone of the item takes.
func (i *Item) Size() int { return len(i.Event.Data.Original) + len(i.Rejection.Bytes) }

// Clone returns a copy that outlives the frame and the next call to Decode.
func (i *Item) Clone() *Item {
	clone := *i
	clone.Event.Data.Original = bytes.Clone(i.Event.Data.Original)
	clone.Rejection.Bytes = bytes.Clone(i.Rejection.Bytes)
	clone.ErrorReport = bytes.Clone(i.ErrorReport)
	return &clone
}

// A Decoder decodes the frames of one feed. It is not safe for concurrent use.
type Decoder struct {
	opts   Options
	picker *picker

	// These are reused from frame to frame.
	items   []Item
	scratch []byte
}

// New returns a decoder. The fields must be valid.
func New(opts Options) *Decoder {
	return &Decoder{opts: opts, picker: newPicker(opts.Fields.paths())}
}

// Decode returns what a frame held, in order. A frame with no event gives one
// item that says why. The items point into f.Data, and are valid until the next call.
func (d *Decoder) Decode(f Frame) []Item {
	f.Data = d.opts.Scrubber.event(f.Data)
	d.items = append(d.items[:0], Item{})
	d.decodeValue(&d.items[0], f)
	return d.items
}

// decodeValue fills item from one JSON value in the shape that the field map describes.
func (d *Decoder) decodeValue(item *Item, f Frame) {
	err := d.picker.pick(f.Data)
	values := d.picker.values
	reject := func(reason schema.RejectReason, format string, args ...any) {
		*item = d.rejection(f, reason, fmt.Sprintf(format, args...))
	}
	switch {
	case f.Dropped > 0:
		reject(schema.RejectTooLarge, "the frame is over the limit of %d bytes", len(f.Data))
	case !utf8.Valid(f.Data):
		reject(schema.RejectInvalidUTF8, "the frame is not UTF-8")
	case rawjson.TooDeep(f.Data):
		reject(schema.RejectTooDeep, "the frame nests deeper than %d levels", rawjson.MaxDepth)
	case errors.Is(err, errNotObject):
		reject(schema.RejectMissingID, "%v", err)
	case err != nil:
		reject(schema.RejectInvalidJSON, "the JSON breaks after byte %d", d.picker.decoder.InputOffset())
	case !present(values[fieldID]) && !present(values[fieldSID]):
		*item = d.control(f.Data)
	case len(f.Data) > d.opts.MaxRecord:
		reject(schema.RejectTooLarge, "the frame is over the stream's limit of %d bytes", d.opts.MaxRecord)
	}
	if item.Class != Event {
		return
	}

	e := &item.Event
	d.fill(e, trimSpace(f.Data))
	switch {
	case strings.TrimSpace(e.Subject) == "": // CloudEvents readers refuse a blank subject
		reject(schema.RejectMissingID, "fields.id leads to no number and no text")
	case !safeType(strings.TrimPrefix(e.Type, typePrefix)):
		reject(schema.RejectUnsafeType, "fields.type leads to nothing that can be a subject")
	case !d.fits(e):
		reject(schema.RejectTooLarge, "the record is over the stream's limit of %d bytes", d.opts.MaxRecord)
	default:
		e.Data.ReceivedAt = f.Received.Truncate(time.Millisecond)
	}
}

// rejection derives the record's id from the input, so that the same input is
// recognised when a replay brings it again.
func (d *Decoder) rejection(f Frame, reason schema.RejectReason, detail string) Item {
	sid := string(appendSID(nil, d.picker.values[fieldSID]))
	data := d.opts.Scrubber.nonEvent(f.Data)
	item := Item{Class: Rejected, Rejection: schema.RejectedData{
		Reason: reason, Detail: detail, Position: sid, Size: int64(len(data)) + f.Dropped, Bytes: data,
	}}
	item.Event.ID = "rejected:" + digest(data)
	item.Event.Data.Position = sid
	return item
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:16])
}
