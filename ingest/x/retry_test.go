package x

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/resume"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/schema"
)

// mendMapping restarts the source with a jq program that finds the id in `key`.
func (r *rig) mendMapping() {
	r.stop()
	source, err := New(Config{Name: origin.Name, URL: r.source.config.URL, JQ: `.id //= .key`}, r.monitor)
	if err != nil {
		r.t.Fatalf("New: %v", err)
	}
	source.DialContext = r.source.DialContext
	r.source = source
	r.start()
	r.pass(time.Minute)
}

func (r *rig) wantRetry(since time.Time, want ingest.Result) {
	r.t.Helper()
	got, err := r.stream.Send(context.Background(), ingest.Command{Retry: &ingest.Retry{Since: since}})
	r.want(err == nil && got == want, "the retry gave %+v, %v; want %+v", got, err, want)
}

// These frames have their id where the default field map does not look.
const (
	keyedCreate = `{"key":"%s","sid":"$SID","type":"tweet.create"}`
	keyedUpdate = `{"key":"%s","sid":"$SID","type":"tweet.create","op":"update"}`
)

func (r *rig) publishf(format string, args ...any) {
	r.publishRaw(fmt.Sprintf(format, args...))
	r.pass(time.Second)
}

// retried lists the events that have no position, with a star on a first record.
func (r *rig) retried() []string {
	var events []string
	for _, e := range decoded[schema.XEvent](r, "") {
		if e.Data.Position != "" {
			continue
		}
		name := e.Subject + ":" + string(e.Data.Op)
		if e.Data.First {
			name += "*"
		}
		events = append(events, name)
	}
	return events
}

type relayingLog struct {
	ingest.Log
	requests chan ingest.Request
}

func (l relayingLog) Requests() <-chan ingest.Request { return l.requests }

// racedHistory calls race once both passes have read the stream.
type racedHistory struct {
	ingest.History
	passes int
	race   func()
}

func (h *racedHistory) Records(each func([]byte) error) error {
	err := h.History.Records(each)
	h.passes++
	if h.passes == 2 {
		h.race()
	}
	return err
}

func TestRetry(t *testing.T) {
	scenario(t, "stores what is due once, and leaves the position", xtest.Options{}, func(r *rig) {
		r.publishf(`{"id":"known","sid":"$SID","type":"tweet.create"}`)
		r.publishf(keyedCreate, "lost")
		r.publishf(keyedUpdate, "lost")
		r.publishf(keyedUpdate, "known")
		r.publishf(keyedUpdate, "overtaken")
		r.publishf(`{"id":"overtaken","sid":"$SID","type":"tweet.create","op":"update"}`)
		r.publishf(`{"key":"large","sid":"$SID","type":"tweet.create","filler":"%s"}`, strings.Repeat("f", 900_000))
		r.publishf(`{"sid":"$SID","broken`)
		r.publish(resume.MinRecent + 1000) // so that only the stream still knows of them
		r.wantRetry(time.Time{}, ingest.Result{Rejected: 6})

		r.mendMapping()
		r.wantRetry(time.Time{}, ingest.Result{Stored: 4, Unchanged: 1, Rejected: 1})
		r.kill()
		r.publish(3)
		r.start()
		r.pass(time.Minute)
		r.wantRetry(time.Time{}, ingest.Result{Unchanged: 5, Rejected: 1})

		r.want(slices.Equal(r.retried(), []string{"lost:create*", "lost:update", "known:update", "large:create*"}), "retried %q", r.retried())
		stored := r.stored()
		r.want(len(stored) == 2+4+len(r.expected(0, r.feed.Len())), "%d records, of which the last are %q", len(stored), stored[len(stored)-8:])
	})

	scenario(t, "takes only input since a time, and needs no connection", xtest.Options{}, func(r *rig) {
		r.publishf(keyedCreate, "old")
		since := time.Now()
		r.publishf(keyedCreate, "new")
		r.publish(2)
		r.feed.SetFaults(xtest.Faults{Refuse: 503})
		r.mendMapping()
		r.wantRetry(since, ingest.Result{Stored: 1})
		r.want(slices.Equal(r.retried(), []string{"new:create*"}), "retried %q", r.retried())
	})

	scenario(t, "is not repeated by a replay", xtest.Options{}, func(r *rig) {
		r.publish(2)
		r.publishf(keyedCreate, "lost")
		r.publishf(keyedUpdate, "lost")
		r.publish(2)
		r.mendMapping()
		r.wantRetry(time.Time{}, ingest.Result{Stored: 2})
		before := r.stream.Len()
		r.stop()
		r.want(r.source.Seek(r.stream.Open(), r.feed.Log()[0].SID) == nil, "the seek failed")
		r.start()
		r.pass(time.Minute)
		r.want(r.stream.Len() == before, "stored %q", r.stored())
	})

	scenario(t, "yields to a record that comes while it reads", xtest.Options{}, func(r *rig) {
		r.publishf(keyedUpdate, "raced")
		r.publish(2)
		r.stop()
		requests := r.stream.Open().Requests()
		relayed := make(chan ingest.Request)
		r.wrap = func(log ingest.Log) ingest.Log { return relayingLog{log, relayed} }
		r.mendMapping()
		r.running.Go(func() {
			request := <-requests
			request.History = &racedHistory{History: request.History, race: func() {
				r.publishRaw(fmt.Sprintf(keyedUpdate, "raced"))
				time.Sleep(time.Second)
			}}
			relayed <- request
		})
		r.wantRetry(time.Time{}, ingest.Result{Unchanged: 1})
	})

	scenario(t, "is the only command", xtest.Options{}, func(r *rig) {
		_, err := r.stream.Send(context.Background(), ingest.Command{Refetch: &ingest.Refetch{}})
		r.want(errors.Is(err, ingest.ErrUnsupported), "a refetch gave %v", err)
	})
}
