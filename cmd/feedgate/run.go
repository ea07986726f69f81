package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/feedgate/feedgate/cmd/internal/config"
	"github.com/feedgate/feedgate/cmd/internal/gateway"
	"github.com/feedgate/feedgate/cmd/internal/terminal"
)

// portFlags let a second gateway run beside the first.
type portFlags struct {
	HTTP   string `name:"http" placeholder:"ADDR" help:"Serve the status page, metrics and probes here (default: 127.0.0.1:9464)."`
	Listen string `placeholder:"ADDR" help:"Serve the embedded NATS here (default: 127.0.0.1:4222)."`
}

func (f portFlags) overridePorts(input *config.Input) {
	input.HTTP = f.HTTP
	input.Listen = f.Listen
}

type runCommand struct {
	sourceFlags
	portFlags
	DataDir string `placeholder:"DIR" help:"Keep the embedded NATS's data here (default: feedgate-data)."`
	Pprof   bool   `help:"Serve Go's profiles under /debug/pprof/ on the HTTP address."`
}

func (*runCommand) Help() string {
	return "With no NATS URL in the config or in $NATS_URL, an embedded server runs. " +
		"SIGTERM or Ctrl-C stores what was read and exits 0. SIGHUP reloads the config file.\n\n" + examples(
		"feedgate run --discourse https://meta.discourse.org",
		"feedgate run --config feedgate.yaml",
		"feedgate run --config feedgate.yaml --http 127.0.0.1:9465 --listen 127.0.0.1:4223",
	)
}

func (c *runCommand) Run(ctx context.Context, a *app) error {
	hangups := make(chan os.Signal, 1) // one that comes during a reload, or before the start, is kept
	signal.Notify(hangups, syscall.SIGHUP)

	c.overridePorts(&a.input)
	a.input.DataDir = c.DataDir
	if err := a.loadSources(c.sourceFlags); err != nil {
		return err
	}
	var level slog.LevelVar
	level.Set(a.config.Log.Level)
	g, err := gateway.Listen(a.config, gateway.Options{
		Log: a.logger(&level), Secrets: a.redactor, Version: buildVersion(), Pprof: c.Pprof,
		Reload: hangups, Load: a.loadAgain, Level: &level,
	})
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
		drawing.Go(func() { drawLiveLines(ctx, a.console, g) })
	}
	g.Run(ctx)
	return nil
}

// loadAgain reads the config with the flags and the variables of the start.
func (a *app) loadAgain() (*config.Config, error) {
	next, err := config.Load(a.input)
	if err != nil {
		return nil, err
	}
	return next, requireSources(next)
}
