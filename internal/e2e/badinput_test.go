//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/schema"
)

const frameLimit = 16 << 20

// A badFrame is head, fill times the letter "a", and tail. SID stands for its sid.
type badFrame struct {
	// reason is empty for a frame that is odd, but must be stored.
	reason schema.RejectReason
	head   string
	fill   int64
	tail   string
}

func badFrames() []badFrame {
	frames := []badFrame{
		{reason: schema.RejectInvalidJSON, head: `{"id":"cut","sid":"SID","type":"tweet.cre`},
		{reason: schema.RejectInvalidJSON, head: "<html>502 Bad Gateway</html>"},
		{reason: schema.RejectInvalidUTF8, head: "{\"id\":\"latin\",\"sid\":\"SID\",\"type\":\"tweet.create\",\"text\":\"caf\xe9\"}"},
		{reason: schema.RejectMissingID, head: `{"sid":"SID","type":"tweet.create"}`},
		{reason: schema.RejectMissingID, head: `{"id":"","sid":"SID","type":"tweet.create"}`},
		{reason: schema.RejectMissingID, head: `{"id":{"a":1},"sid":"SID","type":"tweet.create"}`},
		{reason: schema.RejectTooDeep, head: `{"id":"deep","sid":"SID","type":"a","data":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}"},
		{reason: schema.RejectTooDeep, head: `{"id":"deeper","sid":"SID","type":"a","data":` + strings.Repeat("[", 3_000_000)},
	}
	for _, size := range []int64{2e6, 300e6} {
		frames = append(frames, badFrame{schema.RejectTooLarge, fmt.Sprintf(`{"id":"big%d","sid":"SID","type":"a","text":"`, size), size, `"}`})
	}
	for i, typ := range []string{"", "*", ">", "a..b", "a b", `a\r\nPUB x.b 0`, "feedgate.gap", strings.Repeat("t", 5000)} {
		frames = append(frames, badFrame{reason: schema.RejectUnsafeType, head: fmt.Sprintf(`{"id":"type%d","sid":"SID","type":"%s"}`, i, typ)})
	}
	// NATS trims headers and turns line breaks into spaces, so these ids could collide.
	for _, id := range []string{`"odd"`, `" odd"`, `"odd "`, `"o d"`, `"o\nd"`, `"o\r\nNats-Rollup: all"`, "9007199254740992", "9007199254740993"} {
		frames = append(frames, badFrame{head: `{"id":` + id + `,"sid":"SID","type":"tweet.create"}`})
	}
	return frames
}

func TestBadFramesStopNothing(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"live", "replayed"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			b, f := newBroker(t), newFeed(t, "feed", xtest.Options{})
			c := b.config(f)
			c.lease = longLease // a lost lease would add a dial
			g := startGateway(t, c)
			f.begin(b)
			wantDials := 1
			if when == "replayed" {
				g.stop()
				wantDials++
			}
			bad := map[int]badFrame{}
			for _, frame := range badFrames() {
				f.PublishRaw(func(sid string) xtest.Raw {
					frame.head = strings.Replace(frame.head, "SID", sid, 1)
					return xtest.Raw{Head: []byte(frame.head), Fill: frame.fill, Tail: []byte(frame.tail)}
				})
				bad[f.Len()-1] = frame
				f.Publish(1)
			}
			if when == "replayed" {
				g.start()
			}
			f.await(b)
			g.wantPeakUnder(200)
			if dials := f.Stats().Dials; dials != wantDials {
				t.Errorf("%d dials, want %d", dials, wantDials)
			}

			// Met again, long after, none is rejected twice.
			g.stop()
			outlastDuplicateWindow()
			f.SetFaults(xtest.Faults{Repeats: f.Len()})
			g.start()
			f.Publish(1)
			f.await(b)
			g.wantPeakUnder(200)

			records := b.records(&f.upstream)
			if len(records) != f.Len() {
				t.Fatalf("%d records of %d frames", len(records), f.Len())
			}
			validate(t, records)
			for i, frame := range bad {
				frame.check(g, records[i])
				records[i] = nil
			}
			records = slices.DeleteFunc(records, func(msg *jetstream.RawStreamMsg) bool { return msg == nil })
			f.checkRecords(t, records, func(i int) bool { return bad[i].head == "" })
		})
	}
}

func (f badFrame) check(g *gateway, msg *jetstream.RawStreamMsg) {
	t := g.t
	if f.reason == "" {
		if got := decode[*schema.XEvent](t, msg).Data.Original; string(got) != f.head {
			t.Errorf("%s was stored as %s", f.head, got)
		}
		return
	}
	got, size := decode[*schema.Rejected](t, msg).Data, int64(len(f.head+f.tail))+f.fill
	if got.Reason != f.reason || got.Size != size || got.Truncated != (size > frameLimit) {
		t.Errorf("%.80q, of %d bytes, was rejected as %s with %d bytes, want %s", f.head, size, got.Reason, got.Size, f.reason)
	}
	want := slices.Concat([]byte(f.head), bytes.Repeat([]byte("a"), int(min(f.fill, frameLimit))), []byte(f.tail))
	if shown := g.mustTool("rejected", "show", fmt.Sprint("x:", msg.Sequence)); !bytes.Equal(shown, want[:min(size, frameLimit)]) {
		t.Errorf("`rejected show` gave %.80q (%d bytes) for %.80q", shown, len(shown), f.head)
	}
}
