package discourse

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest"
	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/internal/ingesttest"
)

func BenchmarkPage(b *testing.B) {
	reply := httptest.NewRecorder()
	sim.New(sim.Options{History: pageSize}).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/posts.json", nil))
	b.SetBytes(int64(reply.Body.Len()))
	var out []byte
	for b.Loop() {
		page, err := parsePage(bytes.NewReader(reply.Body.Bytes()), 0)
		if err != nil {
			b.Fatal(err)
		}
		for i := range page.posts {
			r := testNormaliser.record(&page.posts[i], created, 0, time.Time{})
			out = r.AppendJSON(out[:0])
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

func heap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

// BenchmarkLedger loads 20 million ids, of which 70% are posts and a fifth of those edited.
func BenchmarkLedger(b *testing.B) {
	const ids = 20_000_000
	dice := rand.New(rand.NewPCG(1, 1))
	var stream ingesttest.Stream
	s := newState()
	s.start(ids)
	for id := int64(1); id <= ids; id++ {
		if edits := max(dice.IntN(15)-11, 0); dice.IntN(10) < 7 {
			s.ledger.set(id, entry{standing: present, version: uint16(1 + edits), changes: uint32(edits)})
		}
	}
	save := func() float64 {
		before := stream.SavedBytes()
		if err := s.saveTo(stream.Open()); err != nil {
			b.Fatal(err)
		}
		return float64(stream.SavedBytes() - before)
	}
	whole := save()
	s = nil
	before := heap()
	for b.Loop() {
		s = newState()
		if err := stream.Open().Recover(s); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric((heap()-before)/(1<<20), "MiB-held")
	b.ReportMetric(whole/(1<<20), "MiB-saved")
	s.ledger.set(ids/2, entry{standing: absent})
	b.ReportMetric(save(), "B/change")
}
