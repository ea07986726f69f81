// Package gateway joins sources to the broker, changes them on a reload, and
// serves the HTTP endpoints.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/feedgate/feedgate/cmd/internal/config"
	"github.com/feedgate/feedgate/cmd/internal/statuspage"
	"github.com/feedgate/feedgate/cmd/internal/webhook"
	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/redact"
	"github.com/feedgate/feedgate/publish"
)

// rereadInterval is how often the files of refused secrets are read.
const rereadInterval = time.Second

// Options are what a gateway needs beside its config.
type Options struct {
	Log *slog.Logger
	// Secrets are those that Log hides. The gateway adds the ones that it reads.
	Secrets *redact.Set
	Version string
	// Pprof serves Go's profiles under /debug/pprof/.
	Pprof bool

	// Each value from Reload makes the gateway call Load, apply the result, and
	// set Level, the level of Log. All three may be nil.
	Reload <-chan os.Signal
	Load   func() (*config.Config, error)
	Level  *slog.LevelVar
}

// A Gateway is one feedgate process. Its life is [Listen], Add, Connect, Run
// and Close: the probes and the metrics answer while it waits for the broker.
type Gateway struct {
	config   *config.Config
	options  Options
	broker   atomic.Pointer[publish.Broker] // nil until Connect returns
	sources  *sourceSet
	reloader *reloader

	http     *httpServer
	webhooks *webhook.Server // nil without webhook_listen
}

// Listen starts the HTTP endpoints.
func Listen(c *config.Config, options Options) (*Gateway, error) {
	g := &Gateway{config: c, options: options}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "feedgate_build_info", Help: "Always 1; the label gives the version.",
			ConstLabels: prometheus.Labels{"version": options.Version},
		}, func() float64 { return 1 }),
		brokerCollector{&g.broker},
	)
	g.sources = &sourceSet{
		metrics:       status.NewMetrics(registry),
		log:           options.Log,
		sharedSecrets: c.NATS.Secrets(),
		byName:        map[string]*source{},
	}
	g.reloader = newReloader(c, g.sources, options, registry)

	page := statuspage.New(statuspage.Options{
		Version: options.Version,
		Broker:  g.broker.Load,
		Local:   g.Sources,
		Secrets: options.Secrets,
	})
	routes := endpoints{options: options, page: page, registry: registry, ready: g.ready, sources: g.Sources}
	var err error
	g.http, err = serveHTTP(c.HTTP, routes.handler(), options.Log)
	if err != nil {
		return nil, err
	}
	if c.WebhookListen == "" {
		return g, nil
	}
	g.webhooks, err = webhook.Listen(c.WebhookListen, webhook.Options{
		Receiver: g.sources.receiver,
		Send:     g.send,
		Log:      options.Log,
		Metrics:  registry,
	})
	if err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Add makes the sources that Run will read.
func (g *Gateway) Add(sources []config.Source) error {
	return g.sources.apply(config.Changes{Added: sources})
}

// Connect starts the embedded server, or waits for the external one. The
// gateway closes the broker.
func (g *Gateway) Connect(ctx context.Context) (*publish.Broker, error) {
	broker, err := publish.Open(ctx, g.config.Broker(g.options.Log))
	if err != nil {
		return nil, err
	}
	g.broker.Store(broker)
	return broker, nil
}

// Run reads every source until ctx ends, and returns when all have drained.
// A source that fails affects no other.
func (g *Gateway) Run(ctx context.Context) {
	broker := g.broker.Load()
	g.options.Log.Info("running", "version", g.options.Version, "nats", broker.URL(), "http", g.Addr(), "sources", len(g.Sources()))
	defer g.sources.close()
	reread := time.NewTicker(rereadInterval)
	defer reread.Stop()
	for {
		g.sources.start(ctx, broker.Store)
		select {
		case <-g.options.Reload:
			g.reloader.reload()
		case <-reread.C:
			g.reloader.rereadSecrets()
		case <-ctx.Done():
			g.options.Log.Info("draining; a second signal stops at once")
			return
		}
	}
}

// Addr is the address of the HTTP endpoints.
func (g *Gateway) Addr() string { return g.http.address() }

// Sources returns each source's condition in this process.
func (g *Gateway) Sources() []status.Status { return g.sources.statuses() }

// Close stops the HTTP endpoints and the broker.
func (g *Gateway) Close() {
	g.http.close()
	if g.webhooks != nil {
		g.webhooks.Close()
	}
	if broker := g.broker.Load(); broker != nil {
		broker.Close()
	}
}

func (g *Gateway) ready() bool {
	broker := g.broker.Load()
	return broker != nil && broker.Ready()
}

func (g *Gateway) send(ctx context.Context, source string, command ingest.Command) error {
	broker := g.broker.Load()
	if broker == nil {
		return errors.New("the gateway is waiting for NATS")
	}
	_, err := broker.Send(ctx, source, command)
	return err
}
