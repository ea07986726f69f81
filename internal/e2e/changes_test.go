//go:build unix

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/schema"
)

// The sweep's hour outlasts the test, so only the bus can bring the edit.
func TestAnEditFollowsItsBusMessageAcrossARestart(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	f := newForum(t, "forum", discoursetest.Options{History: 200, SignalChanges: true}, "backfill: true")
	g := startGateway(t, b.config(f))
	b.awaitEnd("DISCOURSE", 200)
	f.timeEdit(b, 5, func() {})
	g.stop()
	g.start()
	f.timeEdit(b, 10, func() {})
}

// timeEdit edits a post, calls announce, and waits for the record with the new text.
func (f *forum) timeEdit(b *broker, id int64, announce func()) {
	b.t.Helper()
	sequence := b.end("DISCOURSE") + 1
	start := time.Now()
	f.Edit(id)
	announce()
	b.awaitEnd("DISCOURSE", sequence)
	msg := b.message(b.stream("DISCOURSE"), sequence)
	got := decode[*schema.Post](b.t, msg)
	want, _ := f.Get(id)
	if got.Type != schema.TypePostEdited || got.Data.PostID != fmt.Sprint(id) || got.Data.Text != want.Raw {
		b.t.Fatalf("after an edit of post %d came %.500s", id, msg.Data)
	}
	b.t.Logf("edit to stream: %.3fs", msg.Time.Sub(start).Seconds())
}
