package x

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/ingesttest"
	"github.com/feedgate/feedgate/schema"
)

func TestCursorParam(t *testing.T) {
	configured(t, "another name", xtest.Options{CursorParam: "cursor"}, Config{CursorParam: "cursor"}, func(r *rig) {
		r.publish(3)
		r.outage(5)
		r.wantAll()
	})
	configured(t, "none", xtest.Options{ReplayLimit: 2}, Config{CursorParam: NoCursor}, func(r *rig) {
		r.publish(5)
		r.outage(5)
		r.publish(5)
		r.kill()
		r.outage(5)
		r.publish(5)
		lost := gap(schema.GapNoPosition)
		r.wantStored(r.expected(0, 5), lost, r.expected(10, 15), lost, r.expected(20, 25))
		r.want(r.feed.Stats().Dials == 3, "want no dial but the test's own")
	})
}

func TestLoginAndHeartbeat(t *testing.T) {
	config := Config{
		Token:     `"` + tokenCore,
		OnConnect: []string{`{"key":"{token}"}`, "subscribe"},
		Heartbeat: Heartbeat{Send: "ping", Every: 30 * time.Second},
	}
	configured(t, "accepted", xtest.Options{Login: `{"key":"\"` + tokenCore + `"}`}, config, func(r *rig) {
		r.publish(3)
		r.pass(100 * time.Second)
		r.want(r.feed.Stats().Received == 4, "want the subscription and three heartbeats")
		r.outage(3)
		r.wantAll()
	})
	config.Token = token
	configured(t, "refused", xtest.Options{Login: "other"}, config, func(r *rig) {
		r.pass(time.Minute)
		r.wantPhase(status.Failing)
		shown := r.logs.String() + r.monitor.Status().Problem
		r.want(r.stream.Len() == 0 && strings.Contains(shown, "[redacted]") && !strings.Contains(shown, tokenCore), "shown: %s", shown)
	})
}

func TestMinRedial(t *testing.T) {
	configured(t, "", xtest.Options{ReplayLimit: 10}, Config{MinRedial: 90 * time.Second}, func(r *rig) {
		r.publish(3)
		r.feed.Drop()
		r.publish(50)
		r.pass(89 * time.Second)
		r.want(r.feed.Stats().Dials == 1, "it dialled too soon")
		r.pass(2 * time.Second) // a redial at the limit follows no lost connection
		r.wantAll()
	})
}

func TestWaitsOutlastAFailureOfTheLog(t *testing.T) {
	restartFor := func(r *rig, seconds int) {
		for range seconds {
			r.kill()
			r.start()
			r.pass(time.Second)
		}
		r.wantPhase(status.Failing)
	}
	configured(t, "min_redial", xtest.Options{}, Config{MinRedial: 90 * time.Second}, func(r *rig) {
		r.publish(3)
		restartFor(r, 89)
		r.want(r.feed.Stats().Dials == 1, "it dialled too soon")
		r.publish(3)
		r.pass(2 * time.Second)
		r.wantAll()
	})
	scenario(t, "Retry-After", xtest.Options{}, func(r *rig) {
		r.feed.SetFaults(xtest.Faults{Refuse: 429, RetryAfter: 15 * time.Minute})
		r.feed.Drop()
		r.pass(time.Minute)
		restartFor(r, 10)
		r.want(r.feed.Stats().Dials == 2 && strings.Contains(r.monitor.Status().Problem, "429"), "it dialled too soon, or forgot why")
	})
}

func TestRecordsCarryTheirKeys(t *testing.T) {
	scenario(t, "", xtest.Options{}, func(r *rig) {
		r.publishRaw(`{"id":"e","sid":"$SID","type":"t","target":{"id":1},"data":{"id":2,"author":{"id":3}}}`)
		r.pass(time.Second)
		got := r.stream.Records()[0]
		r.want(got.Key == "1" && got.PostID == "2" && got.AuthorID == "3", "the record is %+v", got)
	})
}

func TestJSONLines(t *testing.T) {
	config := Config{URL: "http://feed.test/lines"}
	for name, replay := range map[string]xtest.Replay{"then live": xtest.OldestThenLive, "then close": xtest.OldestThenClose} {
		opts := xtest.Options{Token: token, ReplayLimit: 100, Heartbeat: 20 * time.Second, Faults: xtest.Faults{Replay: replay}}
		configured(t, name, opts, config, func(r *rig) {
			r.publish(3)
			r.outage(450)
			r.feed.Freeze()
			r.publish(3)
			r.pass(2 * DefaultIdleTimeout)
			r.wantAll()
			r.want(r.feed.Stats().Limited == 4 && r.feed.Stats().Frozen == 1, "a fault never fired")
		})
	}
	configured(t, "a line over the limit", xtest.Options{Heartbeat: 20 * time.Second}, config, func(r *rig) {
		r.feed.PublishRaw(func(string) xtest.Raw { return xtest.Raw{Fill: 17 << 20} })
		r.publish(2)
		r.wantAll()
		rejected := decoded[schema.Rejected](r, schema.KindX.RejectedType())
		r.want(len(rejected) == 1 && rejected[0].Data.Size >= 17<<20, "rejected %+v", rejected)
	})
	configured(t, "a refused key", xtest.Options{Token: token, TokenQuery: "k", Faults: xtest.Faults{Refuse: 401}}, config, func(r *rig) {
		r.wantPhase(status.Failing)
		r.want(strings.Contains(r.logs.String(), "check token") && !strings.Contains(r.logs.String(), tokenCore), "the log is %s", &r.logs)
	})
}

func TestLinesOverARealConnection(t *testing.T) {
	const body = "{\"a\":1}\r\n\r\n{\"b\":2}\n{\"cut\":"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			_, _ = io.WriteString(zipped, body)
		case "/moved":
			http.Redirect(w, r, "/plain", http.StatusFound)
		case "/unterminated":
			fmt.Fprint(w, `{"a":1}`)
		default:
			fmt.Fprint(w, body)
		}
	}))
	defer server.Close()
	whole := []string{`{"a":1}`, ``, `{"b":2}`}
	for path, want := range map[string][]string{"/plain": whole, "/gzip": whole, "/unterminated": whole[:1], "/moved": nil} {
		source, err := New(Config{URL: server.URL + path}, ingesttest.Monitor(origin))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		end := source.Capture(t.Context(), func(frame []byte) error {
			got = append(got, string(frame))
			return nil
		})
		if !slices.Equal(got, want) || end == nil {
			t.Errorf("%s gives %q and %v, want %q and an error", path, got, end, want)
		}
	}
}
