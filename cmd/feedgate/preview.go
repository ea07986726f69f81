package main

import (
	"encoding/json/jsontext"
	"fmt"

	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/ingest/x"
	"github.com/feedgate/feedgate/internal/rawjson"
)

// newFeed makes the configured source with this name, which must be a feed.
func (a *app) newFeed(name string) (*x.Source, error) {
	source, monitor, err := a.newSource(name)
	if err != nil {
		return nil, err
	}
	feed, ok := source.(*x.Source)
	if !ok {
		return nil, fmt.Errorf("%s is a %s source, which has no frames: name one under x, or try `feedgate doctor`", name, monitor.Origin.Kind)
	}
	return feed, nil
}

// A previewPrinter prints the records that frames would become, one a line on
// stdout. On stderr it says why a frame became no event.
type previewPrinter struct {
	app     *app
	preview *x.Preview

	frames, events, repeats, controls, rejections int
}

func (p *previewPrinter) print(frame []byte) error {
	p.frames++
	for _, outcome := range p.preview.Convert(frame) {
		p.count(outcome)
		if outcome.Record == nil {
			continue
		}
		record := jsontext.Value(outcome.Record)
		if err := record.Compact(rawjson.Lenient); err != nil { // its original may span lines
			return err
		}
		if _, err := fmt.Fprintf(p.app.out, "%s\n", []byte(record)); err != nil {
			return err
		}
	}
	return nil
}

func (p *previewPrinter) count(outcome x.Outcome) {
	var note string
	switch {
	case outcome.Rejection != nil:
		p.rejections++
		note = fmt.Sprintf("rejected as %s: %s", outcome.Rejection.Reason, outcome.Rejection.Detail)
	case outcome.Record != nil:
		p.events++
		return
	case outcome.RepeatOf != "":
		p.repeats++
		note = "dropped as a repeat: " + outcome.RepeatOf
	case outcome.ErrorReport != "":
		p.controls++
		note = "the feed reports an error: " + outcome.ErrorReport
	default:
		p.controls++
		note = "a control frame, which is not stored"
	}
	p.app.notef("frame %d: %s", p.frames, terminal.Line(note, maxCell))
}

func (p *previewPrinter) summarise() {
	p.app.notef("frames: %d, events: %d, repeats: %d, control: %d, rejected: %d", p.frames, p.events, p.repeats, p.controls, p.rejections)
}
