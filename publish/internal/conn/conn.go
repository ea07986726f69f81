// Package conn holds a connection to NATS, the names that a deployment uses on
// it, and the meaning of the server's errors.
package conn

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// RequestTimeout bounds every exchange with the broker.
const RequestTimeout = 5 * time.Second

// Minor versions of nats-server 2.
const (
	OldestServer = 10
	TracingSince = 11
	AtomicSince  = 12
	// On older servers, a secure delete can corrupt a compressed stream.
	ErasesCompressedSince = 12
	FastIngestSince       = 14
)

// A Conn is one client connection, which nats.go reconnects by itself.
type Conn struct {
	NATS  *nats.Conn
	JS    jetstream.JetStream
	Names Names

	// denied is the last permission error. The server reports it out of band,
	// and the request that caused it only times out.
	denied atomic.Pointer[error]
}

// Options say how to reach the broker.
type Options struct {
	// Connect connects with the given options, and adds the address and the credentials.
	Connect func(...nats.Option) (jetstream.JetStream, error)
	Names   Names
	Log     *slog.Logger
	// OnDisconnect is called each time the connection drops.
	OnDisconnect func()
	// Fault, if set, says why the server must not be used now, whatever the connection's state.
	Fault func() error
}

func dial(opts Options) (*Conn, error) {
	c := &Conn{Names: opts.Names}
	js, err := opts.Connect(
		nats.Name("feedgate"),
		nats.WriteBufferSize(256<<10), // a large batch then takes fewer system calls
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250*time.Millisecond),
		nats.PingInterval(RequestTimeout),
		nats.FlusherTimeout(RequestTimeout),
		nats.ReconnectOnFlusherError(),
		// A write that is buffered over a reconnect could go out after its source has a new owner.
		nats.ReconnectBufSize(-1),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			opts.Log.Warn("lost the connection to NATS", "error", err)
			opts.OnDisconnect()
		}),
		nats.ReconnectHandler(func(*nats.Conn) { opts.Log.Info("reconnected to NATS") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			// A gateway that may not listen for commands still works, so that refusal explains no later error.
			if errors.Is(err, nats.ErrPermissionViolation) && !strings.Contains(err.Error(), `Subscription to "`+c.Names.Subject("feedgate.")) {
				c.denied.Store(&err)
			}
			opts.Log.Warn("NATS reported an error", "error", err)
		}),
	)
	if err != nil {
		return nil, err
	}
	c.NATS = js.Conn()
	c.JS = js
	return c, nil
}

// ServerAtLeast reports whether the connected server is 2.minor or newer.
func (c *Conn) ServerAtLeast(minor int) bool {
	var gotMajor, gotMinor int
	_, _ = fmt.Sscanf(c.NATS.ConnectedServerVersion(), "%d.%d", &gotMajor, &gotMinor) // an unknown version counts as old
	return gotMajor > 2 || gotMajor == 2 && gotMinor >= minor
}
