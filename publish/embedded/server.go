// Package embedded runs a nats-server inside this process, on a data directory that it locks.
package embedded

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// ServerName tells a tool that the server on the port is a gateway's.
const ServerName = "feedgate-embedded"

// Auth is what the server asks of its clients: a user and a password, a token, or nothing.
type Auth struct{ User, Password, Token string }

// Options configure a [Server].
type Options struct {
	Config Config
	Auth   Auth
	// Offline is for a tool. The server then listens on no port.
	Offline bool
	Log     *slog.Logger
}

// A Server is a nats-server inside this process.
type Server struct {
	server    *server.Server
	lock      *flock.Flock
	listening bool
}

// Start locks the data directory, and returns once the server takes connections.
func Start(ctx context.Context, opts Options) (*Server, error) {
	settings, err := opts.serverOptions()
	if err != nil {
		return nil, err
	}
	lock, err := DataDir(opts.Config.DataDir).lock(ctx, !opts.Offline)
	if err != nil {
		return nil, err
	}
	s := &Server{lock: lock, listening: !opts.Offline}
	if s.server, err = server.NewServer(settings); err != nil {
		_ = lock.Unlock()
		return nil, fmt.Errorf("start the embedded NATS server: %w", err)
	}
	log := &serverLog{log: opts.Log.With("component", "nats-server"), fatal: make(chan string, 1)}
	s.server.SetLogger(log, false, false)
	s.server.Start()
	for !s.server.ReadyForConnections(50 * time.Millisecond) {
		select {
		case cause := <-log.fatal:
			s.Stop()
			return nil, fmt.Errorf("start the embedded NATS server: %s: if a NATS server runs there, use it with NATS_URL or nats.url; "+
				"otherwise change embedded.listen or embedded.data_dir", cause)
		case <-ctx.Done():
			s.Stop()
			return nil, ctx.Err()
		default:
		}
	}
	return s, nil
}

func (o Options) serverOptions() (*server.Options, error) {
	host, port, err := o.Config.hostAndPort()
	if err != nil {
		return nil, fmt.Errorf("embedded.listen: %w", err)
	}
	return &server.Options{
		ServerName: ServerName, NoSigs: true,
		Host: host, Port: cmp.Or(port, server.RANDOM_PORT), DontListen: o.Offline,
		Username: o.Auth.User, Password: o.Auth.Password, Authorization: o.Auth.Token,
		JetStream: true, StoreDir: o.Config.DataDir, DisableJetStreamBanner: true,
	}, nil
}

// Listening reports whether the server has a port.
func (s *Server) Listening() bool { return s.listening }

// URL is the address of a server that is listening.
func (s *Server) URL() string { return s.server.ClientURL() }

// InProcess makes a client connect without a socket.
func (s *Server) InProcess() nats.Option { return nats.InProcessServer(s.server) }

// Stop shuts the server down, and unlocks the data directory.
func (s *Server) Stop() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
	_ = s.lock.Unlock() // exiting unlocks it too
}

// serverLog passes the server's warnings on, and keeps why it could not start.
type serverLog struct {
	log   *slog.Logger
	fatal chan string
}

func (l *serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Sprintf(format, args...):
	default:
	}
}

func (l *serverLog) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }
func (l *serverLog) Warnf(format string, args ...any)  { l.log.Warn(fmt.Sprintf(format, args...)) }
func (*serverLog) Noticef(string, ...any)              {}
func (*serverLog) Debugf(string, ...any)               {}
func (*serverLog) Tracef(string, ...any)               {}
