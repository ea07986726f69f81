package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/schema"
)

// waitCheckInterval is how often a tool that waits for a source looks at the source's state.
const waitCheckInterval = 3 * time.Second

// A commandResult is what `refetch` and `rejected retry` print with --json.
type commandResult struct {
	Source string `json:"source"`
	ingest.Result
}

// send gives a command to the owner of a source, which must be of this kind.
func (s sourceArg) send(ctx context.Context, a *app, broker *publish.Broker, kind schema.Kind, c ingest.Command) (commandResult, error) {
	info, err := s.find(ctx, a, broker)
	if err != nil {
		return commandResult{}, err
	}
	if info.Kind != kind {
		return commandResult{}, fmt.Errorf("%s is a source of kind %s, and this command is for the kind %s", s.Name, info.Kind, kind)
	}
	stopExplaining := s.explainWaits(ctx, a, broker)
	defer stopExplaining()
	result, err := broker.Send(ctx, s.Name, c)
	switch {
	case errors.Is(err, publish.ErrNoOwner):
		err = fmt.Errorf("no gateway runs %s: start `feedgate run`, then try again", s.Name)
	case err != nil && ctx.Err() != nil:
		err = fmt.Errorf("%w: the gateway goes on with the command if it has received it", context.Cause(ctx))
	case err != nil:
		err = fmt.Errorf("%s: %w", s.Name, err)
	}
	return commandResult{Source: s.Name, Result: result}, err
}

// explainWaits prints the source's problem whenever it has a new one, until
// stop is called. A command waits for as long as its source is failing or held back.
func (s sourceArg) explainWaits(ctx context.Context, a *app, broker *publish.Broker) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		shown := ""
		for retry.Sleep(ctx, waitCheckInterval) == nil {
			info, err := s.find(ctx, a, broker)
			if err == nil && info.State != status.Running && info.Problem != "" && info.Problem != shown {
				a.notef("%s is %s: %s", s.Name, info.State, info.Problem)
				shown = info.Problem
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}
