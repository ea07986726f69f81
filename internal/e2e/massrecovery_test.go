//go:build unix

package e2e

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
)

var crowd = flag.Bool("crowd", false, "recover 30 feeds and 200 forums at once, in place of a few")

func TestManySourcesRecoverAtOnce(t *testing.T) {
	t.Parallel()
	feeds, events, forums, posts := 12, 60, 12, 60
	if *crowd {
		feeds, events, forums, posts = 30, 1700, 200, 60
	}
	t.Run("feeds", func(t *testing.T) {
		var sources []source
		for i := range feeds {
			sources = append(sources, newFeed(t, fmt.Sprint("feed", i), xtest.Options{FrameSize: 1000}))
		}
		recoverTogether(t, sources, events)
	})
	t.Run("forums", func(t *testing.T) {
		var sources []source
		for i := range forums {
			sources = append(sources, newForum(t, fmt.Sprint("forum", i), discoursetest.Options{}))
		}
		recoverTogether(t, sources, posts)
	})
}

// recoverTogether counts all bytes that the broker sends while the sources recover.
func recoverTogether(t *testing.T, sources []source, recordsEach int) {
	b := newBrokerWith(t, "jetstream {limits {max_request_batch: 200}}")
	c := b.config(sources...)
	c.lease = longLease // renewals and lost leases would count too
	r := startReplica(b, c)
	stream := sources[0].entry().kind.Stream()
	for _, s := range sources {
		r.awaitState(s, status.Running)
	}
	begin(b, sources...)
	due := b.end(stream)
	store := func(each int) {
		produce(each, sources...)
		due += uint64(each * len(sources))
		b.awaitEnd(stream, due)
	}
	for range 10 { // so that the sources' records are mixed
		store(recordsEach / 10)
	}

	measure := func(fault string, inject func()) {
		before := r.received.Load()
		inject()
		store(1)
		read, size := r.received.Load()-before, b.stream(stream).CachedInfo().State.Bytes
		t.Logf("%d sources, %s: read %d bytes, %.2f times the stream's %d", len(sources), fault, read, float64(read)/float64(size), size)
		if read > 2*size {
			t.Error("that is more than twice the stream")
		}
	}
	measure("a restart of the broker", func() {
		b.nodes[0].Kill()
		must(t, b.nodes[0].Start())
	})
	measure("no checkpoints", func() { // each must then read all of its records
		r.stop()
		must(t, b.js.DeleteKeyValue(t.Context(), cursorBucket))
		r.start()
	})

	printed := strings.Count(string(r.mustTool("tail", "--json", "--all", "--no-follow")), "\n")
	if uint64(printed) != due {
		t.Errorf("`tail` printed %d records, want %d", printed, due)
	}
	verify(b, sources[:4]...) // each check reads the whole stream
}
