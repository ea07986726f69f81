package main

import (
	"context"
	"errors"
	"fmt"
)

type captureCommand struct {
	sourceArg
	Count   int  `short:"n" placeholder:"N" help:"Stop after this many frames."`
	Records bool `help:"Print the records that the frames would become."`
}

func (*captureCommand) Help() string {
	return "Shows what the feed really sends, to write `fields` or `jq`. It stores nothing and needs no broker. " +
		"If the provider allows one socket per key, stop the gateway first.\n\n" + examples(
		"feedgate capture main --config feedgate.yaml",
		"feedgate capture main --config feedgate.yaml -n 20 > frames.jsonl",
		"feedgate capture main --config feedgate.yaml --records",
	)
}

var errEnough = errors.New("captured enough")

func (c *captureCommand) Run(ctx context.Context, a *app) error {
	if err := a.load(c.sourceFlags); err != nil {
		return err
	}
	feed, err := a.newFeed(c.Name)
	if err != nil {
		return err
	}
	out := a.exact()
	show := func(frame []byte) error {
		_, err := fmt.Fprintf(out, "%s\n", frame)
		return err
	}
	if c.Records {
		printer := &previewPrinter{app: a, preview: feed.NewPreview()}
		defer printer.summarise()
		show = printer.print
	}

	count := 0
	err = feed.Capture(ctx, func(frame []byte) error {
		if err := show(frame); err != nil {
			return err
		}
		count++
		if count == c.Count {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return untilStopped(ctx, err)
}
