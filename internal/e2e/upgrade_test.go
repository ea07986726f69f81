//go:build unix

package e2e

import (
	"archive/zip"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/schema"
)

var released = flag.String("released", "", "the path of a released feedgate, to test a rollback or to write the upgrade fixtures")

// The upstreams' story. testdata/format1/README.md tells it.
const (
	historyEnd = 3000
	// The newest post and event in the checkpoint, in the stream, and upstream.
	savedPost, unsavedPost, lastPost    = 3050, 3080, 3120
	savedEvent, unsavedEvent, lastEvent = 40, 51, 70
	// Posts that changed while the released gateway ran, and after it was killed.
	editedEarly, deletedEarly, editedLate = 3010, 3020, 3030
	editedWhileDown, deletedWhileDown     = 10, 3040
)

// An installation is a gateway's stored data, on one kind of server.
type installation struct {
	t *testing.T
	// server is nil for the embedded one.
	server *natstest.Process
	// dir has the server's files.
	dir    string
	config config
}

var serverKinds = []string{"embedded", "external"}

// newInstallation leaves its server stopped, with no data.
func newInstallation(t *testing.T, serverKind string) *installation {
	if serverKind == "embedded" {
		dir := t.TempDir()
		return &installation{t: t, dir: dir, config: config{listen: natstest.FreeAddr(), embedded: []string{"data_dir: " + dir}}}
	}
	server := natstest.Run(t, 1, "")[0]
	server.Stop()
	must(t, os.RemoveAll(filepath.Join(server.Dir, "jetstream")))
	return &installation{t: t, server: server, dir: server.Dir, config: config{url: server.URL}}
}

// start starts the server, and then the gateway.
func (in *installation) start(g *gateway) *broker {
	url := in.config.listen
	if in.server != nil {
		must(in.t, in.server.Start())
		url = in.server.URL
	}
	g.start()
	g.awaitProbe("/readyz", http.StatusOK)
	return &broker{t: in.t, js: natstest.Connect(in.t, url)}
}

// fixed lets a config name an upstream that has no simulator's log.
type fixed struct {
	source
	upstream *upstream
}

func (f fixed) entry() *upstream { return f.upstream }

func (in *installation) configFor(forum *fixedForum, feed *fixedFeed) config {
	c := in.config
	c.sources = []source{fixed{upstream: &forum.upstream}, fixed{upstream: &feed.upstream}}
	return c
}

// recordIDs lists a source's records, without the source's name.
func recordIDs(b *broker, u *upstream) (ids []string) {
	for _, msg := range b.records(u) {
		ids = append(ids, strings.TrimPrefix(idOf(msg), u.msgID("")))
	}
	return ids
}

// forumChanges lists a forum's records as "post id, type".
func forumChanges(b *broker, u *upstream) (changes []string) {
	for _, msg := range b.records(u) {
		changes = append(changes, change(decode[schema.Record](b.t, msg).Attributes().Subject, msg.Subject))
	}
	return changes
}

func change[ID int | string](post ID, recordType string) string {
	return fmt.Sprint(post, ", ", recordType)
}

func awaitChange(b *broker, forum *fixedForum, post int, recordType string) {
	b.t.Helper()
	want := change(post, recordType)
	eventually(b.t, "the stream has "+want, func() bool { return slices.Contains(forumChanges(b, &forum.upstream), want) })
}

func TestUpgradeFromFormat1(t *testing.T) {
	t.Parallel()
	for _, serverKind := range serverKinds {
		t.Run(serverKind, func(t *testing.T) {
			t.Parallel()
			in := newInstallation(t, serverKind)
			fixture, err := zip.OpenReader("testdata/format1/" + serverKind + ".zip")
			must(t, err)
			defer fixture.Close()
			must(t, os.CopyFS(in.dir, fixture))

			forum, feed := newFixedForum(t, lastPost), newFixedFeed(t, lastEvent)
			forum.keys = append(forum.keys, "backfill: true")
			forum.edits = map[int64]edits{
				editedEarly: {loud: 1}, deletedEarly: {deleted: true}, editedLate: {quiet: 1},
				editedWhileDown: {quiet: 1}, deletedWhileDown: {deleted: true},
			}
			b := in.start(newGateway(t, in.configFor(forum, feed)))
			awaitChange(b, forum, historyEnd, schema.TypePost)
			awaitChange(b, forum, editedWhileDown, schema.TypePostEdited)
			awaitChange(b, forum, deletedWhileDown, schema.TypePostRemoved)
			// Once a sweep has found these edits, it has compared the other posts too.
			forum.change(func() {
				forum.edits[editedWhileDown] = edits{loud: 1, quiet: 1}
				forum.edits[editedEarly] = edits{loud: 2}
			})

			want := []string{
				change(editedEarly, schema.TypePostEdited), change(editedEarly, schema.TypePostEdited),
				change(editedWhileDown, schema.TypePostEdited), change(editedWhileDown, schema.TypePostEdited),
				change(editedLate, schema.TypePostEdited),
				change(deletedEarly, schema.TypePostRemoved), change(deletedWhileDown, schema.TypePostRemoved),
			}
			for id := fixedStep; id <= lastPost; id += fixedStep {
				want = append(want, change(id, schema.TypePost))
			}
			b.awaitEnd("DISCOURSE", uint64(len(want)))
			slices.Sort(want)
			if got := slices.Sorted(slices.Values(forumChanges(b, &forum.upstream))); !slices.Equal(got, want) {
				t.Errorf("the forum has %d records, and should have %d: %s", len(got), len(want), compare(slices.Compact(want), got))
			}
			if ids := slices.Sorted(slices.Values(recordIDs(b, &forum.upstream))); len(slices.Compact(ids)) != len(want) {
				t.Error("two of the forum's records have one id")
			}

			want = nil
			for n := 1; n <= lastEvent; n++ {
				_, id := fixedEvent(n)
				want = append(want, id)
			}
			b.awaitEnd("X", lastEvent)
			wantSame(t, feed.name, want, recordIDs(b, &feed.upstream))
			// The last stored event began a tweet. Only the feed's restored memory knows that its update is not the first.
			if update := decode[*schema.XEvent](t, b.records(&feed.upstream)[unsavedEvent]); update.Data.First {
				t.Errorf("%s is marked as the first record of its tweet", update.ID)
			}
		})
	}
}

func TestWriteUpgradeFixtures(t *testing.T) {
	if *released == "" {
		t.Skip("see testdata/format1/README.md")
	}
	for _, serverKind := range serverKinds {
		t.Run(serverKind, func(t *testing.T) {
			in := newInstallation(t, serverKind)
			forum, feed := newFixedForum(t, historyEnd), newFixedFeed(t, 0)
			g := newGateway(t, in.configFor(forum, feed))
			g.program = *released
			b := in.start(g)

			eventually(t, "both sources have begun", func() bool { return feed.connected() && b.checkpoint(&forum.upstream).Position != "" })
			feed.publishThrough(savedEvent)
			forum.change(func() { forum.lastID = savedPost })
			awaitChange(b, forum, savedPost, schema.TypePost)
			forum.change(func() { forum.edits = map[int64]edits{editedEarly: {loud: 1}, deletedEarly: {deleted: true}} })
			awaitChange(b, forum, editedEarly, schema.TypePostEdited)
			awaitChange(b, forum, deletedEarly, schema.TypePostRemoved)
			g.stop()

			forum.keys = append(forum.keys, "backfill: true")
			forum.change(func() { forum.stallAbove, forum.stallBelow = historyEnd/2, historyEnd-500 })
			g.configure(in.configFor(forum, feed))
			g.start()
			awaitChange(b, forum, editedWhileDown, schema.TypePost)
			time.Sleep(5 * time.Second) // the checkpoints catch up, and saving slows to its usual pace

			forum.change(func() {
				forum.lastID = unsavedPost
				forum.edits[editedLate] = edits{quiet: 1}
			})
			awaitChange(b, forum, unsavedPost, schema.TypePost)
			awaitChange(b, forum, editedLate, schema.TypePostEdited)
			feed.publishThrough(unsavedEvent)
			b.awaitEnd("X", unsavedEvent)
			for _, u := range []*upstream{&forum.upstream, &feed.upstream} {
				saved, end := b.checkpoint(u), b.end(u.kind.Stream())
				t.Logf("%s has %d records, and the checkpoint %s", u.name, end, saved.raw)
				if saved.Sequence >= end {
					t.Fatal("a checkpoint was saved before the kill: run this again")
				}
			}
			g.kill()
			if in.server != nil {
				in.server.Stop()
			}
			writeZip(t, "testdata/format1/"+serverKind+".zip", in.dir)
		})
	}
}

// writeZip stores a server's JetStream files.
func writeZip(t *testing.T, path, serverDir string) {
	only := t.TempDir()
	must(t, os.Rename(filepath.Join(serverDir, "jetstream"), filepath.Join(only, "jetstream")))
	file, err := os.Create(path)
	must(t, err)
	archive := zip.NewWriter(file)
	must(t, archive.AddFS(os.DirFS(only)))
	must(t, archive.Close())
	must(t, file.Close())
}
