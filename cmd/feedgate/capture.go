package main

import (
	"context"
	"errors"
	"fmt"
)

type captureCommand struct {
	sourceArg
	Count int `short:"n" placeholder:"N" help:"Stop after this many frames."`
}

func (*captureCommand) Help() string {
	return "Shows what the feed really sends, to fill in `fields`. It stores nothing and needs no broker. " +
		"If the provider allows one socket per key, stop the gateway first.\n\n" + examples(
		"feedgate capture main --config feedgate.yaml",
		"feedgate capture main --config feedgate.yaml -n 20 > frames.jsonl",
	)
}

// A capturer is a source that has frames to show.
type capturer interface {
	Capture(ctx context.Context, each func(frame []byte) error) error
}

var errEnough = errors.New("captured enough")

func (c *captureCommand) Run(ctx context.Context, a *app) error {
	if err := a.load(c.sourceFlags); err != nil {
		return err
	}
	source, monitor, err := a.newSource(c.Name)
	if err != nil {
		return err
	}
	feed, ok := source.(capturer)
	if !ok {
		return fmt.Errorf("%s is a %s source, which has no frames: name one under x, or try `feedgate doctor`", c.Name, monitor.Origin.Kind)
	}
	out, count := a.exact(), 0
	err = feed.Capture(ctx, func(frame []byte) error {
		if _, err := fmt.Fprintf(out, "%s\n", frame); err != nil {
			return err
		}
		if count++; count == c.Count {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return untilStopped(ctx, err)
}
