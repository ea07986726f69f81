package main

import (
	"context"
	"errors"
	"sync"

	"github.com/feedgate/feedgate/publish"
)

var errClaimed = errors.New("a gateway is starting, and needs the data directory: run this command again")

// A tool is a command's work with the broker.
type tool func(context.Context, *app, *publish.Broker) error

// attach loads the config, and lends its broker to a tool. The tool learns only
// the names and kinds of the sources, so it runs without their variables and secrets.
func (a *app) attach(ctx context.Context, flags sourceFlags, use tool) error {
	a.input.SourceNamesOnly = true
	return a.attachWithSources(ctx, flags, use)
}

// attachWithSources is attach for a tool that makes a source. A tool that has the
// data directory open gives way to a gateway, even while its output is blocked.
func (a *app) attachWithSources(ctx context.Context, flags sourceFlags, use tool) error {
	if err := a.load(flags); err != nil {
		return err
	}
	broker, err := publish.Attach(ctx, a.config.Broker(a.quietLogger()))
	if err != nil {
		return err
	}
	if !broker.Offline() {
		defer broker.Close()
		return use(ctx, a, broker)
	}

	var watching sync.WaitGroup
	defer watching.Wait()
	watch, done := context.WithCancel(context.WithoutCancel(ctx))
	defer done()
	ctx, evict := context.WithCancelCause(ctx)
	watching.Go(func() {
		broker.AwaitClaim(watch)
		evict(errClaimed)
		broker.Close()
	})
	err = use(ctx, a, broker)
	if err != nil && errors.Is(context.Cause(ctx), errClaimed) {
		return errClaimed
	}
	return err
}

// noteOffline says why a command that would wait for news does not.
func (a *app) noteOffline(broker *publish.Broker) {
	if broker.Offline() {
		a.notef("No gateway is running; this is what %s holds.", broker.URL())
	}
}
