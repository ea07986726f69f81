package x

import (
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/schema"
)

func TestErasedFramesBeforeThePosition(t *testing.T) {
	t.Parallel()
	publishErased := func(r *rig, id string) {
		r.publishRaw(`{"sid":"$SID","id":"` + id + `","type":"tweet.create","data":{"id":"` + id + `","author":{"id":"erased"}}}`)
	}
	crashAfterErasedFrames := func(r *rig) {
		r.stream.ErasedAuthor = "erased"
		r.publish(3)
		publishErased(r, "a")
		publishErased(r, "b")
		r.publish(1)
		r.kill()
	}
	scenario(t, "are no gap", xtest.Options{CreatesOnly: true}, func(r *rig) {
		crashAfterErasedFrames(r)
		r.outage(5)
		r.wantAll()
	})
	scenario(t, "hide no gap", xtest.Options{CreatesOnly: true, Retention: time.Hour}, func(r *rig) {
		crashAfterErasedFrames(r)
		r.publish(2)
		r.pass(2 * time.Hour)
		publishErased(r, "c")
		r.outage(5)
		r.wantStored(r.expected(0, 6), gap(schema.GapExpired), r.expected(9, 14))
	})
}

func TestARetryDoesNotCountErasedEventsAsStored(t *testing.T) {
	t.Parallel()
	scenario(t, "one of two", xtest.Options{}, func(r *rig) {
		const frame = `{"key":"%s","sid":"$SID","type":"tweet.create","data":{"id":"1%[1]s","author":{"id":"%s"}}}`
		r.publishf(frame, "a", "erased")
		r.publishf(frame, "b", "another")
		r.stream.ErasedAuthor = "erased"
		r.mendMapping()
		r.wantRetry(time.Time{}, ingest.Result{Stored: 1, Unchanged: 1})
		r.wantStored([]string{"b:create"})
	})
}
