// Package webhook takes the upstreams' webhook calls on any replica, and passes
// what they ask for to the source's owner.
//
// The port may face the internet, so every cost has a limit: the connections,
// the time and the size of a call, and the ids that wait for an owner.
package webhook

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

const (
	// MaxBody is the size of the largest call.
	MaxBody   = 1 << 20
	maxHeader = 16 << 10
	// maxConnections bounds the memory for bodies. Further callers wait in the
	// kernel's queue.
	maxConnections = 128
	callTimeout    = 5 * time.Second
)

// Options join a [Server] to the gateway.
type Options struct {
	// Receiver returns the source at this origin, or nil if none there takes webhooks.
	Receiver func(ingest.Origin) ingest.WebhookReceiver
	Send     Send
	Log      *slog.Logger
	Metrics  prometheus.Registerer
}

// A Server serves POST /<kind>/<name>.
type Server struct {
	options    Options
	relay      *relay
	calls      *prometheus.CounterVec
	refusalLog rate.Sometimes // a flood of calls must not flood the log

	listener net.Listener
	http     *http.Server
	serving  sync.WaitGroup
}

// Listen starts a server on address.
func Listen(address string, options Options) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serve webhooks: %w: stop what uses %s, or change webhook_listen", err, address)
	}
	s := &Server{
		options:    options,
		relay:      newRelay(options.Send, options.Log),
		refusalLog: rate.Sometimes{Interval: time.Minute},
		listener:   listener,
		calls: promauto.With(options.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "feedgate_webhook_calls_total", Help: "Webhook calls, by the HTTP status of the answer.",
		}, []string{"code"}),
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{kind}/{name}", s.answer)
	s.http = &http.Server{
		Handler:        mux,
		ReadTimeout:    callTimeout,
		WriteTimeout:   2 * callTimeout,
		MaxHeaderBytes: maxHeader,
		ErrorLog:       slog.NewLogLogger(options.Log.Handler(), slog.LevelDebug),
	}
	s.http.SetKeepAlivesEnabled(false) // an idle connection would hold one of the few places
	options.Log.Info("serving webhooks", "webhook_listen", s.Addr())
	s.serving.Go(func() {
		err := s.http.Serve(netutil.LimitListener(listener, maxConnections))
		if !errors.Is(err, http.ErrServerClosed) {
			options.Log.Error("the webhook endpoint stopped", "error", err)
		}
	})
	return s, nil
}

// Addr is the address that the server listens on.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Close stops the server, and drops what has not reached an owner yet. The
// source's sweep finds those changes later.
func (s *Server) Close() {
	_ = s.http.Close() // it fails only if the listener is closed already
	s.serving.Wait()
	s.relay.close()
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, MaxBody)
	code, err := s.accept(r)
	s.calls.WithLabelValues(fmt.Sprint(code)).Inc()
	if err == nil {
		w.WriteHeader(code)
		return
	}
	s.refusalLog.Do(func() {
		s.options.Log.Warn("refused a webhook call", "path", fmt.Sprintf("%.100s", r.URL.Path), "code", code, "error", err)
	})
	http.Error(w, err.Error(), code)
}

var (
	errNoSource = errors.New("no such source: the path is /discourse/<name>, with a name from the config")
	errTooLarge = fmt.Errorf("the body is over %d bytes", MaxBody)
)

// accept returns the status to answer with and, for a refusal, its cause.
func (s *Server) accept(r *http.Request) (int, error) {
	origin := ingest.Origin{Kind: schema.Kind(r.PathValue("kind")), Name: r.PathValue("name")}
	receiver := s.options.Receiver(origin)
	if receiver == nil {
		return http.StatusNotFound, errNoSource
	}
	if r.ContentLength > MaxBody {
		return http.StatusRequestEntityTooLarge, errTooLarge
	}
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return http.StatusRequestEntityTooLarge, errTooLarge
	}
	if err != nil {
		return http.StatusBadRequest, errors.New("the body did not arrive whole and in time")
	}
	command, err := receiver.Webhook(r.Header, body)
	switch {
	case errors.Is(err, ingest.ErrBadSignature):
		return http.StatusUnauthorized, err
	case err != nil:
		return http.StatusBadRequest, err
	case command.Refetch == nil:
		return http.StatusOK, nil
	}
	if err := s.relay.add(origin.Name, *command.Refetch); err != nil {
		return http.StatusServiceUnavailable, err
	}
	return http.StatusOK, nil
}
