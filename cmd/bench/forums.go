package main

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/schema"
)

// backfill times a gateway from its start until it has a forum's history stored.
type backfill struct {
	Setup setup `embed:""`
	Posts int   `help:"Posts in the forum." default:"1000000"`
}

func (c *backfill) Run(ctx context.Context, b *bench) error {
	forum := discoursetest.New(discoursetest.Options{History: c.Posts})
	var ids []string
	for _, post := range forum.Visible(false) {
		ids = append(ids, schema.MsgID("/discourse/f", fmt.Sprint(post.ID, ":create")))
	}
	_, err := b.repeat(func(t *table) error {
		return b.withRig(ctx, c.Setup, func(r *rig) error {
			config := fmt.Sprintf("discourse: [{name: f, url: %q, ca: %q, backfill: true, requests_per_minute: 1000000}]", r.serve(forum), r.ca)
			err := r.load(ctx, t, "backfill", "DISCOURSE", len(ids), func() (*process, time.Duration, error) {
				p, err := r.startFeedgate(config)
				return p, 0, err
			})
			if err != nil {
				return err
			}
			if err := r.measureDisk(ctx, t, len(ids)); err != nil {
				return err
			}
			return r.verify(ctx, "DISCOURSE", true, ids)
		})
	})
	return err
}

// measureDisk compares the forum stream's files with the size of its records.
func (r *rig) measureDisk(ctx context.Context, t *table, posts int) error {
	if r.Embedded {
		return nil
	}
	stream, err := r.js.Stream(ctx, "DISCOURSE")
	if err != nil {
		return err
	}
	var onDisk int64
	err = filepath.WalkDir(r.servers[0].StreamDir("DISCOURSE"), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil { // the server replaces a file when it compresses it
			onDisk += info.Size()
		}
		return nil
	})
	t.add("backfill", "bytes/record", float64(stream.CachedInfo().State.Bytes)/float64(posts))
	t.add("backfill", "on disk", float64(onDisk)/float64(posts))
	return err
}

// idle measures quiet forums, and then checks that each is still being read.
type idle struct {
	Setup  setup         `embed:""`
	Forums int           `help:"Forums to read." default:"200"`
	For    time.Duration `help:"How long to measure." default:"60s"`
}

func (c *idle) Run(ctx context.Context, b *bench) error {
	_, err := b.repeat(func(t *table) error {
		return b.withRig(ctx, c.Setup, func(r *rig) error { return c.round(ctx, r, t) })
	})
	return err
}

// newForums serves n forums, and returns the config for reading them.
func (r *rig) newForums(n int) ([]*discoursetest.Forum, string) {
	forums := make([]*discoursetest.Forum, n)
	config := []byte("discourse:\n")
	for i := range forums {
		forums[i] = discoursetest.New(discoursetest.Options{Seed: uint64(i), History: 1000, RateLimits: true})
		config = fmt.Appendf(config, "  - {name: forum%d, url: %q, ca: %q}\n", i, r.serve(forums[i]), r.ca)
	}
	return forums, string(config)
}

func (c *idle) round(ctx context.Context, r *rig, t *table) error {
	forums, config := r.newForums(c.Forums)
	p, err := r.startFeedgate(config)
	if err == nil {
		err = retry.Sleep(ctx, 10*time.Second) // to leave the start out
	}
	if err != nil {
		return err
	}
	before, _, err := p.usage()
	if err == nil {
		err = retry.Sleep(ctx, c.For)
	}
	if err != nil {
		return err
	}
	after, peak, err := p.usage()
	if err != nil {
		return err
	}
	t.add("idle", "% of a core", 100*(after-before).Seconds()/c.For.Seconds())
	t.add("idle", colMemory, peak)

	start := time.Now()
	for _, forum := range forums {
		forum.Post()
	}
	err = r.await(ctx, "DISCOURSE", len(forums))
	t.add("idle", "seconds for a post on each", time.Since(start).Seconds())
	return err
}
