package decode

import (
	"errors"
	"io"
	"strconv"

	"github.com/feedgate/feedgate/ingest/x/internal/jq"
	"github.com/feedgate/feedgate/schema"
)

// A Program is a compiled jq program. It is safe for concurrent use.
type Program = jq.Program

// Compile checks a program's text. The error says where a mistake is.
func Compile(text string) (*Program, error) { return jq.Compile(text) }

// maxCopies bounds the bytes that a batch takes in the stream when each of its
// records carries all of it, which grow with the square of its length.
const maxCopies = 256 << 20

// decodeByProgram adds the items of each JSON value in the frame.
func (d *Decoder) decodeByProgram(f Frame) {
	if fault := unreadable(f); fault != nil {
		d.items = append(d.items, d.rejection(f, "", fault))
		return
	}
	d.runner.Load(f.Data)
	for {
		value, raw, err := d.runner.Next()
		part := Frame{Data: raw, Received: f.Received}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			d.items = append(d.items, d.rejection(part, "", faultf(schema.RejectInvalidJSON, "the JSON is broken")))
			break
		}
		d.runProgram(value, part)
	}
	separateUpdates(d.items)
}

// runProgram adds the items of one value, whose bytes are f.Data.
func (d *Decoder) runProgram(value any, f Frame) {
	outputs, err := d.runner.Run(value)
	if err == nil {
		err = checkCopies(outputs, len(f.Data))
	}
	if err == nil && len(outputs) > 0 {
		d.addOutputs(outputs, f)
		return
	}
	// The value still has its place in the provider's log, which only the field map can now find.
	_ = d.picker.pick(f.Data) // the runner has parsed it
	if err == nil {
		d.items = append(d.items, d.withoutOutput(f.Data))
		return
	}
	sid := ""
	if d.controlKind(f.Data) == notControl {
		sid = d.pickedSID()
	}
	// The message can quote the value.
	d.items = append(d.items, d.rejection(f, sid, faultf(schema.RejectJQError, "%.200s", d.opts.Scrubber.All([]byte(err.Error())))))
}

// withoutOutput makes the item for the value that has just been picked.
func (d *Decoder) withoutOutput(value []byte) Item {
	switch d.controlKind(value) {
	case errorReport:
		return d.errorReport(value)
	case plainControl:
		return Item{Class: Control}
	}
	item := Item{Class: Control, Filtered: true}
	item.Event.Time = parseTime(text(d.picker.values[fieldTime]))
	item.Event.Data.Position = d.pickedSID()
	return item
}

// addOutputs rejects the provider's value, once, if any output is no event. A
// retry then runs the program on all of it, and stores what is still missing.
func (d *Decoder) addOutputs(outputs []jq.Output, f Frame) {
	rejected := false
	for _, output := range outputs {
		original := output.Original
		if original == nil {
			original = f.Data
		}
		var item Item
		_ = d.picker.pick(output.Value) // the runner writes only valid JSON
		fault := d.build(&item, output.Value, original, f.Received)
		switch {
		case fault == nil:
			d.items = append(d.items, item)
		case !rejected:
			rejected = true
			fault.detail = "in an output of jq, " + fault.detail
			d.items = append(d.items, d.rejection(f, d.pickedSID(), fault))
		}
	}
}

var errTooManyCopies = errors.New("each output would carry a copy of this large value: give each its own `original`")

func checkCopies(outputs []jq.Output, valueSize int) error {
	var copies int64
	for _, output := range outputs {
		if output.Original == nil {
			copies += int64(valueSize)
		}
	}
	if copies > maxCopies {
		return errTooManyCopies
	}
	return nil
}

// separateUpdates numbers the later updates that one frame has for an event.
// They share a sid or an original, and so would be dropped as repeats of the first.
func separateUpdates(items []Item) {
	if len(items) < 2 {
		return
	}
	earlier := map[string]int{}
	for i := range items {
		e := &items[i].Event
		if e.Data.Op != schema.OpUpdate {
			continue
		}
		earlier[e.ID]++
		if n := earlier[e.ID]; n > 1 {
			e.ID += "#" + strconv.Itoa(n)
		}
	}
}
