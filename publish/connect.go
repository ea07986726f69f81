package publish

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/natscontext"

	"github.com/feedgate/feedgate/internal/redact"
	"github.com/feedgate/feedgate/publish/embedded"
	"github.com/feedgate/feedgate/publish/internal/conn"
)

// URL is the broker's address, without credentials.
func (b *Broker) URL() string {
	switch c := b.opts.NATS; {
	case b.Offline():
		return b.opts.Embedded.DataDir
	case b.embedded != nil:
		return b.embedded.URL()
	case c.UsesEmbedded():
		return "nats://" + b.opts.Embedded.Listen
	default:
		return c.address()
	}
}

// startEmbedded runs the server in this process. An offline one listens on no port.
func (b *Broker) startEmbedded(ctx context.Context, offline bool) (err error) {
	if err := b.opts.NATS.ValidateEmbedded(b.opts.Embedded); err != nil {
		return fmt.Errorf("embedded.%w", err)
	}
	b.embedded, err = embedded.Start(ctx, embedded.Options{
		Config: b.opts.Embedded, Auth: b.opts.NATS.embeddedAuth(), Offline: offline, Log: b.opts.Log, OnFault: b.interruptAll,
	})
	return err
}

// embeddedFault says why this process's own server is out of service, if it is.
func (b *Broker) embeddedFault() error {
	if b.embedded == nil {
		return nil
	}
	return b.embedded.Fault()
}

// connect dials the broker that the config names, with its credentials.
func (b *Broker) connect(opts ...nats.Option) (jetstream.JetStream, error) {
	c := b.opts.NATS
	credentials, err := c.credentials()
	if err != nil {
		return nil, err
	}
	opts = append(credentials, opts...)

	var client *nats.Conn
	var settings natscontext.Settings
	switch {
	case b.Offline():
		client, err = nats.Connect("", append(opts, b.embedded.InProcess())...)
	case c.UsesEmbedded():
		client, err = nats.Connect(b.URL(), opts...)
	case c.Context != "":
		client, settings, err = natscontext.Connect(c.Context, append(opts, overrideURL(c.URL))...)
	default:
		client, err = nats.Connect(c.URL, opts...)
	}
	if err != nil {
		return nil, explainDial(b.URL(), err)
	}

	var js jetstream.JetStream
	timeout := jetstream.WithDefaultTimeout(conn.RequestTimeout)
	switch domain := cmp.Or(c.Domain, settings.JSDomain); {
	case domain != "":
		js, err = jetstream.NewWithDomain(client, domain, timeout)
	case settings.JSAPIPrefix != "":
		js, err = jetstream.NewWithAPIPrefix(client, settings.JSAPIPrefix, timeout)
	default:
		js, err = jetstream.New(client, timeout)
	}
	if err != nil {
		client.Close()
		return nil, conn.SetupErrorf("use JetStream: %w", err)
	}
	return js, nil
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
			return nil, conn.SetupErrorf("read nats.nkey: %w: give the path of a seed file", err)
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

// explainDial says what to try, and marks the faults that waiting cannot cure.
func explainDial(address string, err error) error {
	err = fmt.Errorf("connect to NATS at %s: %w", address, redact.WithoutURL(err))
	_, badCert := errors.AsType[*tls.CertificateVerificationError](err)
	_, badFile := errors.AsType[*fs.PathError](err)
	says := func(text string) bool { return strings.Contains(err.Error(), text) } // these have no type
	switch {
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrAuthExpired), errors.Is(err, nats.ErrAuthRevoked):
		return conn.SetupErrorf("%w: check nats.user and nats.password, nats.token, nats.creds or nats.nkey", err)
	case badCert:
		return conn.SetupErrorf("%w: set nats.ca to the authority that signed the server's certificate, and use a name that it lists", err)
	case errors.Is(err, nats.ErrSecureConnWanted):
		return conn.SetupErrorf("%w: the server has no TLS; use nats:// and leave out nats.ca and nats.cert", err)
	case says("remote error: tls"):
		return conn.SetupErrorf("%w: the server wants a client certificate that it trusts; check nats.cert and nats.key", err)
	case badFile, says("certificate"), says("nkey"):
		return conn.SetupErrorf("%w: check the files named in the nats section", err)
	case says("unknown context"), says("invalid context"):
		return conn.SetupErrorf("%w: `nats context ls` lists the contexts", err)
	}
	return fmt.Errorf("%w: check nats.url (or NATS_URL), and that the server is running", err)
}
