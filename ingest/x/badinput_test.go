package x

import (
	"bytes"
	"context"
	"net/url"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/frametest"
	"github.com/feedgate/feedgate/ingest/x/internal/transport"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/ingesttest"
	"github.com/feedgate/feedgate/schema"
)

const (
	tokenCore = "Zq81mPw7Lr"
	token     = "k/" + tokenCore + "+="
)

func TestBadFrames(t *testing.T) {
	for name, live := range map[string]bool{"live": true, "replayed": false} {
		scenario(t, name, xtest.Options{}, func(r *rig) {
			r.publish(2)
			if !live {
				r.stop()
			}
			for _, bad := range frametest.Bad {
				r.publishRaw(bad.Input)
				r.feed.Publish(1)
			}
			r.feed.PublishRaw(func(string) xtest.Raw { return xtest.Raw{Head: []byte{0x82, 0xff}, Binary: true} })
			r.publish(1)
			r.kill()
			r.feed.SetFaults(xtest.Faults{Repeats: 100}) // brings every one again
			r.outage(0)
			r.outage(1)

			r.wantAll()
			r.want(r.feed.Stats().Dials == 3, "want no dial but the test's own")
			rejected, log := decoded[schema.Rejected](r, schema.KindX.RejectedType()), r.feed.Log()
			r.want(len(rejected) == len(frametest.Bad)+1, "%d rejections, want %d", len(rejected), len(frametest.Bad)+1)
			records := r.stream.Records()
			for i, bad := range frametest.Bad {
				got, at, position := rejected[i].Data, 2+2*i, ""
				if strings.Contains(bad.Input, "$SID") {
					position = log[at].SID
				}
				if got.Object != "" {
					got.Bytes = records[at].Attachment.Bytes
				}
				r.want(got.Reason == bad.Reason && got.Position == position && bytes.Equal(got.Bytes, r.feed.Frame(at)),
					"%.80q is rejected as %s at %q, with %d bytes", bad.Input, got.Reason, got.Position, len(got.Bytes))
			}
		})
	}
}

func TestOddFramesPass(t *testing.T) {
	scenario(t, "", xtest.Options{Faults: xtest.Faults{Repeats: 100}}, func(r *rig) {
		for _, odd := range frametest.Odd {
			r.publishRaw(odd)
			r.pass(time.Millisecond)
			if r.stream.Len() > 1 {
				r.kill()
				r.start()
			}
		}
		r.pass(time.Minute)
		events, ids := decoded[schema.XEvent](r, ""), map[string]bool{}
		r.want(len(events) == len(frametest.Odd) && r.stream.Len() == len(frametest.Odd), "stored %.40q", r.stored())
		for i, e := range events {
			r.want(!ids[e.ID] && bytes.Equal(e.Data.Original, r.feed.Frame(i)), "record %d is %.80q", i, e.ID)
			ids[e.ID] = true
		}
	})
}

// weighingLog notes the largest heap, and keeps attachments out of it.
type weighingLog struct {
	ingest.Log
	peak *uint64
}

func (l weighingLog) Append(records []ingest.Record, sent func()) error {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	*l.peak = max(*l.peak, stats.HeapSys-stats.HeapReleased)
	for i := range records {
		records[i].Attachment = nil
	}
	return l.Log.Append(records, sent)
}

func TestHugeFrames(t *testing.T) {
	scenario(t, "", xtest.Options{}, func(r *rig) {
		r.publish(2)
		r.stop()
		var peak uint64
		r.wrap = func(log ingest.Log) ingest.Log { return weighingLog{log, &peak} }
		sizes := []int64{300e6, 20e6, 20e6, 15e6, 15e6, 15e6, 15e6, 20e6}
		for _, size := range sizes {
			r.feed.PublishRaw(func(sid string) xtest.Raw {
				head := `{"id":"big","sid":"` + sid + `","type":"t","k":"`
				return xtest.Raw{Head: []byte(head), Fill: size - int64(len(head)) - 2, Tail: []byte(`"}`)}
			})
		}
		debug.FreeOSMemory()
		r.outage(1)

		r.wantAll()
		rejected := decoded[schema.Rejected](r, schema.KindX.RejectedType())
		r.want(len(rejected) == len(sizes) && r.feed.Stats().Dials == 2, "%d rejections", len(rejected))
		for i, size := range sizes {
			got := rejected[i].Data
			r.want(got.Reason == schema.RejectTooLarge && got.Size == size && got.Truncated == (size > transport.MaxFrame) &&
				got.Position == r.feed.Log()[2+i].SID, "rejection %d is %+v", i, got)
		}
		t.Logf("the heap reached %d MiB", peak>>20)
		r.want(peak < 150<<20, "the heap reached %d MiB", peak>>20)
	})
}

func TestEchoedTokenIsHidden(t *testing.T) {
	echo := func(r *rig) {
		for _, form := range []string{token, url.QueryEscape(token), strings.ReplaceAll(token, "/", `\/`)} {
			r.feed.Send([]byte(`{"type":"error","message":"bad key ` + form + `"}`))
			r.feed.Send([]byte(`bad key ` + form))
			r.publishRaw(`{"id":"$SID","sid":"$SID","type":"t","key":"` + form + `"}`)
		}
		r.pass(time.Second)
	}
	const lines = "http://feed.test"
	for name, c := range map[string]struct {
		opts   xtest.Options
		config Config
	}{
		"bearer":        {},
		"header":        {opts: xtest.Options{TokenHeader: "X-API-Key"}},
		"query":         {opts: xtest.Options{TokenQuery: "k"}},
		"lines":         {config: Config{URL: lines}},
		"lines, header": {xtest.Options{TokenHeader: "X-API-Key"}, Config{URL: lines}},
		"lines, query":  {xtest.Options{TokenQuery: "k"}, Config{URL: lines}},
		"jq":            {config: Config{JQ: `if .id then {id, sid, type, original: {key}} else empty end`}},
		"cursor_param":  {xtest.Options{TokenQuery: "k", CursorParam: "at"}, Config{CursorParam: "at"}},
		"frames": {
			xtest.Options{Login: "login " + token},
			Config{OnConnect: []string{"login {token}"}, Heartbeat: Heartbeat{Send: "{token}", Every: time.Second}},
		},
	} {
		c.opts.Token = token
		configured(t, name, c.opts, c.config, func(r *rig) {
			echo(r)
			r.feed.SetFaults(xtest.Faults{Refuse: 401}) // its reply echoes the token too
			r.feed.Drop()
			r.pass(2 * time.Second)
			r.want(r.feed.Stats().Refused > 0, "no dial was refused")
			r.feed.SetFaults(xtest.Faults{})
			r.stop()
			var shown bytes.Buffer
			for _, rejected := range decoded[schema.Rejected](r, schema.KindX.RejectedType()) {
				shown.Write(rejected.Data.Bytes)
			}
			for _, record := range r.stream.Records() {
				shown.Write(record.Body)
			}
			shown.Write(r.logs.Bytes())
			shown.WriteString(r.monitor.Status().Problem)

			ctx, cancel := context.WithCancel(context.Background())
			r.running.Go(func() {
				if err := r.source.Capture(ctx, func(frame []byte) error { _, err := shown.Write(frame); return err }); err != nil {
					t.Errorf("Capture: %v", err)
				}
			})
			r.pass(time.Second)
			echo(r)
			cancel()
			r.running.Wait()
			// One rejection, three events, three log lines and nine captured frames.
			r.want(!strings.Contains(shown.String(), tokenCore) && strings.Count(shown.String(), "[redacted]") == 16, "shown: %s", &shown)
		})
	}
}

func TestShortTokenAndFiltersLeaveEventsAlone(t *testing.T) {
	source, err := New(Config{URL: "ws://feed.test?types=tweet.create", Token: "ada"}, ingesttest.Monitor(origin))
	if err != nil {
		t.Fatal(err)
	}
	const event = `{"id":1,"type":"tweet.create","target":{"screen_name":"ada"}}`
	items := source.newDecoder(1 << 20).Decode(decode.Frame{Data: []byte(event)})
	if got := items[0].Event.Data.Original; string(got) != event {
		t.Errorf("the event became %s", got)
	}
	if got := source.scrubber.All([]byte("ada tweet.create")); string(got) != "[redacted] tweet.create" {
		t.Errorf("the frame became %s", got)
	}
}
