package main

import (
	"context"
	"time"

	"github.com/feedgate/feedgate/ingest/x/xtest"
)

// share compares one gateway with two that write to the same stream.
type share struct {
	Setup  setup `embed:""`
	Events int   `help:"Events in the burst, over both feeds." default:"200000"`
}

func (c *share) Run(ctx context.Context, b *bench) error {
	_, err := b.repeat(func(t *table) error {
		for _, apart := range []bool{false, true} {
			if err := b.withRig(ctx, c.Setup, func(r *rig) error { return c.round(ctx, r, t, apart) }); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

func (c *share) round(ctx context.Context, r *rig, t *table, apart bool) error {
	who, opts := feedgate(""), xtest.Options{FrameSize: 1000}
	feeds := []feed{r.newFeed("a", opts), r.newFeed("b", opts)}
	row, deployments := "two feeds, one gateway", [][]feed{feeds}
	if apart {
		row, deployments = "two feeds, two gateways", [][]feed{feeds[:1], feeds[1:]}
	}
	for _, own := range deployments {
		if _, err := who.connect(ctx, r, own...); err != nil {
			return err
		}
	}
	start, each := time.Now(), c.Events/len(feeds)
	for _, f := range feeds {
		f.Publish(each)
	}
	if err := r.await(ctx, "X", each*len(feeds)); err != nil {
		return err
	}
	t.add(row, colRate, float64(each*len(feeds))/time.Since(start).Seconds())
	return who.verify(ctx, r, feeds...)
}
