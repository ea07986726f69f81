package publish

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/natscontext"

	"github.com/feedgate/feedgate/internal/redact"
	"github.com/feedgate/feedgate/schema"
)

var errDisconnected = errors.New("the connection to NATS is down; reconnecting")

// A link is one client connection, which nats.go reconnects by itself.
type link struct {
	conn    *nats.Conn
	js      jetstream.JetStream
	writers map[schema.Kind]*writer
	// denied is the last permission error. The request itself only times out.
	denied atomic.Pointer[error]
}

// A setupError is a fault in the settings, ours or the broker's.
type setupError struct{ error }

func setupErrorf(format string, args ...any) error { return setupError{fmt.Errorf(format, args...)} }

func (e setupError) Unwrap() error { return e.error }

// connected returns a link that is up. It dials anew when nats.go has closed
// the connection for good, as it does on any server error it does not know.
func (b *Broker) connected() (*link, error) {
	b.redial.Lock()
	defer b.redial.Unlock()
	l := b.link.Load()
	if l == nil || l.conn.IsClosed() {
		var err error
		if l, err = b.dial(); err != nil {
			return nil, err
		}
		b.link.Store(l)
	}
	if !l.conn.IsConnected() {
		return nil, errDisconnected
	}
	return l, nil
}

func (b *Broker) dial() (*link, error) {
	c, log := b.opts.NATS, b.opts.Log
	l := &link{writers: map[schema.Kind]*writer{}}
	for _, kind := range schema.Kinds() {
		l.writers[kind] = newWriter(l, c.streamName(kind), c.subject(""))
	}
	opts, err := c.credentials()
	if err != nil {
		return nil, err
	}
	opts = append(opts,
		nats.Name("feedgate"),
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(250*time.Millisecond),
		nats.PingInterval(requestTimeout), nats.FlusherTimeout(requestTimeout), nats.ReconnectOnFlusherError(),
		// A write kept over a reconnect would go out after its owner gave it up.
		nats.ReconnectBufSize(-1),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			log.Warn("lost the connection to NATS", "error", err)
			// A quick restart can lose the stream's tail and fail no append.
			for _, w := range l.writers {
				w.interrupt(errDisconnected)
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("reconnected to NATS") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) {
				l.denied.Store(&err)
			}
			log.Warn("NATS reported an error", "error", err)
		}),
	)

	var settings natscontext.Settings
	switch {
	case b.Offline():
		l.conn, err = nats.Connect("", append(opts, nats.InProcessServer(b.embedded.server))...)
	case c.UsesEmbedded():
		l.conn, err = nats.Connect(b.URL(), opts...)
	case c.Context != "":
		l.conn, settings, err = natscontext.Connect(c.Context, append(opts, overrideURL(c.URL))...)
	default:
		l.conn, err = nats.Connect(c.URL, opts...)
	}
	if err != nil {
		return nil, explainDial(b.URL(), err)
	}
	if timeout := jetstream.WithDefaultTimeout(requestTimeout); settings.JSDomain != "" {
		l.js, err = jetstream.NewWithDomain(l.conn, settings.JSDomain, timeout)
	} else {
		l.js, err = jetstream.New(l.conn, timeout)
	}
	if err != nil {
		l.conn.Close()
		return nil, setupErrorf("use JetStream: %w", err)
	}
	return l, nil
}

func overrideURL(servers string) nats.Option {
	return func(o *nats.Options) error {
		if servers != "" {
			o.Servers = strings.Split(strings.ReplaceAll(servers, " ", ""), ",")
		}
		return nil
	}
}

func (c Config) credentials() ([]nats.Option, error) {
	var opts []nats.Option
	if c.Password != "" {
		opts = append(opts, nats.UserInfo(c.User, c.Password))
	} else if token := c.token(); token != "" {
		opts = append(opts, nats.Token(token))
	}
	if c.UsesEmbedded() { // it knows only passwords and tokens
		return opts, nil
	}
	if c.Creds != "" {
		opts = append(opts, nats.UserCredentials(c.Creds))
	}
	if c.NKey != "" {
		opt, err := nats.NkeyOptionFromSeed(c.NKey)
		if err != nil {
			return nil, setupErrorf("read nats.nkey: %w: give the path of a seed file", err)
		}
		opts = append(opts, opt)
	}
	if c.Cert != "" {
		opts = append(opts, nats.ClientCert(c.Cert, c.Key))
	}
	if c.CA != "" {
		opts = append(opts, nats.RootCAs(c.CA))
	}
	return opts, nil
}

// explainDial adds the mend, and marks the faults that waiting cannot cure.
func explainDial(address string, err error) error {
	err = fmt.Errorf("connect to NATS at %s: %w", address, redact.WithoutURL(err))
	_, badCert := errors.AsType[*tls.CertificateVerificationError](err)
	_, badFile := errors.AsType[*fs.PathError](err)
	says := func(text string) bool { return strings.Contains(err.Error(), text) } // these have no type
	switch {
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrAuthExpired), errors.Is(err, nats.ErrAuthRevoked):
		return setupErrorf("%w: check nats.user and nats.password, nats.token, nats.creds or nats.nkey", err)
	case badCert:
		return setupErrorf("%w: set nats.ca to the authority that signed the server's certificate, and use a name that it lists", err)
	case errors.Is(err, nats.ErrSecureConnWanted):
		return setupErrorf("%w: the server has no TLS; use nats:// and leave out nats.ca and nats.cert", err)
	case says("remote error: tls"):
		return setupErrorf("%w: the server wants a client certificate that it trusts; check nats.cert and nats.key", err)
	case badFile, says("certificate"), says("nkey"):
		return setupErrorf("%w: check the files named in the nats section", err)
	case says("unknown context"), says("invalid context"):
		return setupErrorf("%w: `nats context ls` lists the contexts", err)
	}
	return fmt.Errorf("%w: check nats.url (or NATS_URL), and that the server is running", err)
}

// explain adds the mend to a failed JetStream request.
func (l *link) explain(doing string, err error) error {
	if denied := l.denied.Swap(nil); denied != nil {
		return setupErrorf("%s: %w: allow that subject to feedgate's NATS user", doing, *denied)
	}
	if errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
		return setupErrorf("%s: JetStream is disabled: start nats-server with -js, and enable it for feedgate's account", doing)
	}
	if errors.Is(err, nats.ErrNoResponders) { // as it also is while a server starts or stops
		return fmt.Errorf("%s: %w: check that nats-server runs with JetStream (-js)", doing, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// Minor versions of nats-server 2.
const (
	oldestServer    = 10
	tracingSince    = 11
	fastIngestSince = 14
)

// serverAtLeast reports whether the connected server is 2.minor or newer.
func (l *link) serverAtLeast(minor int) bool {
	var gotMajor, gotMinor int
	_, _ = fmt.Sscanf(l.conn.ConnectedServerVersion(), "%d.%d", &gotMajor, &gotMinor) // unknown counts as old
	return gotMajor > 2 || gotMajor == 2 && gotMinor >= minor
}

// address is the config's servers, without credentials.
func (c Config) address() string {
	servers, _ := c.servers() // Validate reports a bad URL
	if len(servers) == 0 {
		return "context " + c.Context
	}
	var hosts []string
	for _, u := range servers {
		hosts = append(hosts, (&url.URL{Scheme: u.Scheme, Host: u.Host}).String())
	}
	return strings.Join(hosts, ",")
}
