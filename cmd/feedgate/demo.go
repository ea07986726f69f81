package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/cmd/internal/config"
	"github.com/feedgate/feedgate/cmd/internal/demo"
	"github.com/feedgate/feedgate/cmd/internal/gateway"
	"github.com/feedgate/feedgate/ingest/discourse"
	"github.com/feedgate/feedgate/ingest/x"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/inspect"
)

const (
	demoForum = "demo-forum"
	demoFeed  = "demo-feed"
)

type demoCommand struct {
	portFlags
	JSON bool `help:"Print each whole record on one line."`
}

func (*demoCommand) Help() string {
	return "Needs no network and keeps nothing. With --config it uses that file's nats, embedded and http settings, " +
		"but not its sources. It ignores $NATS_URL and $FEEDGATE_CONFIG, and refuses a broker that real sources have used.\n\n" + examples(
		"feedgate demo",
		"feedgate demo --http 127.0.0.1:9465 --listen 127.0.0.1:4223",
	)
}

func (c *demoCommand) Run(ctx context.Context, a *app) error {
	dir, err := os.MkdirTemp(a.input.Defaults("TMPDIR"), "feedgate-demo-")
	if err != nil {
		return fmt.Errorf("make the demo's data directory: %w: set TMPDIR to a writable place", err)
	}
	defer os.RemoveAll(dir)
	// No other variable counts: it could send made-up records to real subscribers.
	defaults := map[string]string{config.EnvDataDir: dir, config.EnvHTTP: a.input.Defaults(config.EnvHTTP)}
	a.input.Defaults = func(name string) string { return defaults[name] }
	c.overridePorts(&a.input)
	if err := a.load(sourceFlags{}); err != nil {
		return err
	}
	a.config.WebhookListen = "" // the real gateway may be using it

	upstreams, err := demo.Start()
	if err != nil {
		return err
	}
	defer upstreams.Close()
	g, err := gateway.Listen(a.config, gateway.Options{Log: a.quietLogger(), Secrets: a.redactor, Version: buildVersion()})
	if err != nil {
		return err
	}
	defer g.Close()
	broker, err := g.Connect(ctx)
	if err != nil {
		return untilStopped(ctx, err)
	}
	suffix, err := demoSuffix(ctx, broker)
	if err != nil {
		return untilStopped(ctx, err)
	}
	simulated := []config.Source{
		{Kind: discourse.Kind, Settings: new(upstreams.Forum(demoForum + suffix))},
		{Kind: x.Kind, Settings: new(upstreams.Feed(demoFeed + suffix))},
	}
	if err := g.Add(simulated); err != nil {
		return err
	}
	a.notef("A simulated forum and feed, with a few mishaps on purpose. Ctrl-C stops.\n\n%s", table(
		[]string{"Subscribe", fmt.Sprintf("nats --server %s sub '%s'", broker.URL(), strings.TrimPrefix(a.config.NATS.Prefix+".x.>", "."))},
		[]string{"Status", "http://" + g.Addr() + "/"},
		[]string{"Metrics", "http://" + g.Addr() + "/metrics"},
	))

	start := time.Now()
	group, playing := errgroup.WithContext(ctx)
	group.Go(func() error {
		g.Run(playing)
		return nil
	})
	group.Go(func() error {
		upstreams.Play(playing)
		return nil
	})
	group.Go(func() error {
		return a.printRecords(playing, broker, inspect.Query{Since: start, Follow: true}, c.JSON)
	})
	if a.config.NATS.UsesEmbedded() { // leave no consumer behind on someone's server
		group.Go(func() error { return demo.Subscribe(playing, broker, a.config.NATS) })
	}
	return untilStopped(ctx, group.Wait())
}

// demoSuffix refuses a broker that holds real data. Where a demo has run
// before, it returns a suffix for new names, as the simulators start afresh.
func demoSuffix(ctx context.Context, broker *publish.Broker) (string, error) {
	sources, err := broker.Inspect().Sources(ctx)
	if err != nil || len(sources) == 0 {
		return "", err
	}
	if i := slices.IndexFunc(sources, func(s inspect.SourceInfo) bool {
		return !strings.HasPrefix(s.Name, demoForum) && !strings.HasPrefix(s.Name, demoFeed)
	}); i >= 0 {
		return "", fmt.Errorf("%s holds the real source %s, whose subscribers would get made-up records: "+
			"run the demo without --config, or set nats.prefix to demo", broker.URL(), sources[i].Name)
	}
	return fmt.Sprintf("-%d", len(sources)+1), nil
}
