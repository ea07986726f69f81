// Package embedded runs a nats-server inside this process, on a data directory
// that it locks. After one failed write to disk nats-server refuses all later
// ones, so this package restarts it once the disk works again.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"github.com/feedgate/feedgate/internal/retry"
)

// ServerName tells a tool that the server on the port is a gateway's.
const ServerName = "feedgate-embedded"

// ErrCannotWrite starts the [Server.Fault] of a server that a failed write has disabled.
var ErrCannotWrite = errors.New("the embedded NATS server cannot write")

// checkInterval is how often the server's health is checked.
const checkInterval = 500 * time.Millisecond

// Auth is what the server asks of its clients: a user and a password, a token, or nothing.
type Auth struct{ User, Password, Token string }

// Options configure a [Server].
type Options struct {
	Config Config
	Auth   Auth
	// Offline is for a tool. The server then listens on no port, and is never restarted.
	Offline bool
	Log     *slog.Logger
	// OnFault is called when the server goes out of service, with the cause.
	OnFault func(error)
}

// A Server is a nats-server inside this process. It is safe for concurrent use.
type Server struct {
	opts Options
	dir  DataDir
	lock *flock.Flock
	url  string
	// firstHealth is the server's complaint at its first start, which a restart will not cure.
	firstHealth string

	current atomic.Pointer[instance]
	fault   atomic.Pointer[error]

	stopWatching context.CancelFunc
	watching     sync.WaitGroup
}

// Start locks the data directory, and returns once the server takes connections.
func Start(ctx context.Context, opts Options) (*Server, error) {
	dir := DataDir(opts.Config.DataDir)
	lock, err := dir.lock(ctx, !opts.Offline)
	if err != nil {
		return nil, err
	}
	first, err := startInstance(ctx, opts)
	if err != nil {
		_ = lock.Unlock()
		return nil, fmt.Errorf("start the embedded NATS server: %w", err)
	}
	s := &Server{opts: opts, dir: dir, lock: lock, firstHealth: first.health()}
	s.current.Store(first)
	ctx, s.stopWatching = context.WithCancel(context.WithoutCancel(ctx))
	if !opts.Offline {
		s.url = first.nats.ClientURL()
		s.opts.Config.Listen = first.nats.Addr().String() // a restart keeps the port that port 0 chose
		s.watching.Go(func() { s.watch(ctx) })
	}
	return s, nil
}

// Listening reports whether the server has a port.
func (s *Server) Listening() bool { return !s.opts.Offline }

// URL is the address of a server that is listening.
func (s *Server) URL() string { return s.url }

// InProcess makes a client connect without a socket.
func (s *Server) InProcess() nats.Option { return nats.InProcessServer(s.current.Load().nats) }

// Fault says why the server is out of service, or is nil. Do not use the server
// meanwhile: a stream that it failed to open would look as if it were deleted.
func (s *Server) Fault() error {
	if fault := s.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

// Storage returns the bytes that the server holds, and the most that it can.
func (s *Server) Storage() (used, limit int64, err error) {
	space, err := s.current.Load().space(s.dir)
	return space.used, space.limit(), err
}

// Stop shuts the server down, and unlocks the data directory.
func (s *Server) Stop() {
	s.stopWatching()
	s.watching.Wait()
	s.current.Load().stop()
	_ = s.lock.Unlock() // exiting unlocks it too
}

// watch restarts the server whenever it needs that.
func (s *Server) watch(ctx context.Context) {
	// A disk with a little room passes the test before a restart, and fails again soon after.
	backoff := retry.Backoff{Min: checkInterval, Max: 10 * time.Second}
	var lastRestart time.Time
	for retry.Sleep(ctx, checkInterval) == nil {
		fault := s.check()
		if fault == nil {
			continue
		}
		s.fault.Store(&fault)
		s.opts.Log.Error("the embedded NATS server is out of service", "error", fault)
		s.opts.OnFault(fault)
		if time.Since(lastRestart) > time.Minute {
			backoff.Reset()
		}
		if s.revive(ctx, &backoff) != nil {
			return
		}
		lastRestart = time.Now()
		s.fault.Store(nil)
		s.opts.Log.Info("restarted the embedded NATS server")
	}
}

// check returns the reason for a restart, if there is one.
func (s *Server) check() error {
	current := s.current.Load()
	if err := current.writeFailure(); err != nil {
		return fmt.Errorf("%w to %s: %w: make room on that disk, or raise the limit "+
			"that was reached; feedgate then restarts the server by itself", ErrCannotWrite, s.dir, err)
	}
	if space, err := current.space(s.dir); err == nil && space.quotaIsStale() {
		return errors.New("the embedded NATS server is restarting, to use the room that was made on its disk")
	}
	return nil
}

// revive tries to restart the server until that works or ctx ends. While the
// disk takes no writes the old instance stays up, so subscribers can still read.
func (s *Server) revive(ctx context.Context, backoff *retry.Backoff) error {
	for {
		if err := retry.Sleep(ctx, backoff.Next()); err != nil {
			return err
		}
		for s.dir.TryWriting() != nil {
			if err := retry.Sleep(ctx, checkInterval); err != nil {
				return err
			}
		}
		err := s.restart(ctx)
		if err == nil {
			return nil
		}
		s.opts.Log.Error("could not restart the embedded NATS server", "error", err)
	}
}

func (s *Server) restart(ctx context.Context) error {
	s.current.Load().stop()
	next, err := startInstance(ctx, s.opts)
	if err != nil {
		return err
	}
	s.current.Store(next)
	if complaint := next.health(); complaint != "" && complaint != s.firstHealth {
		return errors.New(complaint)
	}
	return nil
}
