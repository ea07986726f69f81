// Package publish is feedgate's only user of NATS. It keeps the streams, the
// checkpoints and the leases, and gives each source an [ingest.Log].
//
// store.go takes a source's lease, and log.go joins the internal packages
// recovery, appender and checkpoint into the Log. suppress.go keeps what was
// erased out of it, and audit.go checks it while its source is quiet.
package publish

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish/embedded"
	"github.com/feedgate/feedgate/publish/inspect"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/provision"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// Options configure a [Broker]. Zero values mean the defaults.
type Options struct {
	NATS     Config
	Embedded embedded.Config
	// Kinds are the kinds of source in the config; none means all. Open creates
	// their streams. Any other is created when a source first needs it.
	Kinds []schema.Kind
	// Lease is the TTL of the lease bucket, if this process creates it.
	Lease time.Duration
	Log   *slog.Logger
}

// A Broker is the way to JetStream, for a gateway or a tool.
type Broker struct {
	opts     Options
	embedded *embedded.Server // nil unless this process runs the server
	dialer   *conn.Dialer
	opener   opener
	streams  map[schema.Kind]*sharedStream
	// blockedSources counts the sources that found the whole server or account unable to store.
	blockedSources atomic.Int64

	stopAudit context.CancelFunc
	auditing  sync.WaitGroup
}

func newBroker(opts Options) *Broker {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	opts.Lease = cmp.Or(opts.Lease, DefaultLease)
	opts.Embedded = opts.Embedded.WithDefaults()
	if len(opts.Kinds) == 0 {
		opts.Kinds = schema.Kinds()
	}
	b := &Broker{opts: opts, streams: map[schema.Kind]*sharedStream{}, stopAudit: func() {}}
	for _, kind := range schema.Kinds() {
		shared := newSharedStream(func(s *stream.Stream) error { return provision.CheckStream(s, b.settings(), kind) })
		if b.settings().SyncsAlways {
			shared.writer.PreferAtomic()
		}
		b.streams[kind] = shared
	}
	b.dialer = conn.NewDialer(conn.Options{
		Connect: b.connect, Names: opts.NATS.names(), Log: opts.Log, Fault: b.embeddedFault,
		OnDisconnect: func() { b.interruptAll(conn.ErrDisconnected) },
	})
	return b
}

// Open starts the embedded server or waits for the external one, and creates
// the streams and buckets that are missing. It gives up only on faults that
// waiting cannot cure.
func Open(ctx context.Context, opts Options) (*Broker, error) {
	b := newBroker(opts)
	if opts.NATS.UsesEmbedded() {
		if err := b.startEmbedded(ctx, false); err != nil {
			return nil, err
		}
	}
	if err := b.awaitProvisioned(ctx); err != nil {
		b.Close()
		return nil, err
	}
	ctx, b.stopAudit = context.WithCancel(context.WithoutCancel(ctx))
	b.auditing.Go(func() { b.audit(ctx) })
	b.auditing.Go(func() { b.review(ctx) })
	return b, nil
}

// Close disconnects, and stops the embedded server. Release the stores first.
func (b *Broker) Close() {
	b.stopAudit()
	b.auditing.Wait()
	b.dialer.Close()
	if b.embedded != nil {
		b.embedded.Stop()
	}
}

// Ready reports whether the broker is connected and can store. A stream that has met its own limit does not count.
func (b *Broker) Ready() bool { return b.dialer.Usable() && b.blockedSources.Load() == 0 }

// Inspect returns a read-only view of the broker.
func (b *Broker) Inspect() *inspect.Inspector {
	return inspect.New(inspect.Options{
		Dialer: b.dialer, Settings: b.settings(), Kinds: b.opts.Kinds, Embedded: b.embedded, URL: b.URL(), Log: b.opts.Log,
	})
}

func (b *Broker) settings() provision.Settings {
	c := b.opts.NATS
	return provision.Settings{
		Replicas: c.Replicas, DuplicateWindow: c.DuplicateWindow, MaxAge: c.MaxAge, MaxBytes: c.MaxBytes,
		LeaseTTL: b.opts.Lease,
		// The embedded server dies with the leases' holder, so a restart need not wait for them.
		LeasesInMemory: b.embedded != nil,
		SyncsAlways:    c.UsesEmbedded() && b.opts.Embedded.SyncsAlways(),
	}
}

func (b *Broker) awaitProvisioned(ctx context.Context) error {
	backoff := retry.Backoff{Min: 250 * time.Millisecond, Max: 2 * time.Second}
	report := rate.Sometimes{Interval: 30 * time.Second}
	for {
		c, err := b.dialer.Conn()
		if err == nil {
			err = provision.EnsureAll(ctx, c, b.settings(), b.opts.Kinds)
		}
		if err == nil || conn.IsSetupError(err) {
			return err
		}
		if ctx.Err() == nil {
			report.Do(func() { b.opts.Log.Error("waiting for NATS", "error", err) })
		}
		if err := retry.Sleep(ctx, backoff.Next()); err != nil {
			return err
		}
	}
}

// interruptAll sends every source through recovery. A broker that restarts
// quickly can lose a stream's tail without failing any append.
func (b *Broker) interruptAll(cause error) {
	for _, shared := range b.streams {
		shared.interrupt(cause)
	}
}

func (b *Broker) audit(ctx context.Context) {
	for retry.Sleep(ctx, auditInterval) == nil {
		for _, shared := range b.streams {
			shared.audit(ctx)
		}
	}
}
