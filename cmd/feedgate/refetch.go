package main

import (
	"context"
	"fmt"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/schema"
)

type refetchCommand struct {
	sourceArg
	PostIDs []int64 `arg:"" name:"post-id" help:"The ids of the posts, as in a record's data.post_id."`
	JSON    bool    `help:"Print the counts as one line of JSON."`
}

func (*refetchCommand) Help() string {
	return "The gateway that runs the forum does the reading, within the forum's request budget.\n\n" + examples(
		"feedgate refetch meta 1500001",
		"feedgate refetch meta 1500001 1500002 --json",
	)
}

func (c *refetchCommand) Validate() error {
	for _, id := range c.PostIDs {
		if id <= 0 {
			return fmt.Errorf("%d is no post id: those start at 1", id)
		}
	}
	return nil
}

func (c *refetchCommand) Run(ctx context.Context, a *app) error {
	return a.attach(ctx, c.sourceFlags, c.run)
}

func (c *refetchCommand) run(ctx context.Context, a *app, broker *publish.Broker) error {
	result, err := c.send(ctx, a, broker, schema.KindDiscourse, ingest.Command{Refetch: &ingest.Refetch{PostIDs: c.PostIDs}})
	if err != nil {
		return err
	}
	if c.JSON {
		return a.printJSON(result)
	}
	_, err = fmt.Fprintf(a.out, "%s: %d stored, %d unchanged, %d rejected.\n", c.Name, result.Stored, result.Unchanged, result.Rejected)
	return err
}
