package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/x/xtest"
)

// burst compares the contenders, in turn within each round.
type burst struct {
	Setup    setup `embed:""`
	Events   int   `help:"Events in a burst." default:"200000"`
	Size     int   `help:"Bytes in a frame." default:"1000"`
	NonASCII bool  `help:"Texts in several scripts, with emoji." name:"non-ascii"`
	Fields   bool  `help:"Give feedgate a field map of its own." xor:"mapping"`
	NoMedia  bool  `help:"Leave the frames' media unmapped. A 1 kB frame has six." xor:"mapping"`
	JQ       bool  `help:"Map each frame: with jq in feedgate, and with Bloblang in Bento." name:"jq" xor:"mapping"`
	Accounts int   `help:"Accounts that the events are about." default:"4"`
	Feeds    int   `help:"Feeds that share the burst." default:"1"`
	Latency  int   `help:"Seconds of latency measurement at 1,000 events/s; 0 skips it." default:"5"`
	Ceiling  bool  `help:"Also run the bare publisher, which needs a server from 2.14." default:"true" negatable:""`
}

const (
	bare   = "bare publisher"
	colP50 = "p50 µs"
	colP99 = "p99 µs"
)

func (c *burst) Run(ctx context.Context, b *bench) error {
	contenders := []contender{feedgate("")}
	if c.Fields {
		contenders[0] = feedgate("fields: {author_id: target.id, author_handle: target.screen_name, target_id: data.author.id, keyword: data.metrics.likes}")
	}
	if c.NoMedia {
		contenders[0] = feedgate("fields: {media: absent}")
	}
	mapping := ""
	if c.JQ {
		contenders[0] = feedgate(fmt.Sprintf("jq: %q", jqMapping))
		mapping = bloblangMapping
	}
	if b.Bento != "" {
		if c.Feeds > 1 || c.Setup.TLS || c.Setup.Embedded {
			return errors.New("--bento goes with one feed, no TLS and an external server")
		}
		contenders = append(contenders, bento(false, mapping), bento(true, mapping))
	}
	t, err := b.repeat(func(t *table) error {
		var record *jetstream.RawStreamMsg // one of feedgate's, for the bare publisher
		for _, who := range contenders {
			err := b.withRig(ctx, c.Setup, func(r *rig) error {
				if err := c.burst(ctx, r, t, who); err != nil || record != nil {
					return err
				}
				stream, err := r.js.Stream(ctx, "X")
				if err == nil {
					record, err = stream.GetMsg(ctx, 1)
				}
				return err
			})
			if err == nil && c.Latency > 0 {
				err = b.withRig(ctx, c.Setup, func(r *rig) error { return c.latency(ctx, r, t, who) })
			}
			if err != nil {
				return fmt.Errorf("%s: %w", who.name, err)
			}
		}
		if !c.Ceiling || c.Setup.Embedded {
			return nil
		}
		return b.withRig(ctx, c.Setup, func(r *rig) error { return c.ceiling(ctx, r, t, record) })
	})
	if err == nil {
		printRatios(t)
	}
	return err
}

func (c *burst) newFeed(r *rig, i int) feed {
	// Bento deduplicates on the id alone, so it would drop updates.
	return r.newFeed(fmt.Sprint("f", i), xtest.Options{Seed: uint64(i), FrameSize: c.Size, NonASCII: c.NonASCII, CreatesOnly: true, Accounts: c.Accounts})
}

func (c *burst) burst(ctx context.Context, r *rig, t *table, who contender) error {
	var feeds []feed
	for i := range c.Feeds {
		feeds = append(feeds, c.newFeed(r, i))
	}
	p, err := who.connect(ctx, r, feeds...)
	if err != nil {
		return err
	}
	each := c.Events / c.Feeds
	err = r.load(ctx, t, who.name, "X", each*c.Feeds, func() (*process, time.Duration, error) {
		cpu, _, err := p.usage()
		for _, f := range feeds {
			f.Publish(each)
		}
		return p, cpu, err
	})
	if err != nil {
		return err
	}
	return who.verify(ctx, r, feeds...)
}

func (c *burst) ceiling(ctx context.Context, r *rig, t *table, record *jetstream.RawStreamMsg) error {
	ids := make([]string, c.Events)
	for i := range ids {
		ids[i] = "/x/f0/ev" + strconv.Itoa(i) + ":create"
	}
	brokerBefore := r.brokerCPU()
	start := time.Now()
	if err := r.publishBare(ctx, record, ids); err != nil {
		return fmt.Errorf("%s: %w", bare, err)
	}
	t.add(bare, colRate, float64(c.Events)/time.Since(start).Seconds())
	t.add(bare, colBroker, float64((r.brokerCPU()-brokerBefore).Microseconds())/float64(c.Events))
	return r.verify(ctx, "X", true, ids)
}

// latency runs from the feed's writing of a frame to a JetStream consumer's callback.
func (c *burst) latency(ctx context.Context, r *rig, t *table, who contender) error {
	const warmUp = 500
	f := c.newFeed(r, 0)
	n := warmUp + 1000*c.Latency
	if _, err := who.connect(ctx, r, f); err != nil {
		return err
	}
	type arrival struct {
		id string
		at time.Time
	}
	arrivals := make(chan arrival, n)
	consumer, err := r.js.OrderedConsumer(ctx, "X", jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		arrivals <- arrival{at: time.Now(), id: msg.Headers().Get(jetstream.MsgIDHeader)}
	})
	if err != nil {
		return err
	}
	defer consuming.Stop()
	for i, ticks := 0, time.Tick(time.Millisecond); i < n; i++ {
		<-ticks
		f.Publish(1)
	}
	arrived := map[string]time.Time{}
	for range n {
		select {
		case a := <-arrivals:
			arrived[a.id] = a.at
		case <-time.After(time.Minute):
			return fmt.Errorf("the consumer got %d of %d records", len(arrived), n)
		}
	}
	var delays []float64
	for _, e := range f.Log()[warmUp:] {
		delays = append(delays, float64(arrived[who.msgID(f, e)].Sub(e.Time).Microseconds()))
	}
	t.add(who.name, colP50, quantile(delays, 0.5))
	t.add(who.name, colP99, quantile(delays, 0.99))
	return who.verify(ctx, r, f)
}

// printRatios compares feedgate with each other contender, round by round.
func printRatios(t *table) {
	ratios := &table{}
	for _, other := range t.rows[1:] {
		for _, column := range t.columns {
			ours := t.samples[cell{"feedgate", column}]
			theirs := t.samples[cell{other, column}]
			if len(ours) != len(theirs) {
				continue
			}
			for round := range ours {
				ratios.add("feedgate / "+other, column, ours[round]/theirs[round])
			}
		}
	}
	if len(ratios.rows) > 0 {
		fmt.Println()
		ratios.print()
	}
}
