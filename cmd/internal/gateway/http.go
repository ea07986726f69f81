package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/inspect"
)

// Status is the body of /status: this process's own view.
type Status struct {
	Version string          `json:"version"`
	Ready   bool            `json:"ready"`
	Sources []status.Status `json:"sources"`
}

// An httpServer serves the address of the `http` key.
type httpServer struct {
	listener net.Listener
	server   *http.Server
	serving  sync.WaitGroup
}

func serveHTTP(address string, handler http.Handler, log *slog.Logger) (*httpServer, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serve metrics and probes: %w: stop what uses %s, or choose another address with --http or the http key", err, address)
	}
	s := &httpServer{listener: listener, server: &http.Server{
		Handler:           handler,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       5 * time.Minute,
	}}
	log.Info("serving the status page, /metrics, /healthz, /readyz and /status", "http", s.address())
	s.serving.Go(func() {
		if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the HTTP endpoints stopped", "error", err)
		}
	})
	return s, nil
}

func (s *httpServer) address() string { return s.listener.Addr().String() }

func (s *httpServer) close() {
	_ = s.server.Close() // it fails only if the listener is closed already
	s.serving.Wait()
}

// endpoints are what the address of the `http` key serves.
type endpoints struct {
	options  Options
	page     http.Handler
	registry *prometheus.Registry
	ready    func() bool
	sources  func() []status.Status
}

func (e endpoints) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", e.page)
	mux.Handle("GET /metrics", promhttp.HandlerFor(e.registry, promhttp.HandlerOpts{
		ErrorLog:      slog.NewLogLogger(e.options.Log.Handler(), slog.LevelWarn),
		ErrorHandling: promhttp.ContinueOnError,
	}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", e.serveReadiness)
	mux.HandleFunc("GET /status", e.serveStatus)
	if e.options.Pprof {
		// Not pprof.Cmdline: a URL flag may hold a token.
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return mux
}

func (e endpoints) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if !e.ready() {
		http.Error(w, "the broker is not connected, or takes no writes: see /status", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (e endpoints) serveStatus(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(terminal.NewConsole(w)) // curl shows it, and a problem may quote the upstream
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(Status{Version: e.options.Version, Ready: e.ready(), Sources: e.sources()}) // the client left
}

// brokerCollector stands in until there is a broker, so that an alert sees a
// gateway that never reached it.
type brokerCollector struct {
	broker *atomic.Pointer[publish.Broker]
}

func (brokerCollector) Describe(chan<- *prometheus.Desc) {}

func (c brokerCollector) Collect(metrics chan<- prometheus.Metric) {
	if broker := c.broker.Load(); broker != nil {
		broker.Inspect().Collector().Collect(metrics)
	} else {
		metrics <- inspect.BrokerDown()
	}
}
