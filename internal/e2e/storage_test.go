//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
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

// wantProblem wants the source's status and the doctor to say something, and the probe to fail.
func wantProblem(g *gateway, s source, says string) {
	g.t.Helper()
	eventually(g.t, "the source says "+says, func() bool {
		got := g.status(s)
		return got.State != status.Running && strings.Contains(got.Problem, says)
	})
	g.awaitProbe("/readyz", http.StatusServiceUnavailable)
	if stdout, _, err := g.tool("doctor"); err == nil || !strings.Contains(string(stdout), says) {
		g.t.Errorf("doctor ended with %v, and does not say %q:\n%s", err, says, stdout)
	}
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
	wantProblem(g, f, "storage is full")

	outlastDuplicateWindow()
	records := b.records(&f.upstream)
	must(t, b.stream("X").Purge(t.Context()))
	f.await(b)
	f.checkRecords(t, append(records, b.records(&f.upstream)...), func(int) bool { return true })
	g.awaitProbe("/readyz", http.StatusOK)
}

// nats-server 2.10.14 stores some of the messages that it refuses for a full account.
func TestFullAccountThenAHigherLimit(t *testing.T) {
	t.Parallel()
	const account = "accounts { A { jetstream { max_file: %s }, users: [{user: u, password: p}] } }\nno_auth_user: u"
	b, f := newBrokerWith(t, fmt.Sprintf(account, "1M")), newFeed(t, "feed", xtest.Options{FrameSize: 1000})
	g := startGateway(t, b.config(f))
	f.begin(b)
	f.produce(700)
	wantProblem(g, f, "account's storage is full")

	must(t, b.nodes[0].Configure(fmt.Sprintf(account, "10M")))
	b.nodes[0].Signal(syscall.SIGHUP)
	verify(b, f)
}

func TestShutdownOnFullStorageLogsTheFailedSave(t *testing.T) {
	t.Parallel()
	b, f := newBrokerWith(t, "jetstream {max_file_store: 1M}"), newFeed(t, "feed", xtest.Options{FrameSize: 1000})
	g := startGateway(t, b.config(f))
	f.begin(b)
	f.produce(700)
	g.awaitState(f, status.HeldBack)
	g.stop()
	if !strings.Contains(g.output(), "could not save the last checkpoint") {
		t.Error("the failed save is not in the log")
	}
	b.restartWith("")
	g.start()
	verify(b, f)
}

func TestRefusedRejectedBytesStopNothing(t *testing.T) {
	t.Parallel()
	b, f := newBrokerWith(t, "jetstream {max_file_store: 3M}"), newFeed(t, "feed", xtest.Options{})
	startGateway(t, b.config(f))
	f.begin(b)
	large := f.Len()
	f.PublishRaw(func(sid string) xtest.Raw {
		return xtest.Raw{Head: fmt.Appendf(nil, `{"id":"large","sid":%q,"type":"a","text":"`, sid), Fill: 4e6, Tail: []byte(`"}`)}
	})
	f.produce(10)
	f.await(b)

	records := b.records(&f.upstream)
	if got := decode[*schema.Rejected](t, records[large]).Data; got.Object != "" || !got.Truncated {
		t.Errorf("the rejected record names the object %q, and has truncated %v", got.Object, got.Truncated)
	}
	if limit := b.stream("OBJ_feedgate_rejected").CachedInfo().Config.MaxBytes; limit <= 0 {
		t.Error("the object store has no limit")
	}
	f.checkRecords(t, slices.Delete(records, large, large+1), func(i int) bool { return i != large })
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
