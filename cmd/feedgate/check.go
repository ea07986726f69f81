package main

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/feedgate/feedgate/internal/rawjson"
)

type checkCommand struct {
	sourceFlags
	Frames string `placeholder:"FILE" help:"Print the records that the frames in this file would become."`
	Name   string `arg:"" optional:"" help:"With --frames, the feed whose mapping to use."`
}

// Validate is called by the parser.
func (c *checkCommand) Validate() error {
	if (c.Frames == "") != (c.Name == "") {
		return errors.New("give both --frames FILE and a feed's name, or neither")
	}
	return nil
}

func (*checkCommand) Help() string {
	return "Reads the file, its variables and its secret files as `run` would, and connects to nothing. " +
		"To try the broker and the sources, use `feedgate doctor`. " +
		"With --frames, it fails if a frame would be rejected.\n\n" + examples(
		"feedgate check --config feedgate.yaml",
		"feedgate check --config feedgate.yaml --frames frames.jsonl main",
	)
}

func (c *checkCommand) Run(a *app) error {
	if err := a.loadSources(c.sourceFlags); err != nil {
		return err
	}
	if c.Frames != "" {
		return c.checkFrames(a)
	}
	broker := "context " + a.config.NATS.Context
	switch nats := a.config.NATS; {
	case nats.UsesEmbedded():
		dir, err := filepath.Abs(a.config.Embedded.DataDir)
		if err != nil {
			return err
		}
		broker = fmt.Sprintf("embedded on %s, with its data in %s", a.config.Embedded.Listen, dir)
	case nats.URL != "":
		broker = a.redactor.Replace(nats.URL)
	}
	rows := [][]string{{"nats", broker}, {"http", a.config.HTTP}}
	if a.config.WebhookListen != "" {
		rows = append(rows, []string{"webhooks", a.config.WebhookListen})
	}
	for _, s := range a.config.Sources {
		rows = append(rows, []string{string(s.Kind.Name), s.Name()})
	}
	_, err := fmt.Fprintf(a.out, "%s is valid.\n\n%s", cmp.Or(a.config.File, "The config"), table(rows...))
	return err
}

func (c *checkCommand) checkFrames(a *app) error {
	feed, err := a.newFeed(c.Name)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(c.Frames)
	if err != nil {
		return err
	}
	printer := &previewPrinter{app: a, preview: feed.NewPreview()}
	for len(text) > 0 {
		var frame []byte
		frame, text = cutFrame(text)
		if err := printer.print(frame); err != nil {
			return err
		}
	}
	printer.summarise()
	if printer.rejections > 0 {
		return fmt.Errorf("%s: not every frame is usable: change `fields` or `jq` of %s, and check again", c.Frames, c.Name)
	}
	return nil
}

// cutFrame takes one line, or more if a JSON object begins on it and goes on,
// as in a frame that its provider indents.
func cutFrame(text []byte) (frame, rest []byte) {
	end := 0
	if text[0] == '{' {
		object, _ := jsontext.NewDecoder(bytes.NewBuffer(text), rawjson.Lenient).ReadValue() // broken JSON is one line
		end = len(object)
	}
	tail, rest, _ := bytes.Cut(text[end:], []byte("\n"))
	return text[:end+len(tail)], rest
}
