package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/retry"
)

// fleet runs many sources in one gateway, and restarts the broker beneath them.
type fleet struct {
	Setup  setup `embed:""`
	Forums int   `help:"Forums to read." default:"1000"`
	Feeds  int   `help:"Feeds to read." default:"100"`
}

func (c *fleet) Run(ctx context.Context, b *bench) error {
	if c.Setup.Embedded {
		return errors.New("fleet restarts the broker, so it needs an external one")
	}
	_, err := b.repeat(func(t *table) error {
		return b.withRig(ctx, c.Setup, func(r *rig) error {
			run := &fleetRun{rig: r, table: t}
			return run.measure(ctx, c.Forums, c.Feeds)
		})
	})
	return err
}

// A fleetRun is one round of the measurement.
type fleetRun struct {
	rig     *rig
	table   *table
	forums  []*discoursetest.Forum
	feeds   []feed
	gateway *process
	// waves counts how often every source has been given one new record.
	waves int
}

func (f *fleetRun) measure(ctx context.Context, forums, feeds int) error {
	if err := f.start(ctx, forums, feeds); err != nil {
		return err
	}
	for _, step := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"a record from each source", f.wave},
		{"GET /", f.endpoint("/")},
		{"GET /metrics", f.endpoint("/metrics")},
		{"GET /status", f.endpoint("/status")},
		{"status", f.tool("status")},
		{"check", f.tool("check")},
		{"restart the broker, and a record from each", f.restartBroker},
	} {
		start := time.Now()
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		f.table.add(step.name, colSeconds, time.Since(start).Seconds())
		_, peak, err := f.gateway.usage()
		if err != nil {
			return err
		}
		f.table.add(step.name, colMemory, peak)
	}
	return feedgate("").verify(ctx, f.rig, f.feeds...)
}

// start returns once the gateway follows every forum and feed.
func (f *fleetRun) start(ctx context.Context, forums, feeds int) (err error) {
	var forumConfig string
	f.forums, forumConfig = f.rig.newForums(forums)
	for i := range feeds {
		f.feeds = append(f.feeds, f.rig.newFeed(fmt.Sprint("feed", i), xtest.Options{Seed: uint64(i), FrameSize: 1000}))
	}
	f.gateway, err = f.rig.startFeedgate(forumConfig + f.rig.feedsConfig("", f.feeds...))
	if err != nil {
		return err
	}
	for _, feed := range f.feeds {
		if err := feed.WaitConnected(ctx); err != nil {
			return err
		}
	}
	for _, forum := range f.forums {
		for forum.Requests().Pages == 0 {
			if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
				return err
			}
		}
	}
	return retry.Sleep(ctx, 15*time.Second) // for each forum's first look at its history
}

// wave gives every source one new record, and waits until all are stored.
func (f *fleetRun) wave(ctx context.Context) error {
	f.waves++
	for _, forum := range f.forums {
		forum.Post()
	}
	for _, feed := range f.feeds {
		feed.Publish(1)
	}
	if err := f.rig.await(ctx, "X", f.waves*len(f.feeds)); err != nil {
		return err
	}
	return f.rig.await(ctx, "DISCOURSE", f.waves*len(f.forums))
}

func (f *fleetRun) restartBroker(ctx context.Context) error {
	for _, server := range f.rig.servers {
		server.Stop()
	}
	for _, server := range f.rig.servers {
		if err := server.Start(); err != nil {
			return err
		}
	}
	return f.wave(ctx)
}

func (f *fleetRun) endpoint(path string) func(context.Context) error {
	return func(ctx context.Context) error { return f.gateway.fetch(ctx, path) }
}

func (f *fleetRun) tool(command string) func(context.Context) error {
	return func(ctx context.Context) error { return f.rig.runTool(ctx, command) }
}
