package ingest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"pgregory.net/rapid"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/ingesttest"
	"github.com/feedgate/feedgate/schema"
)

var origin = ingest.Origin{Kind: schema.KindX, Name: "main"}

// scripted is a source and its store. Each run does the next step.
type scripted struct {
	ingest.Source
	steps    []func() error
	released bool
}

func (s *scripted) Run(context.Context, ingest.Log) error {
	step := s.steps[0]
	s.steps = s.steps[1:]
	return step()
}

func (s *scripted) Session(ctx context.Context, run func(context.Context, ingest.Log) error) error {
	return run(ctx, nil)
}

func (s *scripted) KeepOwning(ctx context.Context) { <-ctx.Done() }

func (s *scripted) Release() { s.released = true }

func TestSuperviseRetriesUntilAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &scripted{steps: []func() error{
			func() error { return errors.New("broker down") },
			func() error { panic("a bug") },
			func() error { return fmt.Errorf("wrapped: %w", ingest.Stopf("corrupt")) },
			func() error { return nil },
		}}
		m := ingesttest.Monitor(origin)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		ingest.Supervise(ctx, s, s, m)
		if got := m.Status(); len(s.steps) != 1 || s.released || got.State != status.Stopped || got.Problem != "wrapped: corrupt" {
			t.Errorf("%d steps left, released %v, status %+v", len(s.steps), s.released, got)
		}
	})
}

func TestMonitorHidesSecretsInEveryForm(t *testing.T) {
	m := ingest.NewMonitor(origin, status.NewMetrics(nil), slog.New(slog.DiscardHandler), "", "k3y", `k3y+a/b "c`)
	m.Down(errors.New(`k3y, k3y+a/b "c, k3y%2Ba%2Fb+%22c, k3y+a/b \"c`))
	if got, want := m.Status().Problem, "[redacted], [redacted], [redacted], [redacted]"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestEventTypeLabelIsCapped(t *testing.T) {
	registry := prometheus.NewRegistry()
	m := ingest.NewMonitor(origin, status.NewMetrics(registry), slog.New(slog.DiscardHandler))
	for i := range 1000 {
		m.Stored([]ingest.Record{{Type: fmt.Sprint("x.type", i)}}, time.Now())
	}
	if n, err := testutil.GatherAndCount(registry, "feedgate_records_published_total"); err != nil || n != 41 {
		t.Errorf("%d series: %v", n, err)
	}
}

func TestRejectedRecordFitsAndKeepsItsBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		input := bytes.Repeat([]byte{0xff}, rapid.IntRange(1, 1000).Draw(t, "size"))
		limits := ingest.Limits{MaxRecord: rapid.IntRange(500, 1500).Draw(t, "limit"), Bucket: "b"}
		record := origin.Rejected("r", schema.RejectedData{Reason: schema.RejectInvalidUTF8, Bytes: input}, limits)
		var r schema.Rejected
		if err := json.Unmarshal(record.Body, &r); err != nil || len(record.Body) > limits.MaxRecord {
			t.Fatalf("%d bytes: %v", len(record.Body), err)
		}
		kept := r.Data.Bytes
		if a := record.Attachment; a != nil && a.Name == r.Data.Object && strings.HasPrefix(a.Name, "main/") {
			kept = a.Bytes
		}
		if !bytes.Equal(kept, input) || r.Data.Size != int64(len(input)) || r.Data.Truncated {
			t.Fatalf("kept %d bytes in %s", len(kept), record.Body)
		}
	})
}
