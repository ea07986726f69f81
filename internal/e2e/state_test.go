//go:build unix

package e2e

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/schema"
)

func TestUnreadableCheckpointStopsThatSourceAlone(t *testing.T) {
	t.Parallel()
	replace := func(pattern, with string) func([]byte) []byte {
		return func(value []byte) []byte { return regexp.MustCompile(pattern).ReplaceAll(value, []byte(with)) }
	}
	cases := []struct {
		name, says string
		spoil      func([]byte) []byte
	}{
		{"corrupt", "corrupt", func(value []byte) []byte { return value[:len(value)/2] }},
		{"newer", "newer feedgate", replace(`^\{"version":1,`, `{"version":99,`)},
		{"newer-state", "newer feedgate", replace(`("state":\{"\w+"):\d+,`, `$1:99,`)},
	}
	b := newBroker(t)
	var sources []source
	for _, name := range []string{cases[0].name, cases[1].name, cases[2].name, "sound"} {
		sources = append(sources, newFeed(t, name+"-feed", xtest.Options{}), newForum(t, name+"-forum", discoursetest.Options{}))
	}
	spoiled, sound := sources[:2*len(cases)], sources[2*len(cases):]
	g := startGateway(t, b.config(sources...))
	begin(b, sources...)
	g.stop()

	put := func(s source, value []byte) {
		_, err := b.cursors().Put(t.Context(), s.entry().name, value)
		must(t, err)
	}
	var backups [][]byte
	for i, s := range spoiled {
		backups = append(backups, b.checkpoint(s.entry()).raw)
		put(s, cases[i/2].spoil(backups[i]))
	}
	produce(20, sources...)
	g.start()
	for i, s := range spoiled {
		if problem := g.awaitState(s, status.Stopped).Problem; !strings.Contains(problem, cases[i/2].says) {
			t.Errorf("%s stopped with %q, want a mention of %q", s.entry().name, problem, cases[i/2].says)
		}
	}
	verify(b, sound...)

	// The reason outlasts an outage that takes the leases.
	b.nodes[0].Kill()
	eventually(t, "the leases are lost", func() bool { return g.metric("source_owner", spoiled[0]) == 0 })
	time.Sleep(shortLease) // so that the broker drops them too
	must(t, b.nodes[0].Start())
	verify(b, sound...)
	for i, s := range spoiled {
		if got := g.status(s); got.State != status.Stopped || !strings.Contains(got.Problem, cases[i/2].says) {
			t.Errorf("after the outage, %s is %s with %q", s.entry().name, got.State, got.Problem)
		}
	}
	eventually(t, "`status` shows the reasons", func() bool {
		return bytes.Count(g.mustTool("status", "--json"), []byte("cannot use the checkpoint")) == len(spoiled)
	})
	g.stop()

	// Nothing was reset, so mending the checkpoints brings all that was missed.
	for i, s := range spoiled {
		if got := b.checkpoint(s.entry()).raw; !bytes.Equal(got, cases[i/2].spoil(backups[i])) {
			t.Errorf("the checkpoint of %s became %s", s.entry().name, got)
		}
		put(s, backups[i])
	}
	g.start()
	verify(b, sources...)
}

// The chaos runs pick one source for each cut. This takes both, and the bucket.
func TestLostTailIsFetchedAgain(t *testing.T) {
	t.Parallel()
	b, feed, forum := newBroker(t), newFeed(t, "feed", xtest.Options{}), newForum(t, "forum", discoursetest.Options{})
	startGateway(t, b.config(feed, forum))
	begin(b, feed, forum)
	settle := func(s source) {
		s.await(b)
		u := s.entry()
		eventually(t, "the checkpoint covers the stream", func() bool { return b.checkpoint(u).Sequence == b.end(u.kind.Stream()) })
	}
	for _, s := range []source{feed, forum} {
		s.produce(100)
		settle(s)
		stream := s.entry().kind.Stream()
		b.loseTail(stream, b.message(b.stream(stream), 50))
		settle(s)
		s.check(b)
	}

	first, err := b.stream(cursorStream).GetLastMsgForSubject(t.Context(), "$KV."+cursorBucket+"."+forum.name)
	must(t, err)
	produce(100, feed, forum)
	settle(feed)
	settle(forum)
	b.loseTail(cursorStream, first)
	verify(b, feed, forum)
}

func TestDeletedStreamGivesOneGap(t *testing.T) {
	t.Parallel()
	b, f := newBroker(t), newFeed(t, "feed", xtest.Options{CreatesOnly: true})
	g := startGateway(t, b.config(f))
	f.begin(b)
	g.stop()
	deleted := f.Len()
	must(t, b.js.DeleteStream(t.Context(), "X"))
	f.Publish(10)
	g.start()
	f.await(b)

	records := b.records(&f.upstream)
	wantGap(t, records[0], schema.GapStreamLost)
	f.checkRecords(t, slices.Delete(records, 0, 1), func(i int) bool { return i >= deleted })
}

func TestCursorResetLeavesNoParts(t *testing.T) {
	t.Parallel()
	b, forum := newBroker(t), newForum(t, "forum", discoursetest.Options{})
	g := startGateway(t, b.config(forum))
	forum.begin(b)
	g.stop()
	keys := func() []string {
		keys, err := b.cursors().Keys(t.Context())
		must(t, err)
		return keys
	}
	if len(keys()) < 2 {
		t.Fatal("the forum saved no parts")
	}
	g.mustTool("cursor", "reset", "forum")
	if left := keys(); !slices.Equal(left, []string{"forum"}) {
		t.Errorf("the bucket has %q", left)
	}
}
