package main

import (
	"context"
	"fmt"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/schema"
)

type rejectedRetryCommand struct {
	sourceArg
	Since time.Duration `placeholder:"24h" help:"Retry only the input that was stored within this time."`
	JSON  bool          `help:"Print the counts as one line of JSON."`
}

func (*rejectedRetryCommand) Help() string {
	return "The gateway that runs the feed converts the input under its present config, so reload it first. " +
		"Running this twice stores nothing twice, and the rejected records stay.\n\n" + examples(
		"feedgate rejected retry main",
		"feedgate rejected retry main --since 24h --json",
	)
}

func (c *rejectedRetryCommand) Run(ctx context.Context, a *app) error {
	return a.attach(ctx, c.sourceFlags, c.run)
}

func (c *rejectedRetryCommand) run(ctx context.Context, a *app, broker *publish.Broker) error {
	var retry ingest.Retry
	if c.Since != 0 {
		retry.Since = time.Now().Add(-c.Since)
	}
	result, err := c.send(ctx, a, broker, schema.KindX, ingest.Command{Retry: &retry})
	if err != nil {
		return err
	}
	if c.JSON {
		return a.printJSON(result)
	}
	_, err = fmt.Fprintf(a.out, "%s: %d stored, %d already there or superseded, %d still rejected.\n", c.Name, result.Stored, result.Unchanged, result.Rejected)
	return err
}
