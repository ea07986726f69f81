package natstest

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/internal/launch"
)

// A Server is a running server with a client of the test's own.
type Server struct {
	*Process
	JS jetstream.JetStream
}

// A Cluster is three running servers with a client of the test's own.
type Cluster struct {
	Nodes []*Process
	// URL lists all nodes.
	URL string
	JS  jetstream.JetStream
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	return StartWith(t, "")
}

// StartWith is [Start] with more config, as for [Process.Configure]. opts are for
// the test's client, such as its user.
func StartWith(t testing.TB, config string, opts ...nats.Option) *Server {
	t.Helper()
	p := Run(t, 1, config)[0]
	return &Server{p, Connect(t, p.URL, opts...)}
}

// StartCluster runs three servers until the test ends.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	c := &Cluster{Nodes: Run(t, 3, "")}
	c.URL = URLs(c.Nodes)
	c.JS = Connect(t, c.URL)
	return c
}

// Run is [Launch] until the test ends.
func Run(t testing.TB, n int, config string) []*Process {
	t.Helper()
	servers, err := Launch(t.TempDir(), n, config)
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range servers {
		t.Cleanup(func() { p.Kill() }) // not the method value, which would keep this run
	}
	return servers
}

// URLs joins the servers' URLs with commas.
func URLs(servers []*Process) string {
	var urls []string
	for _, p := range servers {
		urls = append(urls, p.URL)
	}
	return strings.Join(urls, ",")
}

// Connect returns a client that reconnects until the test ends, once JetStream answers.
func Connect(t testing.TB, url string, opts ...nats.Option) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(url, append(opts, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond),
		nats.Timeout(time.Minute))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	Eventually(t, "JetStream answers", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		_, err := js.AccountInfo(ctx)
		return err == nil
	})
	return js
}

// Eventually waits for a condition, and fails the test after [launch.Patience].
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(launch.Patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
