package appender

import (
	"fmt"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

func TestBatchSizes(t *testing.T) {
	t.Parallel()
	pending := make([]ingest.Record, 5000)
	var s batchSizer
	for _, step := range []struct {
		after string
		event func()
		want  int
	}{
		{"the start", func() {}, 1000},
		{"a refusal", s.onRefused, 1},
		{"a lone record", func() { s.onStored(1, 1) }, 1000},
		{"a batch that was cut short", func() { s.onStored(10, 1000) }, 1},
		{"a refused atomic batch", func() { s.onAtomicRefused(160) }, 1},
		{"a lone record", func() { s.onStored(1, 1) }, 80},
		{"a batch at the ceiling", func() { s.onStored(80, 80) }, 91},
	} {
		step.event()
		if got := len(s.take(pending, 1000)); got != step.want {
			t.Errorf("after %s: %d records, want %d", step.after, got, step.want)
		}
	}
}

func TestReadBackFindsSkippedRecords(t *testing.T) {
	t.Parallel()
	js := natstest.Start(t).JS
	if _, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "X", Subjects: []string{"x"}}); err != nil {
		t.Fatal(err)
	}
	for _, id := range []string{"earlier", "0", "1", "3", "a neighbour's", "4"} {
		if _, err := js.Publish(t.Context(), "x", nil, jetstream.WithMsgID(id)); err != nil {
			t.Fatal(err)
		}
	}
	s, err := stream.Open(t.Context(), &conn.Conn{NATS: js.Conn(), JS: js}, "X")
	if err != nil {
		t.Fatal(err)
	}
	b := batch{after: 1, records: make([]ingest.Record, 6), id: func(i int) string { return fmt.Sprint(i) }}
	stored, err := readBack(t.Context(), s, b)
	if err != nil || !slices.Equal(stored, []int{0, 1, 3}) {
		t.Errorf("found %v: %v", stored, err)
	}
}
