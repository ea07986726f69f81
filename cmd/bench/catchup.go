package main

import (
	"context"
	"time"

	"github.com/feedgate/feedgate/ingest/x/xtest"
)

// catchup times a gateway from its start until it has a backlog stored.
type catchup struct {
	Setup  setup `embed:""`
	Events int   `help:"Events missed while the gateway was down." default:"100000"`
}

func (c *catchup) Run(ctx context.Context, b *bench) error {
	const before = 10
	who := feedgate("")
	_, err := b.repeat(func(t *table) error {
		return b.withRig(ctx, c.Setup, func(r *rig) error {
			f := r.newFeed("main", xtest.Options{FrameSize: 1000})
			p, err := who.connect(ctx, r, f)
			if err != nil {
				return err
			}
			f.Publish(before)
			if err := r.await(ctx, "X", before); err != nil {
				return err
			}
			p.Stop()
			f.Publish(c.Events)
			err = r.load(ctx, t, "catch-up", "X", before+c.Events, func() (*process, time.Duration, error) {
				p, err := who.start(r, []feed{f})
				return p, 0, err
			})
			if err != nil {
				return err
			}
			return who.verify(ctx, r, f)
		})
	})
	return err
}
