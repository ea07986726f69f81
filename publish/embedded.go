package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
)

// embeddedName tells a tool that the server on the port is a gateway's.
const embeddedName = "feedgate-embedded"

// ErrNotStarted means that the embedded server is not running and has no data yet.
var ErrNotStarted = errors.New("no gateway is running, and none has run here")

// embedded is a nats-server inside this process.
type embedded struct {
	server    *server.Server
	lock      *flock.Flock
	listening bool
}

func startEmbedded(ctx context.Context, opts Options, listen bool) (*embedded, error) {
	if err := opts.Embedded.Validate(opts.NATS); err != nil {
		return nil, fmt.Errorf("embedded.%w", err)
	}
	lock, err := dataDir(opts.Embedded.DataDir).lock(ctx, listen)
	if err != nil {
		return nil, err
	}
	settings := &server.Options{
		ServerName: embeddedName, NoSigs: true, DontListen: !listen,
		JetStream: true, StoreDir: opts.Embedded.DataDir, DisableJetStreamBanner: true,
	}
	host, port, _ := net.SplitHostPort(opts.Embedded.Listen) // validated above
	settings.Host = host
	if settings.Port, _ = strconv.Atoi(port); settings.Port == 0 {
		settings.Port = server.RANDOM_PORT
	}
	if c := opts.NATS; c.Password != "" {
		settings.Username, settings.Password = c.User, c.Password
	} else {
		settings.Authorization = c.token()
	}

	e := &embedded{lock: lock, listening: listen}
	if e.server, err = server.NewServer(settings); err != nil {
		_ = lock.Unlock()
		return nil, fmt.Errorf("start the embedded NATS server: %w", err)
	}
	log := &serverLog{log: opts.Log.With("component", "nats-server"), fatal: make(chan string, 1)}
	e.server.SetLogger(log, false, false)
	e.server.Start()
	for !e.server.ReadyForConnections(50 * time.Millisecond) {
		select {
		case cause := <-log.fatal:
			e.stop()
			return nil, fmt.Errorf("start the embedded NATS server: %s: if a NATS server runs there, use it with NATS_URL or nats.url; "+
				"otherwise change embedded.listen or embedded.data_dir", cause)
		case <-ctx.Done():
			e.stop()
			return nil, ctx.Err()
		default:
		}
	}
	return e, nil
}

func (e *embedded) stop() {
	e.server.Shutdown()
	e.server.WaitForShutdown()
	_ = e.lock.Unlock() // exiting unlocks it too
}

// attachEmbedded follows a tool's try at the embedded server's port, which
// ended with dialErr. If no gateway is there, it opens the data directory.
func (b *Broker) attachEmbedded(ctx context.Context, dialErr error) error {
	if _, final := errors.AsType[setupError](dialErr); final {
		return dialErr
	}
	if dialErr == nil {
		conn := b.link.Load().conn
		if conn.ConnectedServerName() == embeddedName {
			return nil
		}
		conn.Close()
		return fmt.Errorf("the NATS server on %s is not feedgate's embedded one: to use it, set NATS_URL or nats.url; "+
			"otherwise change embedded.listen", b.opts.Embedded.Listen)
	}
	if !b.dataDir().hasData() {
		return fmt.Errorf("%w (tried %s and %s): start `feedgate run`, or name the broker with --config or NATS_URL",
			ErrNotStarted, b.opts.Embedded.Listen, b.opts.Embedded.DataDir)
	}
	if b.dataDir().foreign() {
		return fmt.Errorf("no gateway is running, and %s belongs to another user: run this command as that user", b.dataDir())
	}
	var err error
	if b.embedded, err = startEmbedded(ctx, b.opts, false); err != nil {
		return err
	}
	_, err = b.connected()
	return err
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
