package main

import (
	"context"
	"sync"

	"github.com/feedgate/feedgate/cmd/internal/gateway"
	"github.com/feedgate/feedgate/cmd/internal/terminal"
)

// portFlags let a second gateway run beside the first.
type portFlags struct {
	HTTP   string `name:"http" placeholder:"ADDR" help:"Serve metrics and probes here (default: 127.0.0.1:9464)."`
	Listen string `placeholder:"ADDR" help:"Serve the embedded NATS here (default: 127.0.0.1:4222)."`
}

type runCommand struct {
	sourceFlags
	portFlags
	DataDir string `placeholder:"DIR" help:"Keep the embedded NATS's data here (default: feedgate-data)."`
	Pprof   bool   `help:"Serve Go's profiles under /debug/pprof/ on the HTTP address."`
}

func (*runCommand) Help() string {
	return "With no NATS URL in the config or in $NATS_URL, an embedded server runs. " +
		"SIGTERM or Ctrl-C stores what was read and exits 0.\n\n" + examples(
		"feedgate run --discourse https://meta.discourse.org",
		"feedgate run --config feedgate.yaml",
		"feedgate run --config feedgate.yaml --http 127.0.0.1:9465 --listen 127.0.0.1:4223",
	)
}

func (c *runCommand) Run(ctx context.Context, a *app) error {
	a.input.HTTP, a.input.Listen, a.input.DataDir = c.HTTP, c.Listen, c.DataDir
	if err := a.loadSources(c.sourceFlags); err != nil {
		return err
	}
	g, err := gateway.Listen(a.config, gateway.Options{Log: a.logger(a.config.Log.Level), Version: buildVersion(), Pprof: c.Pprof})
	if err != nil {
		return err
	}
	defer g.Close()
	if err := g.Add(a.config.Sources); err != nil {
		return err
	}
	if _, err := g.Connect(ctx); err != nil {
		return untilStopped(ctx, err)
	}
	var drawing sync.WaitGroup
	defer drawing.Wait()
	if terminal.Is(a.stderr) {
		drawing.Go(func() { drawBackfills(ctx, a.console, g.Sources) })
	}
	g.Run(ctx)
	return nil
}
