package discourse

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest"
	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/internal/ingesttest"
)

func BenchmarkPage(b *testing.B) {
	reply := httptest.NewRecorder()
	sim.New(sim.Options{History: api.PageSize}).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/posts.json", nil))
	b.SetBytes(int64(reply.Body.Len()))
	for b.Loop() {
		page, err := api.ParsePage(reply.Body.Bytes(), 0)
		if err != nil {
			b.Fatal(err)
		}
		for i := range page.Posts {
			creation(&page.Posts[i], time.Time{})
		}
	}
}

// sink is a Log that only counts, and calls full at the last record.
type sink struct {
	ingest.Log
	left int
	full func()
}

func (s *sink) Append(records []ingest.Record, _ func()) error {
	if s.left -= len(records); s.left == 0 {
		s.full()
	}
	return nil
}

// BenchmarkBackfill includes the simulator and loopback HTTP, but no broker.
func BenchmarkBackfill(b *testing.B) {
	const posts = 200_000
	server := httptest.NewServer(sim.New(sim.Options{History: posts}))
	defer server.Close()
	for b.Loop() {
		s, err := New(Config{URL: server.URL, RequestsPerMinute: fast, Backfill: Backfill{On: true}}, ingesttest.Monitor(origin))
		if err != nil {
			b.Fatal(err)
		}
		ctx, cancel := context.WithCancel(b.Context())
		if err := s.Run(ctx, &sink{new(ingesttest.Stream).Open(), posts, cancel}); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(posts*b.N)/b.Elapsed().Seconds(), "posts/s")
}
