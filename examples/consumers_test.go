// Package examples_test runs the example consumers as real processes.
package examples_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/schema"
)

func TestGoConsumers(t *testing.T) {
	program := filepath.Join(t.TempDir(), "consumer")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./go").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	fiveGetEveryRecordWhileOneIsKilled(t, program, "--ack-wait=1s")
}

func TestNodeConsumers(t *testing.T) {
	_, noNode := exec.LookPath("node")
	_, noModules := os.Stat("node/node_modules")
	if err := errors.Join(noNode, noModules); err != nil && os.Getenv("FEEDGATE_TEST_TOOLS") == "" {
		t.Skipf("needs Node and `npm ci` in examples/node: %v", err)
	}
	fiveGetEveryRecordWhileOneIsKilled(t, "node", "node/consumer.js", "--ack-wait-ms=1000")
}

func fiveGetEveryRecordWhileOneIsKilled(t *testing.T, program string, args ...string) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // only a failure takes this long
	defer cancel()
	feed, url := startGateway(ctx, t)
	start := func(name string) consumer {
		cmd := exec.CommandContext(ctx, program, append(slices.Clone(args), "--name", name)...)
		cmd.Env, cmd.Stderr = []string{"NATS_URL=" + url}, t.Output()
		return startConsumer(t, cmd)
	}
	consumers := make([]consumer, 5)
	for i := range consumers {
		consumers[i] = start(fmt.Sprint("service-", i))
	}
	got := make([][]string, len(consumers))

	feed.PublishRaw(func(sid string) xtest.Raw {
		return xtest.Raw{Head: fmt.Appendf(nil, `{"id":"odd","sid":%q,"type":"tweet.create","data":{"text":"\u001b\u009b\u202e"}}`, sid)}
	})
	feed.Publish(100)
	got[0] = consumers[0].readUntil(feed.Log()[50].RecordID())
	if err := consumers[0].cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	got[0] = append(got[0], consumers[0].readUntil("its end")...)
	feed.Publish(100)
	consumers[0] = start("service-0")

	want := []string{"odd:create"}
	for _, event := range feed.Log()[1:] {
		want = append(want, event.RecordID())
	}
	var reading sync.WaitGroup
	for i, c := range consumers {
		reading.Go(func() { got[i] = append(got[i], c.readUntil(want[len(want)-1])...) })
	}
	reading.Wait()
	for i := range got {
		// At least once: the record in hand may come again, and no other.
		if once := slices.Compact(got[i]); !slices.Equal(once, want) {
			t.Errorf("consumer %d got %d records, which are not the feed's %d in order", i, len(once), len(want))
		}
	}
}

// startGateway reads a simulated feed into an embedded server.
func startGateway(ctx context.Context, t *testing.T) (feed *xtest.Feed, natsURL string) {
	feed = xtest.New(xtest.Options{Seed: 1})
	provider := httptest.NewServer(feed)
	t.Cleanup(provider.Close)
	t.Cleanup(feed.Drop)
	broker, err := publish.Open(ctx, publish.Options{Embedded: publish.Embedded{Listen: "127.0.0.1:0", DataDir: t.TempDir()}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	m := ingest.NewMonitor(ingest.Origin{Kind: schema.KindX, Name: "main"}, ingest.NewMetrics(nil), slog.New(slog.NewTextHandler(t.Output(), nil)))
	source, err := x.New(x.Config{Name: "main", URL: strings.Replace(provider.URL, "http", "ws", 1)}, m)
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { ingest.Supervise(ctx, source, broker.Store(m), m) })
	t.Cleanup(running.Wait)
	if err := feed.WaitConnected(ctx); err != nil {
		t.Fatal(err)
	}
	return feed, broker.URL()
}

type consumer struct {
	t     *testing.T
	cmd   *exec.Cmd
	lines *bufio.Scanner
}

// startConsumer runs cmd until its context ends.
func startConsumer(t *testing.T, cmd *exec.Cmd) consumer {
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // it was killed
	return consumer{t, cmd, bufio.NewScanner(out)}
}

// readUntil returns the ids that the consumer prints, up to last or its end.
func (c consumer) readUntil(last string) (ids []string) {
	for c.lines.Scan() {
		if strings.ContainsAny(c.lines.Text(), "\x1b\u009b\u202e") {
			c.t.Errorf("a control character was printed: %q", c.lines.Text())
		}
		id, _ := strconv.Unquote(strings.Fields(c.lines.Text())[1]) // a bad one fails the comparison
		if ids = append(ids, id); id == last {
			break
		}
	}
	return ids
}
