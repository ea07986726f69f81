package xtest

import (
	"encoding/json"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"

	"github.com/gorilla/websocket"
)

func TestReplay(t *testing.T) {
	const live, closed = 10, -1
	for name, c := range map[string]struct {
		faults Faults
		want   []int
	}{
		"oldest, then live":  {Faults{}, []int{3, 4, 5, live}},
		"oldest, then close": {Faults{Replay: OldestThenClose}, []int{3, 4, 5, closed}},
		"newest":             {Faults{Replay: Newest}, []int{7, 8, 9, live}},
		"repeats":            {Faults{Repeats: 2}, []int{1, 2, 3, live}},
		"free repeats":       {Faults{Repeats: 2, FreeRepeats: true}, []int{1, 2, 3, 4, 5, live}},
	} {
		t.Run(name, func(t *testing.T) {
			feed := New(Options{ReplayLimit: 3, OddSIDs: true, Faults: c.faults})
			server := httptest.NewServer(feed)
			defer server.Close()
			feed.Publish(live)
			address := "ws://" + server.Listener.Addr().String() + "?last_id=" + url.QueryEscape(feed.Log()[2].SID)
			conn, reply, err := websocket.DefaultDialer.Dial(address, nil)
			if err != nil {
				t.Fatal(err)
			}
			defer reply.Body.Close()
			defer conn.Close()
			feed.Publish(1)

			var got []int
			for range c.want {
				var frame struct{ SID string }
				if err := conn.ReadJSON(&frame); err != nil && !websocket.IsCloseError(err, websocket.CloseNormalClosure) {
					t.Fatal(err)
				}
				got = append(got, slices.IndexFunc(feed.Log(), func(e Event) bool { return e.SID == frame.SID }))
			}
			if !slices.Equal(got, c.want) || feed.Stats().Limited != 1 {
				t.Errorf("got entries %v, want %v; %+v", got, c.want, feed.Stats())
			}
		})
	}
}

func TestFramesMatchTheLog(t *testing.T) {
	for _, size := range []int{0, 200, 1000, 50_000} {
		opts := Options{Seed: 7, FrameSize: size, NonASCII: size == 1000}
		feed, twin := New(opts), New(opts)
		feed.Publish(200)
		twin.Publish(200)
		for i, e := range feed.Log() {
			var got struct{ ID, SID, Op, Type string }
			frame := feed.Frame(i)
			if err := json.Unmarshal(frame, &got); err != nil || got.ID != e.ID || got.SID != e.SID || got.Op != e.Op || got.Type != e.Type {
				t.Fatalf("%+v is sent as %s: %v", e, frame, err)
			}
			if size > 0 && (len(frame) < size-20 || len(frame) > size+80) {
				t.Fatalf("a frame has %d bytes, want about %d", len(frame), size)
			}
			if same := twin.Log()[i]; same.ID != e.ID || same.Type != e.Type {
				t.Fatalf("one seed gave %+v and %+v", e, same)
			}
		}
	}
}
