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
}

func TestNodeConsumers(t *testing.T) {
	_, noNode := exec.LookPath("node")
	_, noModules := os.Stat("node/node_modules")
	if err := errors.Join(noNode, noModules); err != nil && !launch.AllTools() {
		t.Skipf("needs Node and `npm ci` in examples/node: %v", err)
	}
	fiveGetEveryRecordWhileOneIsKilled(t, "node", "node/consumer.js", "--ack-wait-ms=1000")
}

func fiveGetEveryRecordWhileOneIsKilled(t *testing.T, program string, args ...string) {
	feed, url := startGateway(t)
	start := func(name string) *launch.Process {
		cmd := exec.Command(program, append(slices.Clone(args), "--name", name)...)
		cmd.Env = []string{"NATS_URL=" + url}
		return launch.Run(t, cmd)
	}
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

// startGateway reads a simulated feed into an embedded server.
func startGateway(t *testing.T) (feed *xtest.Feed, natsURL string) {
	feed = xtest.New(xtest.Options{Seed: 1})
	provider := httptest.NewServer(feed)
	t.Cleanup(provider.Close)
	t.Cleanup(feed.Drop)
	dir, listen := t.TempDir(), natstest.FreeAddr()
	config := fmt.Sprintf("x: [{name: main, url: %q}]", strings.Replace(provider.URL, "http", "ws", 1))
	if err := os.WriteFile(filepath.Join(dir, "feedgate.yaml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	launch.Run(t, launch.Isolated(dir, nil, launch.Feedgate(t), "run", "--config", "feedgate.yaml", "--http", "127.0.0.1:0", "--listen", listen))
	natstest.Eventually(t, "the gateway reads the feed", func() bool { return feed.Stats().Sockets > 0 })
	return feed, "nats://" + listen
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
