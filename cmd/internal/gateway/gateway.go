// Package gateway joins sources to the broker, and serves the HTTP endpoints.
package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/feedgate/feedgate/cmd/internal/config"
	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/publish"
)

// Options are what a gateway needs beside its config.
type Options struct {
	Log     *slog.Logger
	Version string
	// Pprof serves Go's profiles under /debug/pprof/.
	Pprof bool
}

// A Gateway is one feedgate process. Its life is [Listen], Add, Connect, Run
// and Close: the probes and the metrics answer while it waits for the broker.
type Gateway struct {
	config   *config.Config
	options  Options
	registry *prometheus.Registry
	metrics  *status.Metrics
	broker   atomic.Pointer[publish.Broker]

	listener net.Listener
	server   *http.Server
	serving  sync.WaitGroup

	mu      sync.Mutex
	sources []source
}

type source struct {
	ingest.Source
	monitor *ingest.Monitor
}

// Listen starts the HTTP endpoints.
func Listen(c *config.Config, options Options) (*Gateway, error) {
	g := &Gateway{config: c, options: options, registry: prometheus.NewRegistry()}
	g.metrics = status.NewMetrics(g.registry)
	g.registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "feedgate_build_info", Help: "Always 1; the label gives the version.",
			ConstLabels: prometheus.Labels{"version": options.Version},
		}, func() float64 { return 1 }),
		brokerCollector{&g.broker},
	)
	if err := g.serve(); err != nil {
		return nil, err
	}
	return g, nil
}

// Add makes the sources that Run will read.
func (g *Gateway) Add(sources []config.Source) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	shared := g.config.NATS.Secrets()
	for _, s := range sources {
		monitor := ingest.NewMonitor(s.Origin(), g.metrics, g.options.Log, append(s.Settings.Secrets(), shared...)...)
		reader, err := s.New(monitor)
		if err != nil {
			return fmt.Errorf("source %s: %w", s.Name(), err)
		}
		g.sources = append(g.sources, source{reader, monitor})
	}
	return nil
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
	g.options.Log.Info("running", "version", g.options.Version, "nats", broker.URL(), "http", g.Addr(), "sources", len(g.sources))
	var running sync.WaitGroup
	for _, s := range g.sources {
		running.Go(func() { ingest.Supervise(ctx, s.Source, broker.Store(s.monitor), s.monitor) })
	}
	<-ctx.Done()
	g.options.Log.Info("draining; a second signal stops at once")
	running.Wait()
}

// Sources returns each source's condition in this process.
func (g *Gateway) Sources() []status.Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	statuses := make([]status.Status, len(g.sources))
	for i, s := range g.sources {
		statuses[i] = s.monitor.Status()
	}
	return statuses
}

// Close stops the HTTP endpoints and the broker.
func (g *Gateway) Close() {
	_ = g.server.Close() // it fails only if the listener is closed already
	g.serving.Wait()
	if broker := g.broker.Load(); broker != nil {
		broker.Close()
	}
}
