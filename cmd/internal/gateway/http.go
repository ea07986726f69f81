package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/publish"
)

// Status is the body of /status: this process's own view.
type Status struct {
	Version string          `json:"version"`
	Ready   bool            `json:"ready"`
	Sources []status.Status `json:"sources"`
}

// Addr is the address of the HTTP endpoints.
func (g *Gateway) Addr() string { return g.listener.Addr().String() }

func (g *Gateway) serve() (err error) {
	if g.listener, err = net.Listen("tcp", g.config.HTTP); err != nil {
		return fmt.Errorf("serve metrics and probes: %w: stop what uses %s, or choose another address with --http or the http key", err, g.config.HTTP)
	}
	errorLog := slog.NewLogLogger(g.options.Log.Handler(), slog.LevelWarn)
	g.server = &http.Server{Handler: g.routes(errorLog), ErrorLog: errorLog, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	g.options.Log.Info("serving /metrics, /healthz, /readyz and /status", "http", g.Addr())
	g.serving.Go(func() {
		if err := g.server.Serve(g.listener); !errors.Is(err, http.ErrServerClosed) {
			g.options.Log.Error("the HTTP endpoints stopped", "error", err)
		}
	})
	return nil
}

func (g *Gateway) routes(errorLog promhttp.Logger) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(g.registry, promhttp.HandlerOpts{ErrorLog: errorLog, ErrorHandling: promhttp.ContinueOnError}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !g.ready() {
			http.Error(w, "the broker is not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(terminal.NewConsole(w)) // curl shows it, and a problem may quote the upstream
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(Status{Version: g.options.Version, Ready: g.ready(), Sources: g.Sources()}) // the client left
	})
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "feedgate serves /metrics, /healthz, /readyz and /status")
	})
	if g.options.Pprof {
		// Not pprof.Cmdline: a URL flag may hold a token.
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return mux
}

func (g *Gateway) ready() bool {
	broker := g.broker.Load()
	return broker != nil && broker.Ready()
}

// brokerCollector stands in until there is a broker, so that an alert sees a
// gateway that never reached it.
type brokerCollector struct {
	broker *atomic.Pointer[publish.Broker]
}

// brokerUp is the broker's own series, which it cannot report before it exists.
var brokerUp = prometheus.NewDesc("feedgate_broker_up", "1 if JetStream answered this scrape.", nil, nil)

func (brokerCollector) Describe(chan<- *prometheus.Desc) {}

func (c brokerCollector) Collect(metrics chan<- prometheus.Metric) {
	if broker := c.broker.Load(); broker != nil {
		broker.Inspect().Collector().Collect(metrics)
	} else {
		metrics <- prometheus.MustNewConstMetric(brokerUp, prometheus.GaugeValue, 0)
	}
}
