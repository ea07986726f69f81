package e2e

import (
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/natstest"
)

// exhaust lowers one resource limit of one process to nothing. With
// RLIMIT_FSIZE its writes to files fail, as they do on a full disk.
func exhaust(t *testing.T, pid, resource int) (restore func()) {
	var usual unix.Rlimit
	must(t, unix.Prlimit(pid, resource, nil, &usual))
	must(t, unix.Prlimit(pid, resource, &unix.Rlimit{Cur: 0, Max: usual.Max}, nil))
	return func() { must(t, unix.Prlimit(pid, resource, &usual, nil)) }
}

func TestEmbeddedServerIsRevived(t *testing.T) {
	t.Parallel()
	for name, resource := range map[string]int{"full disk": unix.RLIMIT_FSIZE, "no file descriptors": unix.RLIMIT_NOFILE} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			feed, forum := newFeed(t, "feed", xtest.Options{FrameSize: 10000}), newForum(t, "forum", discoursetest.Options{})
			c := config{listen: natstest.FreeAddr(), sources: []source{feed, forum}}
			g := startGateway(t, c)
			g.awaitProbe("/readyz", http.StatusOK)
			b := &broker{t: t, js: natstest.Connect(t, c.listen)}
			begin(b, feed, forum)

			restore := exhaust(t, g.process().PID(), resource)
			feed.produce(1000) // more than the server's open file takes
			forum.produce(20)
			g.process().Await(t, "the embedded NATS server is out of service")
			if resource == unix.RLIMIT_FSIZE { // without descriptors it accepts no connection
				wantProblem(g, feed, "cannot write")
				if _, metrics := g.get("/metrics"); !strings.Contains(metrics, "\nfeedgate_broker_up 0\n") {
					t.Error("broker_up is not 0")
				}
			}
			restore()

			g.process().Await(t, "restarted the embedded NATS server")
			g.awaitProbe("/readyz", http.StatusOK)
			verify(b, feed, forum)
			g.stop()
		})
	}
}

func TestExternalServerNeedsARestart(t *testing.T) {
	t.Parallel()
	b, feed := newBroker(t), newFeed(t, "feed", xtest.Options{})
	g := startGateway(t, b.config(feed))
	feed.begin(b)

	server := b.nodes[0]
	exhaust(t, server.PID(), unix.RLIMIT_FSIZE)
	feed.produce(100)
	wantProblem(g, feed, "restart it")

	server.Kill()
	must(t, server.Start())
	verify(b, feed)
}
