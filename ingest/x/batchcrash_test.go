package x

import (
	"fmt"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/schema"
)

func TestCrashWithinABatch(t *testing.T) {
	for writes := range 5 {
		configured(t, fmt.Sprint(writes), xtest.Options{CreatesOnly: true}, batchesOfPosts, func(r *rig) {
			r.publish(2)
			r.stream.CrashAfter(writes)
			r.publishRaw(`{"sid":"$SID","posts":["a","b","c","d"]}`)
			r.pass(time.Minute)
			r.want(r.crashes == 1, "no crash")
			r.wantStored(r.expected(0, 2), []string{"a:create", "b:create", "c:create", "d:create"})
		})
	}
}

func TestCrashWithinTheFirstBatch(t *testing.T) {
	config := Config{JQ: `.sid as $sid | .posts[] | {id: ., sid: $sid, type: "t"}`}
	whole := []string{"a:create", "b:create", "c:create"}
	for writes := range 6 {
		configured(t, fmt.Sprint(writes), xtest.Options{}, config, func(r *rig) {
			r.stream.CrashAfter(writes)
			r.publishRaw(`{"sid":"$SID","posts":["a","b","c"]}`)
			r.pass(time.Minute)
			r.publishRaw(`{"sid":"$SID","posts":["d"]}`)
			r.pass(time.Minute)
			r.want(r.crashes == 1, "no crash")
			if r.recoveredAt < len(whole) {
				r.wantStored(whole[:r.recoveredAt], gap(schema.GapNoPosition), []string{"d:create"})
			} else {
				r.wantStored(whole, []string{"d:create"})
			}
		})
	}
}

// batchesOfPosts gives each of a frame's posts the frame's sid.
var batchesOfPosts = Config{JQ: `.sid as $sid | (.posts // [.id])[] | {id: ., sid: $sid, type: "t"}`}

// crashInBatch publishes a batch of three, of which the source stores some and is then killed.
func (r *rig) crashInBatch(stored int) {
	r.wrap = func(log ingest.Log) ingest.Log { return &cutLog{Log: log, room: stored} }
	r.stop()
	r.start()
	r.pass(time.Minute)
	r.publishRaw(`{"sid":"$SID","posts":["a","b","c"]}`)
	r.pass(time.Second)
	r.kill()
	r.wrap = nil
}

// A cutLog stores so many events, and nothing after them, as if the process had died there.
type cutLog struct {
	ingest.Log
	room int
}

func (l *cutLog) Append(records []ingest.Record, sent func()) error {
	records = records[:min(len(records), l.room)]
	l.room -= len(records)
	return l.Log.Append(records, sent)
}

func (l *cutLog) Save(c ingest.Checkpoint) error {
	if l.room == 0 {
		return nil
	}
	return l.Log.Save(c)
}

func TestABatchIsFinishedWithNoOverlapFrame(t *testing.T) {
	whole := []string{"a:create", "b:create", "c:create"}
	for stored := 1; stored <= len(whole); stored++ {
		configured(t, fmt.Sprint("refused, after ", stored), xtest.Options{CreatesOnly: true}, batchesOfPosts, func(r *rig) {
			r.publish(2)
			r.crashInBatch(stored)
			r.wantStored(r.expected(0, 2), whole[:stored])
			r.feed.SetFaults(xtest.Faults{RefuseCursor: 410})
			r.start()
			r.want(r.feed.Stats().CursorRefused == 1, "want one refusal")
			r.feed.SetFaults(xtest.Faults{})
			r.pass(time.Minute)
			r.wantStored(r.expected(0, 2), whole)
		})
		configured(t, fmt.Sprint("expired, after ", stored), xtest.Options{CreatesOnly: true, Retention: time.Hour}, batchesOfPosts, func(r *rig) {
			r.publish(2)
			r.pass(50 * time.Minute)
			r.crashInBatch(stored)
			r.wantStored(r.expected(0, 2), whole[:stored])
			r.pass(20 * time.Minute)
			r.outage(1)
			r.wantStored(r.expected(0, 2), whole, r.expected(3, 4))
		})
	}
}

func TestCrashWithinTheBatchAfterAGap(t *testing.T) {
	whole := []string{"a:create", "b:create", "c:create"}
	for stored := 1; stored <= len(whole); stored++ {
		configured(t, fmt.Sprint(stored), xtest.Options{CreatesOnly: true, Retention: time.Hour}, batchesOfPosts, func(r *rig) {
			r.publish(2)
			r.stop()
			r.pass(2 * time.Hour)
			r.outage(0)
			r.crashInBatch(stored)
			r.outage(1)
			var cut []string
			if stored < len(whole) {
				cut = gap(schema.GapNoPosition)
			}
			r.wantStored(r.expected(0, 2), gap(schema.GapExpired), whole[:stored], cut, whole[stored:], r.expected(3, 4))
		})
	}
}
