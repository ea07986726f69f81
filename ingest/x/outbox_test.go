package x

import (
	"slices"
	"testing"

	"github.com/feedgate/feedgate/ingest"
)

// callLog notes the order of appends and saves.
type callLog struct {
	ingest.Log
	calls []string
}

func (l *callLog) Append(records []ingest.Record, _ func()) error {
	for _, record := range records {
		l.calls = append(l.calls, "append "+record.ID)
	}
	return nil
}

func (l *callLog) Save(ingest.Checkpoint) error {
	l.calls = append(l.calls, "save")
	return nil
}

// A checkpoint that came first would, after a crash, skip the records that it covers.
func TestACheckpointFollowsItsRecords(t *testing.T) {
	log := &callLog{}
	o := outbox{log: log}
	o.add(ingest.Record{ID: "in flight", Body: make([]byte, 2*inlineAppend)})
	o.send()
	o.add(ingest.Record{ID: "waiting"})
	o.save(ingest.Checkpoint{})

	want := []string{"append in flight", "append waiting", "save"}
	if !slices.Equal(log.calls, want) {
		t.Errorf("the log got %q, want %q", log.calls, want)
	}
}
