package x

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/internal/resume"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/ingesttest"
	"github.com/feedgate/feedgate/schema"
)

func TestTwoPhaseDelivery(t *testing.T) {
	scenario(t, "", xtest.Options{ReplayLimit: 1}, func(r *rig) {
		for _, frame := range []string{
			`{"id":"a","sid":"$SID","type":"tweet.create","kind_final":false}`,
			`{"id":"a","sid":"$SID","type":"tweet.quote","op":"update"}`,
			`{"id":"a","sid":"$SID","type":"tweet.quote","op":"update"}`,
			`{"id":"b","sid":"$SID","type":"tweet.create","op":"update"}`,
			`{"id":"b","sid":"$SID","type":"tweet.create","op":"create"}`,
			`{"id":"c","type":"tweet.create"}`,
			`{"id":"c","type":"tweet.create","op":"update","n":1}`,
			`{"id":"c","type":"tweet.create","op":"update","n":2}`,
		} {
			r.publishRaw(frame)
		}
		r.pass(time.Millisecond)
		r.kill()
		r.start()
		for i := range r.feed.Len() {
			r.feed.Send(r.feed.Frame(i))
		}
		r.pass(time.Second)
		var got []string
		for _, e := range decoded[schema.XEvent](r, "") {
			got = append(got, fmt.Sprint(e.Subject, " ", e.Type, " ", e.Data.Op, " ", e.Data.First))
		}
		want := "a x.tweet.create create true, a x.tweet.quote update false, a x.tweet.quote update false, " +
			"b x.tweet.create update true, c x.tweet.create create true, c x.tweet.create update false, c x.tweet.create update false"
		r.want(strings.Join(got, ", ") == want, "stored %q", got)
	})
	scenario(t, "a late update finds its create, across a restart", xtest.Options{ReplayLimit: 1, FrameSize: 200}, func(r *rig) {
		r.publishRaw(`{"id":"a","sid":"$SID","type":"t"}`)
		r.publish(resume.MinRecent - 1)
		r.outage(0)
		r.publishRaw(`{"id":"a","sid":"$SID","type":"t","op":"update"}`)
		r.pass(time.Second)
		events := decoded[schema.XEvent](r, "x.t")
		r.want(len(events) == 2 && !events[1].Data.First, "stored %+v", events)

		r.pass(time.Minute)
		before := r.stream.SavedBytes()
		r.publish(1)
		r.pass(time.Minute)
		r.want(r.stream.SavedBytes()-before < 20_000, "one event cost %d bytes of checkpoint", r.stream.SavedBytes()-before)
	})
}

func TestUnreadableCheckpointStops(t *testing.T) {
	for want, c := range map[string]ingest.Checkpoint{
		"newer feedgate": {State: json.RawMessage(`{"version":2,"last":7}`)},
		"format 0":       {State: json.RawMessage(`{}`)},
		"corrupt":        {State: json.RawMessage(`{"version":1,"last":7}`)},
		"part 3":         {State: json.RawMessage(`{"version":1}`), Parts: map[int64][]byte{3: {1, 2, 3}}},
	} {
		var stream ingesttest.Stream
		source, err := New(Config{URL: "ws://127.0.0.1"}, ingesttest.Monitor(origin))
		if err := errors.Join(err, stream.Open().Save(c)); err != nil {
			t.Fatal(err)
		}
		err = source.Run(t.Context(), stream.Open())
		if _, stop := errors.AsType[ingest.StopError](err); !stop || !strings.Contains(err.Error(), want) {
			t.Errorf("Run = %v, want a stop that says %q", err, want)
		}
	}
}

func TestHalfOpenSocket(t *testing.T) {
	for _, code := range []int{http.StatusTooManyRequests, 1008} {
		scenario(t, fmt.Sprint(code), xtest.Options{Faults: xtest.Faults{OneSocket: code}}, func(r *rig) {
			r.publish(3)
			r.feed.Freeze()
			r.publish(3)
			r.pass(DefaultIdleTimeout + 10*time.Second)
			r.wantPhase(status.Failing)
			r.pass(time.Minute)
			r.wantPhase(status.Running)
			r.wantAll()
			stats := r.feed.Stats()
			r.want(stats.Frozen == 1 && stats.Busy > 0 && stats.Busy < 20, "want a few dials turned away")
		})
	}
}

func TestRefusals(t *testing.T) {
	scenario(t, "Retry-After is honoured", xtest.Options{Faults: xtest.Faults{Refuse: 429, RetryAfter: time.Minute}}, func(r *rig) {
		r.feed.SetFaults(xtest.Faults{})
		r.pass(59 * time.Second)
		r.wantPhase(status.Failing)
		r.pass(2 * time.Second)
		r.publish(2)
		r.wantAll()
	})
	scenario(t, "a revoked key is retried slowly", xtest.Options{Token: token, TokenQuery: "k", Faults: xtest.Faults{Refuse: 401}}, func(r *rig) {
		r.pass(5 * time.Minute)
		r.wantPhase(status.Failing)
		dials := r.feed.Stats().Refused
		r.want(dials > 3 && dials < 15, "%d dials", dials)
		r.want(strings.Contains(r.logs.String(), "check token") && !strings.Contains(r.logs.String(), tokenCore), "the log is %s", &r.logs)
	})
}

func TestHealth(t *testing.T) {
	scenario(t, "pongs are contact", xtest.Options{}, func(r *rig) {
		r.pass(time.Hour)
		r.wantPhase(status.Running)
		r.want(time.Since(r.monitor.Status().LastContact) <= 5*time.Second && r.feed.Stats().Dials == 1, "contact was lost")
	})
	scenario(t, "control frames are healthy", xtest.Options{Hello: true, Heartbeat: time.Second}, func(r *rig) {
		for _, frame := range []string{`{}`, `{"hb":1}`, `{"op":"ping","ts":1,"data":{}}`, `{"type":"error","message":"slow down","id":null}`} {
			for range 12 {
				r.feed.Send([]byte(frame))
			}
			r.pass(time.Minute)
			r.wantPhase(status.Running)
		}
		r.want(r.stream.Len() == 0 && strings.Contains(r.logs.String(), "slow down"), "%d records, and the log is %s", r.stream.Len(), &r.logs)
	})
	for name, fields := range map[string]Fields{"id and sid": {ID: "a", SID: "b"}, "id": {ID: "a"}, "type": {Type: "a"}} {
		t.Run("wrong "+name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, xtest.Options{Heartbeat: time.Second}, Config{Fields: fields})
				r.start()
				r.publish(3)
				r.feed.Drop()
				r.pass(time.Minute)
				r.want(r.monitor.Status().Problem == errWrongFields.Error(), "the status is %+v", r.monitor.Status())
			})
		})
	}
	scenario(t, "an event ends the alarm", xtest.Options{}, func(r *rig) {
		for i := range 3 {
			r.feed.Send(fmt.Appendf(nil, `{"event_id":"e%d","cursor":"1","kind":"tweet.create"}`, i))
		}
		r.pass(time.Second)
		r.wantPhase(status.Failing)
		r.publish(1)
		r.wantPhase(status.Running)
	})
}

// slowLog makes each Append wait, as a full stream does.
type slowLog struct {
	ingest.Log
	wait    func(records int) time.Duration
	largest *int
}

func (l slowLog) Append(records []ingest.Record, sent func()) error {
	*l.largest = max(*l.largest, len(records))
	if sent != nil {
		sent()
	}
	time.Sleep(l.wait(len(records)))
	return l.Log.Append(records, sent)
}

func TestBackPressure(t *testing.T) {
	slow := func(r *rig, wait func(int) time.Duration) (largest *int) {
		largest = new(int)
		r.publish(3)
		r.stop()
		r.wrap = func(log ingest.Log) ingest.Log { return slowLog{log, wait, largest} }
		return largest
	}
	// With no times, ten idle seconds would end the replay, and the rest would be lost.
	configured(t, "blocked is not idle", xtest.Options{NoTimes: true, FrameSize: 200}, Config{StallTimeout: 3 * time.Hour}, func(r *rig) {
		largest := slow(r, func(int) time.Duration { return 5 * time.Minute })
		r.outage(12_000)
		r.pass(2 * time.Hour)
		r.wantAll()
		r.want(*largest == maxAppendRecords && r.feed.Stats().Dials == 4, "the largest Append had %d records", *largest)
	})
	scenario(t, "the queue is bounded in bytes", xtest.Options{FrameSize: 50_000}, func(r *rig) {
		largest := slow(r, func(int) time.Duration { return time.Second })
		r.outage(150)
		r.wantAll()
		r.want(*largest > 1 && *largest <= maxAppendBytes/50_000+1, "the largest Append had %d records", *largest)
	})
	scenario(t, "a stop stores what was read", xtest.Options{}, func(r *rig) {
		slow(r, func(int) time.Duration { return time.Second })
		r.start()
		r.publish(1)
		r.publish(10)
		r.stop()
		r.wantAll()
	})
}
