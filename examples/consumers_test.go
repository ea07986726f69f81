// Package examples_test runs the example consumers as real processes.
package examples_test

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/internal/natstest"
)

func TestMain(m *testing.M) { launch.Main(m) }

func TestGoConsumers(t *testing.T) {
	program, err := launch.Build(t.TempDir(), "./go")
	if err != nil {
		t.Fatal(err)
	}
	fiveGetEveryRecordWhileOneIsKilled(t, program, "--ack-wait=1s")
	filtersSpanASwitchOfLayouts(t, program)
}

func TestNodeConsumers(t *testing.T) {
	_, noNode := exec.LookPath("node")
	_, noModules := os.Stat("node/node_modules")
	if err := errors.Join(noNode, noModules); err != nil && !launch.AllTools() {
		t.Skipf("needs Node and `npm ci` in examples/node: %v", err)
	}
	fiveGetEveryRecordWhileOneIsKilled(t, "node", "node/consumer.js", "--ack-wait-ms=1000")
	filtersSpanASwitchOfLayouts(t, "node", "node/consumer.js")
}

func fiveGetEveryRecordWhileOneIsKilled(t *testing.T, program string, args ...string) {
	site := newSite(t)
	site.startGateway(t, "plain")
	feed := site.feed
	start := func(name string) *launch.Process { return site.startConsumer(t, program, args, "--name", name) }
	consumers := make([]*launch.Process, 5)
	for i := range consumers {
		consumers[i] = start(fmt.Sprint("service-", i))
	}
	got := make([][]string, len(consumers))

	feed.PublishRaw(func(sid string) xtest.Raw {
		return xtest.Raw{Head: fmt.Appendf(nil, `{"id":"odd","sid":%q,"type":"tweet.create","data":{"text":"\u001b\u009b\u202e"}}`, sid)}
	})
	feed.Publish(100)
	awaitRecord(t, consumers[0], feed.Log()[50].RecordID())
	consumers[0].Kill()
	got[0] = printedIDs(t, consumers[0])
	feed.Publish(100)
	consumers[0] = start("service-0")

	want := []string{"odd:create"}
	for _, event := range feed.Log()[1:] {
		want = append(want, event.RecordID())
	}
	for i, consumer := range consumers {
		awaitRecord(t, consumer, want[len(want)-1])
		got[i] = append(got[i], printedIDs(t, consumer)...)
		// At least once: the record in hand may come again, and no other.
		if once := slices.Compact(got[i]); !slices.Equal(once, want) {
			t.Errorf("consumer %d got %d records, which are not the feed's %d in order", i, len(once), len(want))
		}
	}
}

func filtersSpanASwitchOfLayouts(t *testing.T, program string, args ...string) {
	site := newSite(t)
	var gateway *launch.Process
	for _, layout := range []string{"plain", "keyed"} {
		if gateway != nil {
			gateway.Stop()
			natstest.Eventually(t, "the gateway has left the feed", func() bool { return site.feed.Stats().Sockets == 0 })
		}
		gateway = site.startGateway(t, layout)
		for _, account := range []string{"1", "2", "3"} {
			site.feed.PublishRaw(func(sid string) xtest.Raw {
				const frame = `{"id":"%s%s","sid":%q,"type":"tweet.create","target":{"id":%[2]q},"data":{"text":"hello"}}`
				return xtest.Raw{Head: fmt.Appendf(nil, frame, layout, account, sid)}
			})
		}
		awaitRecord(t, site.startConsumer(t, program, args, "--name", layout), layout+"3:create")
	}
	consumer := site.startConsumer(t, program, args, "--name=filtered", "--filter=x.tweet.create", "--filter=x.*.1.>", "--filter=x.*.3.>")
	awaitRecord(t, consumer, "keyed3:create")
	want := []string{"plain1:create", "plain2:create", "plain3:create", "keyed1:create", "keyed3:create"}
	if got := printedIDs(t, consumer); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A site is a simulated feed, and a place for a gateway with an embedded server.
type site struct {
	feed                 *xtest.Feed
	feedURL, dir, listen string
}

func newSite(t *testing.T) site {
	feed := xtest.New(xtest.Options{Seed: 1})
	provider := httptest.NewServer(feed)
	t.Cleanup(provider.Close)
	t.Cleanup(feed.Drop)
	return site{feed: feed, feedURL: strings.Replace(provider.URL, "http", "ws", 1), dir: t.TempDir(), listen: natstest.FreeAddr()}
}

func (s site) startGateway(t *testing.T, layout string) *launch.Process {
	config := fmt.Sprintf("nats: {subjects: %s}\nx: [{name: main, url: %q}]", layout, s.feedURL)
	if err := os.WriteFile(filepath.Join(s.dir, "feedgate.yaml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	gateway := launch.Run(t, launch.Isolated(s.dir, nil, launch.Feedgate(t), "run", "--config", "feedgate.yaml", "--http", "127.0.0.1:0", "--listen", s.listen))
	natstest.Eventually(t, "the gateway reads the feed", func() bool { return s.feed.Stats().Sockets > 0 })
	return gateway
}

func (s site) startConsumer(t *testing.T, program string, args []string, moreArgs ...string) *launch.Process {
	cmd := exec.Command(program, slices.Concat(args, moreArgs)...)
	cmd.Env = []string{"NATS_URL=nats://" + s.listen}
	return launch.Run(t, cmd)
}

func awaitRecord(t *testing.T, consumer *launch.Process, id string) {
	t.Helper()
	consumer.Await(t, regexp.QuoteMeta(strconv.Quote(id))+`.*\n`)
}

// printedIDs returns the ids of the records that a consumer has printed.
func printedIDs(t *testing.T, consumer *launch.Process) (ids []string) {
	for line := range strings.Lines(consumer.Stdout.String()) {
		if strings.ContainsAny(line, "\x1b\u009b\u202e") {
			t.Errorf("a control character was printed: %q", line)
		}
		id, _ := strconv.Unquote(strings.Fields(line)[1]) // a bad one fails the comparison
		ids = append(ids, id)
	}
	return ids
}
