package statuspage

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/feedgate/feedgate/cmd/internal/overview"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/redact"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/inspect"
)

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

// hostileReading has markup, a secret and long words wherever others choose the text.
func hostileReading() reading {
	text := `<img src="/injected"><script>fetch("/injected")</script> the-secret ` + "\u202e" + strings.Repeat("w", 5000)
	name := strings.Repeat("n", 64)
	return reading{
		at: noon,
		report: overview.Report{
			Sources: []inspect.SourceInfo{
				{Owner: "a/1", Name: "fine", State: status.Running, Backfill: status.Progress{Done: 1, Total: 4}},
				{Owner: text[:60], Name: name, State: status.Failing, Problem: text, Position: text},
			},
			Storage: inspect.Storage{Used: 950 << 30, Limit: 2000 << 30},
			Streams: []inspect.StreamInfo{{
				Name: "X", Messages: 123_456_789, Bytes: 900 << 30, MaxBytes: 1000 << 30,
				Consumers: []inspect.ConsumerInfo{{Name: name, Pending: 123_456_789}},
			}},
		},
		notices: []noticeCount{{Group: noticeGroup{Source: name, Gap: true, Reason: "cursor_refused"}, Count: 1, Last: noon, After: text, Before: text}},
	}
}

func TestUpstreamTextStaysText(t *testing.T) {
	var secrets redact.Set
	secrets.Add("the-secret")
	html, err := render(hostileReading(), &secrets)
	if err != nil {
		t.Fatal(err)
	}
	page := string(html)
	for _, unwanted := range []string{"<img", "<script>fetch", "the-secret", "\u202e", strings.Repeat("w", maxSentence)} {
		if strings.Contains(page, unwanted) {
			t.Errorf("the page has %.20q", unwanted)
		}
	}
	for _, want := range []string{"&lt;img", "[redacted]", "It keeps trying", "25%", "123,456,789", "900 GiB", "950 GiB"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if strings.Index(page, ">failing<") > strings.Index(page, ">running<") {
		t.Error("the failing source does not come first")
	}
}

func TestPlot(t *testing.T) {
	history := status.History{}.Add(noon, 1).Add(noon.Add(status.SlotLength), 100).Add(noon.Add(3*status.SlotLength), 50)
	if got, want := plot(history), "M36 20v-1M37 20v-20M39 20v-10"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestViewersShareAReadingAndSeeThisReplicaWithoutABroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		readings := 0
		page := New(Options{
			Secrets: &redact.Set{},
			Broker:  func() *publish.Broker { return nil },
			Local: func() []status.Status {
				readings++
				return []status.Status{{Name: "main", State: status.Standby}}
			},
		})
		for range 2 {
			var viewers sync.WaitGroup
			for range 20 {
				viewers.Go(func() {
					response := httptest.NewRecorder()
					page.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
					if body := response.Body.String(); !strings.Contains(body, "waiting for NATS") || !strings.Contains(body, "1 standby") {
						t.Errorf("the page is %s", body)
					}
				})
			}
			viewers.Wait()
			time.Sleep(maxAge)
		}
		if readings != 2 {
			t.Errorf("two rounds of viewers made %d readings", readings)
		}
	})
}

func TestNoticesAreCountedOnceAndExpire(t *testing.T) {
	counter := newNoticeCounter()
	add := func(recordType string, sequence uint64, stored time.Duration, reason string) {
		body := fmt.Appendf(nil, `{"source": "/x/main", "data": {"reason": %q}}`, reason)
		counter.add(recordType, recordType == "gap", inspect.Message{Sequence: sequence, Stored: noon.Add(stored), Body: body})
	}
	expect := func(want ...string) {
		t.Helper()
		var got []string
		for _, n := range counter.newestFirst() {
			got = append(got, fmt.Sprint(n.Group.Source, " ", n.Group.Reason, " ", n.Count, " ", n.Last.Sub(noon)))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	add("gap", 1, 0, "expired")
	for range 2 { // the second query repeats both
		add("rejected", 2, time.Minute, "invalid_json")
		add("rejected", 3, time.Minute, "invalid_json")
	}
	add("rejected", 4, 2*time.Hour, "invalid_json")
	add("rejected", 1, 3*time.Hour, "too_large") // the stream was made again
	expect("main expired 1 0s", "main too_large 1 3h0m0s", "main invalid_json 3 2h0m0s")

	counter.forget(noon.Add(90 * time.Minute))
	expect("main too_large 1 3h0m0s", "main invalid_json 1 2h0m0s")
}

func BenchmarkRender1000Sources(b *testing.B) {
	r := reading{at: noon}
	var history status.History
	for i := range status.HistorySlots {
		history = history.Add(noon.Add(time.Duration(i-status.HistorySlots)*status.SlotLength), i+1)
	}
	for i := range 1000 {
		r.report.Sources = append(r.report.Sources, inspect.SourceInfo{
			Owner: "host/1", Name: fmt.Sprint("forum-", i), State: status.Running, Position: "123456", LastContact: noon, LastRecord: noon, Recent: history,
		})
	}
	for b.Loop() {
		html, err := render(r, &redact.Set{})
		if err != nil {
			b.Fatal(err)
		}
		b.SetBytes(int64(len(html)))
	}
}
