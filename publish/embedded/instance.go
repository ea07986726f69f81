package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// An instance is one run of nats-server. A [Server] replaces it to recover from a failed write.
type instance struct {
	nats *server.Server
	log  *serverLog
}

// startInstance returns once the server takes connections.
func startInstance(ctx context.Context, opts Options) (*instance, error) {
	settings, err := opts.serverOptions()
	if err != nil {
		return nil, err
	}
	nats, err := server.NewServer(settings)
	if err != nil {
		return nil, err
	}
	log := &serverLog{log: opts.Log.With("component", "nats-server"), fatal: make(chan string, 1)}
	in := &instance{nats: nats, log: log}
	nats.SetLogger(log, false, false)
	nats.Start()
	for !nats.ReadyForConnections(50 * time.Millisecond) {
		select {
		case cause := <-log.fatal:
			in.stop()
			return nil, fmt.Errorf("%s: if a NATS server runs there, use it with NATS_URL or nats.url; "+
				"otherwise change embedded.listen or embedded.data_dir", cause)
		case <-ctx.Done():
			in.stop()
			return nil, ctx.Err()
		default:
		}
	}
	return in, nil
}

func (o Options) serverOptions() (*server.Options, error) {
	host, port, err := o.Config.hostAndPort()
	if err != nil {
		return nil, fmt.Errorf("embedded.listen: %w", err)
	}
	syncInterval, err := o.Config.syncInterval()
	if err != nil {
		return nil, fmt.Errorf("embedded.sync: %w", err)
	}
	return &server.Options{
		ServerName: ServerName, NoSigs: true,
		Host: host, Port: cmp.Or(port, server.RANDOM_PORT), DontListen: o.Offline,
		Username: o.Auth.User, Password: o.Auth.Password, Authorization: o.Auth.Token,
		JetStream: true, StoreDir: o.Config.DataDir, DisableJetStreamBanner: true,
		SyncInterval: syncInterval, SyncAlways: o.Config.SyncsAlways(),
	}, nil
}

func (in *instance) stop() {
	in.nats.Shutdown()
	in.nats.WaitForShutdown()
}

// health is the server's own complaint, or empty.
func (in *instance) health() string { return in.nats.Healthz(nil).Error }

// writeFailure returns the failed write that has disabled a stream or all of
// JetStream. It goes by the log, because the server's health check finds no
// fault while it has no file descriptor to list its streams with.
func (in *instance) writeFailure() error {
	if line := in.log.writeFailure.Load(); line != nil {
		return errors.New(*line)
	}
	if !in.nats.JetStreamEnabled() {
		return errors.New("JetStream has shut itself down")
	}
	return nil
}

// space measures the storage under dir.
func (in *instance) space(dir DataDir) (space, error) {
	info, err := in.nats.Jsz(nil)
	if err != nil {
		return space{}, err
	}
	free, err := dir.freeBytes()
	return space{used: int64(info.Store), quota: info.Config.MaxStore, free: free}, err
}

// serverLog passes the server's warnings on, and keeps why it could not start or write.
type serverLog struct {
	log   *slog.Logger
	fatal chan string
	// writeFailure is the first line that reports one.
	writeFailure atomic.Pointer[string]
}

func (l *serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Sprintf(format, args...):
	default:
	}
}

func (l *serverLog) Errorf(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	if strings.Contains(strings.ToLower(format), "critical write error") {
		l.writeFailure.CompareAndSwap(nil, &line)
	}
	l.log.Error(line)
}

func (l *serverLog) Warnf(format string, args ...any) { l.log.Warn(fmt.Sprintf(format, args...)) }
func (*serverLog) Noticef(string, ...any)             {}
func (*serverLog) Debugf(string, ...any)              {}
func (*serverLog) Tracef(string, ...any)              {}
