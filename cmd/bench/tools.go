package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/internal/retry"
)

// tools times the commands and endpoints that large and fleet leave out. Run it
// at several sizes to see how each grows.
type tools struct {
	Setup setup `embed:""`
	Size  int   `help:"Forums, and posts to read again. There are 100 times as many frames." default:"100"`
}

const (
	framesPerSize = 100
	webhookSecret = "benchmark-secret"
	// wrongFields has every frame rejected.
	wrongFields = "fields: {id: nothing}"
)

func (c *tools) Run(ctx context.Context, b *bench) error {
	_, err := b.repeat(func(t *table) error {
		return b.withRig(ctx, c.Setup, func(r *rig) error { return newToolsRun(r, c.Size).measure(ctx, t) })
	})
	return err
}

// A toolsRun is one round of the measurement.
type toolsRun struct {
	*rig
	size, frames int
	feed         feed
	// forum has its history stored. forumConfig is its entry in the config's list.
	forum       *discoursetest.Forum
	forumConfig string
	webhookAddr string
	gateway     *process
	reloads     int
}

func newToolsRun(r *rig, size int) *toolsRun {
	forum := discoursetest.New(discoursetest.Options{History: size, WebhookSecret: webhookSecret})
	return &toolsRun{
		rig: r, size: size, frames: size * framesPerSize,
		feed:  r.newFeed("main", xtest.Options{FrameSize: 1000, NonASCII: true, CreatesOnly: true}),
		forum: forum, webhookAddr: natstest.FreeAddr(),
		forumConfig: fmt.Sprintf("  - {name: busy, url: %q, ca: %q, backfill: true, requests_per_minute: 1000000, webhook_secret: %s}\n",
			r.serve(forum), r.ca, webhookSecret),
	}
}

func (s *toolsRun) measure(ctx context.Context, t *table) error {
	framesFile := filepath.Join(s.dir, "frames.jsonl")
	_, quietForums := s.newForums(s.size)
	for _, step := range []step{
		{"capture", func() error { return s.writeConfig(natstest.FreeAddr(), s.feedsConfig("", s.feed)) }, func() error { return s.capture(ctx) }},
		{"capture --records", nil, func() error { return s.capture(ctx, "--records") }},
		{"check --frames", func() error { return s.writeFrames(framesFile) }, func() error {
			return s.lines(ctx, s.frames, "check", "--frames", framesFile, "main")
		}},
		{"rejected list --json", func() error { return s.startRejecting(ctx) }, func() error { return s.lines(ctx, s.frames, "rejected", "list", "--json") }},
		{"reload, adding the forums", nil, func() error { return s.reload(ctx, s.sources(quietForums, wrongFields)) }},
		{"reload, changing one source", nil, func() error { return s.reload(ctx, s.sources(quietForums, "")) }},
		{"rejected retry, storing all", nil, func() error {
			if err := s.runTool(ctx, "rejected", "retry", "main"); err != nil {
				return err
			}
			return s.await(ctx, "X", 2*s.frames)
		}},
		{"refetch", s.editAll, func() error { return s.refetch(ctx) }},
		{"webhooks, until stored", s.editAll, func() error { return s.callWebhooks(ctx) }},
		{"doctor", nil, func() error { return s.runTool(ctx, "doctor") }},
		{"GET /healthz", nil, func() error { return s.gateway.fetch(ctx, "/healthz") }},
		{"GET /readyz", nil, func() error { return s.gateway.fetch(ctx, "/readyz") }},
	} {
		if err := step.measure(t); err != nil {
			return err
		}
	}
	return nil
}

// sources takes the start of the list of forums, and the feed's extra keys.
func (s *toolsRun) sources(forums, feedKeys string) string {
	return "webhook_listen: " + s.webhookAddr + "\n" + forums + s.forumConfig + s.feedsConfig(feedKeys, s.feed)
}

func (s *toolsRun) capture(ctx context.Context, flags ...string) error {
	s.feed.Drop() // the last capture's socket must not pass for this one's
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.lines(ctx, s.frames, append([]string{"capture", "main"}, flags...)...) })
	if s.feed.WaitConnected(ctx) == nil {
		s.feed.Publish(s.frames)
	}
	return group.Wait()
}

func (s *toolsRun) writeFrames(file string) error {
	var lines []byte
	for i := range s.frames {
		lines = fmt.Appendf(lines, "%s\n", s.feed.Frame(i))
	}
	return os.WriteFile(file, lines, 0o600)
}

// startRejecting returns once the gateway has stored the forum's history, and rejected a burst.
func (s *toolsRun) startRejecting(ctx context.Context) (err error) {
	s.feed.Drop()
	s.gateway, err = s.startFeedgate(s.sources("discourse:\n", wrongFields))
	if err != nil {
		return err
	}
	if err := s.feed.WaitConnected(ctx); err != nil {
		return err
	}
	s.feed.Publish(s.frames)
	if err := s.await(ctx, "X", s.frames); err != nil {
		return err
	}
	return s.await(ctx, "DISCOURSE", s.size)
}

func (s *toolsRun) reload(ctx context.Context, sources string) error {
	if err := s.writeConfig(s.gateway.http, sources); err != nil {
		return err
	}
	s.gateway.Signal(syscall.SIGHUP)
	s.reloads++
	applied := fmt.Appendf(nil, "config_reloads_total{result=\"applied\"} %d\n", s.reloads)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		metrics, err := s.gateway.get(ctx, "/metrics")
		if err != nil || bytes.Contains(metrics, applied) {
			return err
		}
		if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}

// editAll leaves only its own webhook calls in the forum's queue.
func (s *toolsRun) editAll() error {
	s.forum.Webhooks()
	for _, post := range s.forum.Visible(false) {
		s.forum.Edit(post.ID)
	}
	return nil
}

func (s *toolsRun) refetch(ctx context.Context) error {
	args := []string{"refetch", "busy"}
	for _, post := range s.forum.Visible(false) {
		args = append(args, strconv.FormatInt(post.ID, 10))
	}
	if err := s.runTool(ctx, args...); err != nil {
		return err
	}
	return s.await(ctx, "DISCOURSE", 2*s.size)
}

func (s *toolsRun) callWebhooks(ctx context.Context) error {
	for _, call := range s.forum.Webhooks() {
		request, err := call.Request(ctx, "http://"+s.webhookAddr+"/discourse/busy")
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("a call got %s", response.Status)
		}
	}
	return s.await(ctx, "DISCOURSE", 3*s.size)
}
