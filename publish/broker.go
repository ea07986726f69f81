// Package publish is feedgate's only user of NATS. It keeps the streams, the
// checkpoints and the leases, and gives each source an [ingest.Log].
//
// A record travels from session.Append (append.go) through the stream's
// writer (writer.go) to the wire (wire.go). A source comes back through
// lease.go, recover.go and checkpoint.go.
package publish

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/schema"
)

// requestTimeout bounds every exchange with the broker.
const requestTimeout = 5 * time.Second

// Options configure a [Broker]. Zero values mean the defaults.
type Options struct {
	NATS     Config
	Embedded Embedded
	// Lease is the TTL of the lease bucket, if this process creates it.
	Lease time.Duration
	Log   *slog.Logger
}

// A Broker is the way to JetStream, for a gateway or a tool.
type Broker struct {
	opts     Options
	embedded *embedded // nil unless this process runs the server

	link   atomic.Pointer[link]
	redial sync.Mutex

	stopAudit context.CancelFunc
	auditing  sync.WaitGroup
}

func newBroker(opts Options) *Broker {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	opts.Lease = cmp.Or(opts.Lease, DefaultLease)
	opts.Embedded.Listen = cmp.Or(opts.Embedded.Listen, DefaultListen)
	opts.Embedded.DataDir = cmp.Or(opts.Embedded.DataDir, DefaultDataDir)
	return &Broker{opts: opts, stopAudit: func() {}}
}

// Open starts the embedded server or waits for the external one, and creates
// the streams and buckets that are missing. It gives up only on faults that
// waiting cannot mend.
func Open(ctx context.Context, opts Options) (*Broker, error) {
	b := newBroker(opts)
	if opts.NATS.UsesEmbedded() {
		var err error
		if b.embedded, err = startEmbedded(ctx, b.opts, true); err != nil {
			return nil, err
		}
	}
	backoff := retry.Backoff{Min: 250 * time.Millisecond, Max: 2 * time.Second}
	report := rate.Sometimes{Interval: 30 * time.Second}
	for {
		err := b.provision(ctx)
		if err == nil {
			break
		}
		if _, final := errors.AsType[setupError](err); !final {
			if ctx.Err() == nil {
				report.Do(func() { b.opts.Log.Error("waiting for NATS", "error", err) })
			}
			err = retry.Sleep(ctx, backoff.Next())
		}
		if err != nil {
			b.Close()
			return nil, err
		}
	}
	ctx, b.stopAudit = context.WithCancel(context.WithoutCancel(ctx))
	b.auditing.Go(func() { b.audit(ctx) })
	return b, nil
}

// Attach connects once and creates nothing. With embedded settings it joins
// the running gateway's server, or else opens the data directory itself.
func Attach(ctx context.Context, opts Options) (*Broker, error) {
	b := newBroker(opts)
	_, err := b.connected()
	if opts.NATS.UsesEmbedded() {
		err = b.attachEmbedded(ctx, err)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close disconnects, and stops the embedded server. Release the stores first.
func (b *Broker) Close() {
	b.stopAudit()
	b.auditing.Wait()
	if l := b.link.Load(); l != nil {
		l.conn.Close()
	}
	if b.embedded != nil {
		b.embedded.stop()
	}
}

// Ready reports whether the broker is connected.
func (b *Broker) Ready() bool { return b.link.Load().conn.IsConnected() }

// Offline reports whether a tool has opened the data directory itself. No
// records can arrive then, and no gateway can start until Close.
func (b *Broker) Offline() bool { return b.embedded != nil && !b.embedded.listening }

// URL is the broker's address, without credentials.
func (b *Broker) URL() string {
	switch c := b.opts.NATS; {
	case b.Offline():
		return b.opts.Embedded.DataDir
	case b.embedded != nil:
		return b.embedded.server.ClientURL()
	case c.UsesEmbedded():
		return "nats://" + b.opts.Embedded.Listen
	default:
		return c.address()
	}
}

// provision creates what is missing, and reports settings that were not applied.
func (b *Broker) provision(ctx context.Context) error {
	l, err := b.connected()
	if err != nil {
		return err
	}
	if _, err := l.js.AccountInfo(ctx); err != nil {
		return l.explain("reach JetStream", err)
	}
	for _, kind := range schema.Kinds() {
		s, err := b.ensureStream(ctx, l, kind)
		if err != nil {
			return err
		}
		for _, f := range b.reviewStream(l, kind, s.CachedInfo().Config) {
			b.opts.Log.Warn(f.Detail, "mend", f.Hint)
		}
	}
	_, _, err = b.ensureBuckets(ctx, l)
	return err
}
