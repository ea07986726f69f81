package main

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish"
)

// setup says which broker a measurement runs against.
type setup struct {
	Replicas int    `help:"Servers in the cluster, and replicas of the stream." default:"1"`
	Embedded bool   `help:"Use feedgate's embedded server. Its CPU and memory then count as feedgate's."`
	TLS      bool   `help:"Use TLS to the feed and to the broker."`
	Sync     string `help:"The embedded server's sync setting, if not the default."`
	Subjects string `help:"The layout of the subjects." enum:"plain,keyed" default:"plain"`
}

// A rig is the fresh broker and upstreams of one run.
type rig struct {
	*bench
	setup
	dir     string
	servers []*natstest.Process
	natsURL string
	ca      string // a PEM file, with TLS
	js      jetstream.JetStream
	closers []func()
}

// withRig calls use with a new rig, and takes it down afterwards.
func (b *bench) withRig(ctx context.Context, s setup, use func(*rig) error) (err error) {
	r := &rig{bench: b, setup: s}
	if r.dir, err = os.MkdirTemp(b.dir, "run"); err != nil {
		return err
	}
	defer func() {
		for _, closer := range slices.Backward(r.closers) {
			closer()
		}
		err = errors.Join(err, os.RemoveAll(r.dir))
	}()
	if err := r.startBroker(ctx); err != nil {
		return err
	}
	return use(r)
}

func (r *rig) startBroker(ctx context.Context) error {
	opts := []nats.Option{nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(50 * time.Millisecond)}
	serverConfig := ""
	if r.TLS {
		key, err := r.writeCertificate()
		if err != nil {
			return err
		}
		serverConfig = fmt.Sprintf("tls { cert_file: %q, key_file: %q }", r.ca, key)
		opts = append(opts, nats.RootCAs(r.ca))
	}
	r.natsURL = "nats://" + natstest.FreeAddr()
	if !r.Embedded {
		servers, err := natstest.Launch(r.dir, r.Replicas, serverConfig)
		if err != nil {
			return err
		}
		for _, s := range servers {
			r.closers = append(r.closers, func() { s.Kill() }) // the method value would miss a restarted server
		}
		r.servers = servers
		r.natsURL = natstest.URLs(servers)
		// Every contender gets the stream that feedgate makes.
		broker, err := publish.Open(ctx, publish.Options{NATS: publish.Config{URL: r.natsURL, Replicas: r.Replicas, CA: r.ca}})
		if err != nil {
			return err
		}
		broker.Close()
	}
	conn, err := nats.Connect(r.natsURL, opts...)
	if err != nil {
		return err
	}
	r.closers = append(r.closers, conn.Close)
	r.js, err = jetstream.New(conn)
	return err
}

// writeCertificate gives the broker the certificate that httptest's servers have.
func (r *rig) writeCertificate() (keyFile string, err error) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	r.ca = filepath.Join(r.dir, "cert.pem")
	keyFile = filepath.Join(r.dir, "key.pem")
	return keyFile, errors.Join(err,
		os.WriteFile(r.ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
}

// serve returns the URL of a simulator.
func (r *rig) serve(simulator http.Handler) string {
	server := httptest.NewUnstartedServer(simulator)
	if r.TLS {
		server.StartTLS()
	} else {
		server.Start()
	}
	r.closers = append(r.closers, server.Close)
	return server.URL
}

// A feed is a simulated feed and its address.
type feed struct {
	*xtest.Feed
	name, url string
}

func (r *rig) newFeed(name string, opts xtest.Options) feed {
	f := feed{Feed: xtest.New(opts), name: name}
	f.url = "ws" + strings.TrimPrefix(r.serve(f.Feed), "http")
	r.closers = append(r.closers, f.Drop)
	return f
}

// await returns when the stream holds n records, and fails if it stops growing.
func (r *rig) await(ctx context.Context, stream string, n int) error {
	var have uint64
	for grew := time.Now(); have < uint64(n); {
		if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
		if s, err := r.js.Stream(ctx, stream); err == nil && s.CachedInfo().State.Msgs > have {
			have = s.CachedInfo().State.Msgs
			grew = time.Now()
		} else if time.Since(grew) > 2*time.Minute {
			return errors.Join(fmt.Errorf("stream %s stopped at %d of %d records", stream, have, n), err)
		}
	}
	return nil
}

// verify checks that the stream holds the wanted message ids and no others. With
// ordered, each list must keep its order.
func (r *rig) verify(ctx context.Context, stream string, ordered bool, want ...[]string) error {
	type place struct{ list, index int }
	places := map[string]place{}
	for list, ids := range want {
		for index, id := range ids {
			places[id] = place{list, index}
		}
	}
	consumer, err := r.js.OrderedConsumer(ctx, stream, jetstream.OrderedConsumerConfig{HeadersOnly: true})
	if err != nil {
		return err
	}
	if got := consumer.CachedInfo().NumPending; got != uint64(len(places)) {
		return fmt.Errorf("stream %s has %d records, want %d", stream, got, len(places))
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(5000))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for next := make([]int, len(want)); len(places) > 0; {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		id := msg.Headers().Get(jetstream.MsgIDHeader)
		at, ok := places[id]
		if !ok || ordered && at.index != next[at.list] {
			return fmt.Errorf("record %s is unknown, repeated or out of order", id)
		}
		next[at.list]++
		delete(places, id)
	}
	return nil
}
