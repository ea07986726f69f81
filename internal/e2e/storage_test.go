//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/schema"
)

// restartWith restarts the only node with other settings.
func (b *broker) restartWith(config string) {
	b.t.Helper()
	node := b.nodes[0]
	node.Stop()
	must(b.t, node.Configure(config))
	must(b.t, node.Start())
}

func TestFullStorageThenAPurge(t *testing.T) {
	t.Parallel()
	b, f := newBrokerWith(t, "jetstream {max_file_store: 1M}"), newFeed(t, "feed", xtest.Options{CreatesOnly: true, FrameSize: 1000})
	g, standby := startGateway(t, b.config(f)), newGateway(t, b.config(f))
	f.begin(b)
	standby.start()
	f.produce(700)
	g.awaitState(f, status.HeldBack)
	eventually(t, "the lease has expired", func() bool { return b.stream(leaseStream).CachedInfo().State.Msgs == 0 })
	eventually(t, "`status` names the cause", func() bool {
		shown := string(g.mustTool("status"))
		return strings.Contains(shown, "held back") && strings.Contains(shown, "storage is full")
	})
	if held := g.metric("source_held_back", f); held != 1 {
		t.Errorf("source_held_back is %v", held)
	}

	outlastDuplicateWindow()
	records := b.records(&f.upstream)
	must(t, b.stream("X").Purge(t.Context()))
	f.await(b)
	f.checkRecords(t, append(records, b.records(&f.upstream)...), func(int) bool { return true })
}

func TestKillThenAPurge(t *testing.T) {
	t.Parallel()
	b, f := newBroker(t), newFeed(t, "feed", xtest.Options{CreatesOnly: true})
	g := startGateway(t, b.config(f))
	f.begin(b)
	settings := b.stream("X").CachedInfo().Config
	settings.Duplicates *= 600
	_, err := b.js.UpdateStream(t.Context(), settings)
	must(t, err)
	eventually(t, "the checkpoint has a position", func() bool { return b.checkpoint(&f.upstream).Sequence == b.end("X") })
	eventually(t, "the gateway dies with records beyond its checkpoint", func() bool {
		f.produce(50)
		f.await(b)
		g.kill()
		if b.checkpoint(&f.upstream).Sequence < b.end("X") {
			return true
		}
		g.start()
		return false
	})

	purged := f.Len()
	must(t, b.stream("X").Purge(t.Context()))
	g.start()
	f.produce(10)
	f.await(b)
	f.checkRecords(t, b.records(&f.upstream), func(i int) bool { return i >= purged })
}

func TestLostCursorBucket(t *testing.T) {
	t.Parallel()
	b, f := newBroker(t), newFeed(t, "feed", xtest.Options{CreatesOnly: true})
	g := startGateway(t, b.config(f))
	f.begin(b)
	eventually(t, "the checkpoint covers the stream", func() bool { return b.checkpoint(&f.upstream).Sequence == b.end("X") })
	loseAll := func() {
		must(t, b.stream("X").Purge(t.Context()))
		must(t, b.js.DeleteKeyValue(t.Context(), cursorBucket))
	}

	// A running gateway saves its state again, and so misses nothing after a restart.
	before := b.checkpoint(&f.upstream).Position
	purged := f.Len()
	loseAll()
	if got := b.checkpoint(&f.upstream).Position; got != before {
		t.Errorf("the position is %q, want %q", got, before)
	}
	g.stop()
	f.produce(10)
	g.start()
	f.await(b)
	f.checkRecords(t, b.records(&f.upstream), func(i int) bool { return i >= purged })

	// One that starts can only say so.
	g.stop()
	loseAll()
	g.start()
	eventually(t, "there is a record", func() bool { return b.newest(&f.upstream) != nil })
	wantGap(t, b.records(&f.upstream)[0], schema.GapStateLost)
}

func TestRefillAfterARestore(t *testing.T) {
	t.Parallel()
	b, feed, forum := newBroker(t), newFeed(t, "feed", xtest.Options{}), newForum(t, "forum", discoursetest.Options{})
	g := startGateway(t, b.config(feed, forum))
	begin(b, feed, forum)
	node, backup := b.nodes[0], t.TempDir()
	whileAllIsDown := func(do func(stream string)) {
		g.stop()
		node.Stop()
		do("X")
		do("DISCOURSE")
		must(t, node.Start())
	}
	whileAllIsDown(func(stream string) {
		must(t, os.CopyFS(filepath.Join(backup, stream), os.DirFS(node.StreamDir(stream))))
	})
	g.start()
	produce(50, feed, forum)
	verify(b, feed, forum)

	whileAllIsDown(func(stream string) {
		must(t, os.RemoveAll(node.StreamDir(stream)))
		must(t, os.CopyFS(node.StreamDir(stream), os.DirFS(filepath.Join(backup, stream))))
	})
	if b.end("X") > 50 {
		t.Fatal("the restore lost nothing")
	}
	g.mustTool("cursor", "rebuild", "feed")
	g.mustTool("cursor", "rebuild", "forum")
	g.start()
	verify(b, feed, forum)
}

func TestManySourcesRecoverAtOnce(t *testing.T) {
	t.Parallel()
	b := newBrokerWith(t, "jetstream {limits {max_request_batch: 200}}")
	var sources []source
	for i := range 12 {
		sources = append(sources, newFeed(t, fmt.Sprint("feed", i), xtest.Options{}))
	}
	g := startGateway(t, b.config(sources...))
	begin(b, sources...)
	produce(60, sources...)
	for _, s := range slices.Backward(sources) {
		s.await(b)
	}
	g.kill()
	must(t, b.js.DeleteKeyValue(t.Context(), cursorBucket)) // so that each must read all of its records
	g.start()
	for _, s := range sources {
		g.awaitState(s, status.Running)
		if n := g.metric("source_errors_total", s); n != 0 {
			t.Errorf("%s failed %v times", s.entry().name, n)
		}
	}
	if lines := strings.Count(string(g.mustTool("tail", "--json", "--all", "--no-follow")), "\n"); uint64(lines) != b.end("X") {
		t.Errorf("`tail` printed %d of %d records", lines, b.end("X"))
	}
}

func TestServerWithAWriteErrorMustBeRestarted(t *testing.T) {
	t.Parallel()
	b, f := newBroker(t), newFeed(t, "feed", xtest.Options{FrameSize: 1000})
	g := startGateway(t, b.config(f))
	f.begin(b)
	limitFileSize := func(limit string) {
		launch.Output(t, launch.Tool(t, "prlimit", "--pid", fmt.Sprint(b.nodes[0].PID()), "--fsize="+limit+":"))
	}
	limitFileSize("300000")
	f.produce(400)
	eventually(t, "the server has failed to write", func() bool { return strings.Contains(b.nodes[0].Log(), "file too large") })
	limitFileSize("unlimited")
	eventually(t, "the source says what to do", func() bool {
		shown := g.status(f)
		return shown.State == status.HeldBack && strings.Contains(shown.Problem, "restart it")
	})

	b.nodes[0].Kill()
	must(t, b.nodes[0].Start())
	verify(b, f)
	g.awaitState(f, status.Running)
}
