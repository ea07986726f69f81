//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/internal/natstest"
)

// These tests run the commands in the manual, as they are written.

// recipes returns the shell blocks under a heading of a page in docs.
func recipes(t *testing.T, page, heading string) (scripts []string) {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	must(t, err)
	_, section, _ := strings.Cut(string(text), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		scripts = append(scripts, block[1])
	}
	if len(scripts) == 0 {
		t.Fatalf("%s has no commands under %q", page, heading)
	}
	return scripts
}

// shell runs scripts in the gateway's directory, with feedgate on the PATH and
// the nats CLI pointed at natsURL.
func (g *gateway) shell(natsURL string, scripts ...string) {
	g.t.Helper()
	launch.Tool(g.t, "nats")
	env := []string{"PATH=" + filepath.Dir(g.program) + ":" + os.Getenv("PATH"), "FEEDGATE_CONFIG=feedgate.yaml", "NATS_URL=" + natsURL}
	launch.Output(g.t, launch.Isolated(g.dir, env, "bash", "-eo", "pipefail", "-c", strings.Join(scripts, "")))
}

// bothSources returns a feed with the name that the manual uses, and a forum.
func bothSources(t *testing.T) []source {
	return []source{newFeed(t, "main", xtest.Options{}), newForum(t, "forum", discoursetest.Options{})}
}

// flow makes things happen upstream, and waits until they are stored.
func flow(b *broker, sources ...source) {
	b.t.Helper()
	produce(20, sources...)
	for _, s := range sources {
		s.await(b)
	}
}

func TestManualMakingRoom(t *testing.T) {
	t.Parallel()
	// The test has fewer and younger records than the manual has in mind.
	scaled := strings.NewReplacer("--keep=100000", "--keep=10", "--max-age=7d", "--max-age=1s")
	for i, script := range recipes(t, "operations.md", "Making room") {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			b := newBrokerWith(t, "jetstream {max_file_store: 1M}")
			feed := newFeed(t, "main", xtest.Options{CreatesOnly: true})
			g := startGateway(t, b.config(feed))
			feed.begin(b)
			feed.produce(1200)
			g.awaitState(feed, status.HeldBack)

			g.shell(b.url, scaled.Replace(script))
			b.awaitEnd("X", uint64(feed.Len()))
			g.awaitState(feed, status.Running)
			if end := b.end("X"); end != uint64(feed.Len()) {
				t.Errorf("%d records were stored for %d events", end, feed.Len())
			}
		})
	}
}

func TestManualRestoringEverything(t *testing.T) {
	t.Parallel()
	old, sources := newBroker(t), bothSources(t)
	g := startGateway(t, old.config(sources...))
	begin(old, sources...)
	flow(old, sources...)
	g.shell(old.url, recipes(t, "operations.md", "Backing up with the nats CLI")...)
	flow(old, sources...)
	g.stop()

	restoreAndVerify(t, g, sources)
}

// restoreAndVerify restores the stopped gateway's backup to a new broker, starts
// the gateway on that, and compares the streams with the sources' logs.
func restoreAndVerify(t *testing.T, g *gateway, sources []source) {
	t.Helper()
	fresh := newBroker(t)
	g.configure(fresh.config(sources...))
	g.shell(fresh.url, recipes(t, "operations.md", "Restoring everything")...)
	g.start()
	verify(fresh, sources...)
}

func TestManualRefillingOneStream(t *testing.T) {
	t.Parallel()
	b, sources := newBroker(t), bothSources(t)
	g := startGateway(t, b.config(sources...))
	begin(b, sources...)
	g.shell(b.url, recipes(t, "operations.md", "Backing up with the nats CLI")...)
	flow(b, sources...)
	g.stop()

	forFeed := recipes(t, "operations.md", "Refilling one stream")[0]
	forForum := strings.NewReplacer("X", "DISCOURSE", "main", "forum").Replace(forFeed)
	g.shell(b.url, forFeed, forForum)
	g.start()
	verify(b, sources...)
}

func TestManualRestoringTheDataDirectory(t *testing.T) {
	t.Parallel()
	sources := bothSources(t)
	c := config{listen: natstest.FreeAddr(), sources: sources}
	g := startGateway(t, c)
	g.awaitProbe("/readyz", http.StatusOK)
	b := &broker{t: t, js: natstest.Connect(t, c.listen)}
	begin(b, sources...)
	g.stop()
	g.shell(c.listen, recipes(t, "operations.md", "Backing up the data directory")...)
	g.start()
	flow(b, sources...)
	g.stop()

	g.shell(c.listen, recipes(t, "operations.md", "Restoring the data directory")...)
	g.start()
	verify(b, sources...)
}

func TestManualUpgrade(t *testing.T) {
	t.Parallel()
	b, forum := newBroker(t), newForum(t, "forum", discoursetest.Options{})
	_, err := b.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "DISCOURSE", Subjects: []string{"discourse.>"}})
	must(t, err)
	g := startGateway(t, b.config(forum))
	forum.begin(b)
	g.shell(b.url, recipes(t, "operations.md", "Upgrade")...)
	if got := b.stream("DISCOURSE").CachedInfo().Config.Compression; got != jetstream.S2Compression {
		t.Errorf("the stream has compression %s", got)
	}
	verify(b, forum)
}

func TestManualRollback(t *testing.T) {
	t.Parallel()
	if *released == "" {
		t.Skip("needs -released, the path of the previous release")
	}
	b, sources := newBroker(t), bothSources(t)
	g := newGateway(t, b.config(sources...))
	current := g.program
	g.program = *released
	g.start()
	begin(b, sources...)
	g.shell(b.url, recipes(t, "operations.md", "Backing up with the nats CLI")...)
	g.stop()

	g.program = current
	g.start()
	flow(b, sources...)
	g.stop()

	g.program = *released
	g.start()
	for _, s := range sources {
		eventually(t, "the source runs, or says that its checkpoint is newer", func() bool {
			got := g.status(s)
			return got.State == status.Running || got.State == status.Stopped && strings.Contains(got.Problem, "newer feedgate")
		})
		t.Logf("%s is %s", s.entry().name, g.status(s).State)
	}
	g.stop()

	restoreAndVerify(t, g, sources)
}

func TestManualScalingToThreeReplicas(t *testing.T) {
	t.Parallel()
	b, sources := newCluster(t), bothSources(t)
	g := startGateway(t, config{url: b.url, sources: sources})
	begin(b, sources...)
	_, err := b.js.CreateObjectStore(t.Context(), jetstream.ObjectStoreConfig{Bucket: "feedgate_rejected"})
	must(t, err)
	first := b.stream(cursorStream).CachedInfo().Cluster.Leader
	g.shell(b.url, recipes(t, "deployment.md", "Scaling to three replicas")...)
	for _, stream := range []string{"X", "DISCOURSE", cursorStream, leaseStream, "OBJ_feedgate_rejected"} {
		b.leader(stream) // waits for three current replicas
	}
	for _, node := range b.nodes {
		if node.Name == first {
			node.Stop()
		}
	}
	verify(b, sources...)
}

func TestManualMovingToAccounts(t *testing.T) {
	t.Parallel()
	b, sources := newBroker(t), bothSources(t)
	g := startGateway(t, b.config(sources...))
	begin(b, sources...)
	g.stop()
	server := b.nodes[0]
	b.js.Conn().Close()
	server.Stop()

	launch.Output(t, launch.Isolated(server.Dir, []string{"PATH=" + os.Getenv("PATH")}, "sh", "-c", recipes(t, "deployment.md", "Moving to accounts")[0]))
	shipped, err := os.ReadFile("../../deploy/nats.conf")
	must(t, err)
	must(t, server.Configure("FEEDGATE_NATS_PASSWORD: p\nSUBSCRIBER_NATS_PASSWORD: p\nADMIN_NATS_PASSWORD: p\n"+string(shipped)))
	must(t, server.Start())
	b.js = natstest.Connect(t, b.url, nats.UserInfo("admin", "p"))
	c := b.config(sources...)
	c.nats = append(c.nats, "user: feedgate", "password: p")
	g.configure(c)
	produce(20, sources...)
	g.start()
	verify(b, sources...)
}

// This is what sets the oldest supported server: before 2.10.14 the copy stalls.
func TestAFilteredStreamCanSourceFromOurs(t *testing.T) {
	t.Parallel()
	b, feed := newBroker(t), newFeed(t, "main", xtest.Options{})
	startGateway(t, b.config(feed))
	feed.begin(b)
	feed.produce(100)
	feed.await(b)
	const filter = "x.search.match"
	info, err := b.stream("X").Info(t.Context(), jetstream.WithSubjectFilter(filter))
	must(t, err)
	_, err = b.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "COPY", Sources: []*jetstream.StreamSource{{Name: "X", FilterSubject: filter}}})
	must(t, err)
	if info.State.Subjects[filter] == 0 {
		t.Fatal("no record fits the filter")
	}
	b.awaitEnd("COPY", info.State.Subjects[filter])
}
