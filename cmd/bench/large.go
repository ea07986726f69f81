package main

import (
	"context"
	"fmt"
	"time"

	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish"
)

// large fills one stream, and times what people do with it.
type large struct {
	Setup   setup `embed:""`
	Records int   `help:"Records in the stream." default:"5000000"`
}

func (c *large) Run(ctx context.Context, b *bench) error {
	return b.withRig(ctx, c.Setup, func(r *rig) error {
		s := &largeStream{rig: r, feeds: []feed{r.newFeed("main", xtest.Options{FrameSize: 1000, Accounts: 500})}}
		if err := s.start(ctx); err != nil {
			return err
		}
		s.feeds[0].Publish(c.Records)
		if err := r.await(ctx, "X", c.Records); err != nil {
			return err
		}
		if _, err := b.repeat(func(t *table) error { return s.round(ctx, t) }); err != nil {
			return err
		}
		return feedgate("").verify(ctx, r, s.feeds...)
	})
}

type largeStream struct {
	*rig
	feeds   []feed
	gateway *process
}

func (s *largeStream) start(ctx context.Context) (err error) {
	s.gateway, err = feedgate("").connect(ctx, s.rig, s.feeds...)
	return err
}

func (s *largeStream) records() (n int) {
	for _, f := range s.feeds {
		n += f.Len()
	}
	return n
}

func (s *largeStream) round(ctx context.Context, t *table) error {
	restart := func() error { return s.start(ctx) }
	stop := func() error { s.gateway.Stop(); return s.hungUp(ctx) }
	for _, step := range []step{
		{"start after a clean stop", stop, restart},
		{"start after kill -9 under load", func() error { return s.crash(ctx) }, restart},
		{"start with a new source", func() error {
			s.feeds = append(s.feeds, s.newFeed(fmt.Sprint("new", len(s.feeds)), xtest.Options{}))
			return stop()
		}, restart},
		{"status", nil, func() error { return s.lines(ctx, 1, "status") }},
		{"cursor show", nil, func() error { return s.lines(ctx, 1, "cursor", "show", "main") }},
		{"rejected list", nil, func() error { return s.lines(ctx, 0, "rejected", "list", "--json") }},
		{"rejected retry", nil, func() error { return s.lines(ctx, 1, "rejected", "retry", "main") }},
		{"erase --dry-run", nil, func() error { return s.lines(ctx, 1, "erase", "main", "--author=783214", "--dry-run", "--json") }},
		{"GET /", nil, func() error { return s.gateway.fetch(ctx, "/") }},
		{"GET /metrics", nil, func() error { return s.gateway.fetch(ctx, "/metrics") }},
		{"tail, first record of history", nil, func() error { return s.lines(ctx, 1, "tail", "--since=24h", "--json") }},
		{"tail --json, all of history", nil, func() error { return s.lines(ctx, s.records(), "tail", "--since=24h", "--json") }},
		{"tail, all of history", nil, func() error { return s.lines(ctx, s.records(), "tail", "--since=24h") }},
	} {
		if err := step.measure(t); err != nil {
			return err
		}
		if err := s.await(ctx, "X", s.records()); err != nil {
			return err
		}
	}
	return nil
}

// crash kills the gateway in a burst, and waits out its lease.
func (s *largeStream) crash(ctx context.Context) error {
	before := s.records()
	s.feeds[0].Publish(150000)
	if err := s.await(ctx, "X", before+100000); err != nil {
		return err
	}
	s.gateway.Kill()
	return retry.Sleep(ctx, publish.DefaultLease+time.Second)
}

// hungUp waits until no feed could take the old socket for the new one.
func (s *largeStream) hungUp(ctx context.Context) error {
	for _, f := range s.feeds {
		for f.Stats().Sockets > 0 {
			if err := retry.Sleep(ctx, time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}
