package x

import (
	"math"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/resume"
	"github.com/feedgate/feedgate/schema"
)

// previewMaxRecord is the message limit of a NATS server with default settings.
const previewMaxRecord = 1 << 20

// A Preview shows what a new source would make of frames. It needs neither the
// feed nor a broker, and is not safe for concurrent use.
type Preview struct {
	origin  ingest.Origin
	decoder *decode.Decoder
	memory  *resume.Memory
}

// An Outcome is what became of one thing in a frame.
type Outcome struct {
	// Record is what would be stored. It is nil for a control frame and for a repeat.
	Record []byte
	// Rejection is set if Record is a rejected record.
	Rejection *schema.RejectedData
	// RepeatOf is the record id of an event that is dropped as a repeat.
	RepeatOf string
	// ErrorReport is the text of a control frame that reports an error.
	ErrorReport string
}

// NewPreview returns a preview that has seen no frames.
func (s *Source) NewPreview() *Preview {
	return &Preview{origin: s.monitor.Origin, decoder: s.newDecoder(previewMaxRecord), memory: resume.NewMemory(s.resume)}
}

// Convert takes the next frame.
func (p *Preview) Convert(frame []byte) []Outcome {
	items := p.decoder.Decode(decode.Frame{Data: frame, Received: time.Now()})
	outcomes := make([]Outcome, len(items))
	for i := range items {
		outcomes[i] = p.outcome(&items[i])
	}
	return outcomes
}

func (p *Preview) outcome(item *decode.Item) Outcome {
	switch item.Class {
	case decode.Control:
		return Outcome{ErrorReport: string(item.ErrorReport)}
	case decode.Rejected:
		// With no object store, all of the input stays in the record.
		record := p.origin.Rejected(item.Event.ID, item.Rejection, ingest.Limits{MaxRecord: math.MaxInt})
		return Outcome{Record: record.Body, Rejection: new(item.Rejection)}
	}
	position := item.SID()
	isNew := p.memory.Admit(&item.Event)
	if !isNew {
		return Outcome{RepeatOf: item.Event.ID}
	}
	item.Event.Data.Position = position // Admit clears it
	return Outcome{Record: item.Event.AppendJSON(nil)}
}
