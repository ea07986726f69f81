//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/schema"
)

// The stored fixtures hold these upstreams' posts and frames, so their bytes
// must never change. The simulators' do, with the clock and with new features.

// fixedStep is the distance between the fixed forum's post ids.
const fixedStep = 10

// A fixedForum serves posts that depend only on their id and their edits.
type fixedForum struct {
	upstream
	// rest serves the categories and the message bus.
	rest *discoursetest.Forum

	mu     sync.Mutex
	lastID int64
	edits  map[int64]edits
	// Pages that start between these ids are never answered.
	stallAbove, stallBelow int64
}

// edits are what happened to a post. A quiet edit raises no version.
type edits struct {
	loud, quiet int
	deleted     bool
}

func newFixedForum(t *testing.T, lastID int64) *fixedForum {
	f := &fixedForum{rest: discoursetest.New(discoursetest.Options{}), lastID: lastID, edits: map[int64]edits{}}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	keys := []string{"requests_per_minute: 6000", "poll_interval: 1s", "sweep_interval: 1s"}
	f.upstream = upstream{kind: schema.KindDiscourse, name: "forum", url: server.URL, keys: keys}
	return f
}

// change applies several changes at once.
func (f *fixedForum) change(apply func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	apply()
}

func (f *fixedForum) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasPrefix(r.URL.Path, "/posts") {
		f.rest.ServeHTTP(w, r)
		return
	}
	body, stalled := f.answer(r)
	switch {
	case stalled:
		<-r.Context().Done()
	case body == "":
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, `{"errors":["Not Found"],"error_type":"not_found"}`)
	default:
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, body)
	}
}

// answer returns one post, or a page as Discourse 3.4 serves it.
func (f *fixedForum) answer(r *http.Request) (body string, stalled bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var id int64
	if _, err := fmt.Sscanf(r.URL.Path, "/posts/%d.json", &id); err == nil {
		return f.post(id), false
	}
	before, err := strconv.ParseInt(r.FormValue("before"), 10, 64)
	if err != nil {
		before = f.lastID + 1
	}
	var page []string
	for id := min(before-1, f.lastID); id > 0 && len(page) < 50; id-- {
		if post := f.post(id); post != "" {
			page = append(page, post)
		}
	}
	return `{"latest_posts":[` + strings.Join(page, ",") + `]}`, f.stallAbove < before && before < f.stallBelow
}

// post is empty for an id that the forum does not show.
func (f *fixedForum) post(id int64) string {
	e := f.edits[id]
	if id%fixedStep != 0 || id > f.lastID || e.deleted {
		return ""
	}
	return fmt.Sprintf(`{"id":%d,"name":"User 7","username":"user7","user_id":7,"post_type":1,"post_number":%d,`+
		`"created_at":"2026-03-01T10:%02d:%02d.000Z","updated_at":"2026-03-01T12:00:00.000Z","version":%d,`+
		`"topic_id":5,"topic_slug":"welcome","topic_title":"Welcome","category_id":2,"hidden":false,"deleted_at":null,`+
		`"raw":"%[6]s","cooked":"<p>%[6]s</p>"}`,
		id, id/fixedStep, id/600, id/10%60, 1+e.loud, fmt.Sprintf("Post %d, text %d", id, e.loud+e.quiet))
}

// A fixedFeed serves events that depend only on their number, which is their sid.
type fixedFeed struct {
	upstream

	mu      sync.Mutex
	last    int
	sockets []*websocket.Conn
}

func newFixedFeed(t *testing.T, last int) *fixedFeed {
	f := &fixedFeed{last: last}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	// The fixtures grow older, and must stay within the provider's retention.
	keys := []string{"retention: 876000h"}
	f.upstream = upstream{kind: schema.KindX, name: "feed", url: "ws://" + server.Listener.Addr().String(), keys: keys}
	return f
}

// fixedEvent returns an event's frame, and its record's id. Every fourth event
// updates the tweet of the one before it.
func fixedEvent(n int) (frame []byte, recordID string) {
	tweet, op := n, "create"
	recordID = fmt.Sprintf("ev%d:create", n)
	if n%4 == 0 {
		tweet, op = n-1, "update"
		recordID = fmt.Sprintf("ev%d:update:%d", tweet, n)
	}
	return fmt.Appendf(nil, `{"id":"ev%d","sid":"%d","op":%q,"type":"tweet.create","target":{"id":"12","screen_name":"harbour_news"},`+
		`"data":{"id":"%[1]d","text":"Event %[2]d"}}`, tweet, n, op), recordID
}

func (f *fixedFeed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	socket, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer socket.Close()
	f.mu.Lock()
	if after, err := strconv.Atoi(r.FormValue("last_id")); err == nil {
		f.send(socket, after)
	}
	f.sockets = append(f.sockets, socket)
	f.mu.Unlock()

	_, _, _ = socket.ReadMessage() // answers pings until the gateway hangs up

	f.mu.Lock()
	defer f.mu.Unlock()
	f.sockets = slices.DeleteFunc(f.sockets, func(other *websocket.Conn) bool { return other == socket })
}

func (f *fixedFeed) send(socket *websocket.Conn, after int) {
	for n := after + 1; n <= f.last; n++ {
		frame, _ := fixedEvent(n)
		_ = socket.WriteMessage(websocket.TextMessage, frame) // a gateway that hung up asks again
	}
}

func (f *fixedFeed) connected() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.sockets) > 0
}

// publishThrough adds the events up to the number last.
func (f *fixedFeed) publishThrough(last int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	after := f.last
	f.last = last
	for _, socket := range f.sockets {
		f.send(socket, after)
	}
}
