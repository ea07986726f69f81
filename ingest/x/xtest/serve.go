package xtest

import (
	"fmt"
	"net/http"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

// ServeHTTP answers a dial, and returns when its socket has ended.
func (f *Feed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s, code := f.admit(r)
	lines := !websocket.IsWebSocketUpgrade(r)
	if s == nil && (code < websocket.CloseNormalClosure || lines) {
		f.refuse(w, r, code)
		return
	}
	if s != nil {
		defer f.release(s)
	}
	header := http.Header{}
	if !f.opts.NoDate {
		header.Set("Date", time.Now().Add(f.opts.ClockAhead).UTC().Format(http.TimeFormat))
	}
	if lines {
		s.serveLines(w, header)
		return
	}
	conn, err := new(websocket.Upgrader).Upgrade(w, r, header)
	if err != nil {
		return // Upgrade has replied
	}
	defer conn.Close()
	switch {
	case code == closeBadKey:
		f.refuseKey(conn, f.credential(r))
	case s == nil:
		closeWith(conn, code)
	default:
		s.serveWebSocket(conn)
	}
}

const closeBadKey = 4001

func (f *Feed) refuseKey(conn *websocket.Conn, credential string) {
	f.mu.Lock()
	f.stats.KeyRefused++
	delay := f.faults.RefusalDelay
	f.mu.Unlock()
	time.Sleep(delay)
	// A client that has gone needs no refusal.
	_ = conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"errors":[{"title":"bad key","detail":%q}]}`, credential))
	closeWith(conn, closeBadKey)
}

func closeWith(conn *websocket.Conn, code int) {
	_ = conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, "refused"), time.Now().Add(time.Second))
}

func (f *Feed) credential(r *http.Request) string {
	switch {
	case f.opts.TokenQuery != "":
		return r.URL.Query().Get(f.opts.TokenQuery)
	case f.opts.TokenHeader != "":
		return r.Header.Get(f.opts.TokenHeader)
	}
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return token
	}
	return ""
}

func (f *Feed) authorized(r *http.Request) bool {
	return f.opts.Token == "" || f.credential(r) == f.opts.Token
}

func (f *Feed) refuse(w http.ResponseWriter, r *http.Request, status int) {
	f.mu.Lock()
	wait := f.faults.RetryAfter
	f.mu.Unlock()
	if wait > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(wait.Seconds())))
	}
	if status >= websocket.CloseNormalClosure { // plain HTTP has no close codes
		status = http.StatusForbidden
	}
	http.Error(w, fmt.Sprintf(`{"error":"refused","key":%q}`, f.credential(r)), status)
}

// admit opens a socket, or says with which code to turn the dial away.
func (f *Feed) admit(r *http.Request) (*socket, int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stats.Dials++
	cursor := r.URL.Query().Get(f.opts.CursorParam)
	switch {
	case !f.authorized(r):
		f.stats.Unauthorized++
		return nil, http.StatusUnauthorized
	case f.faults.Refuse != 0:
		f.stats.Refused++
		return nil, f.faults.Refuse
	case f.faults.RefuseKey:
		return nil, closeBadKey
	case f.faults.RefuseCursor > 0 && cursor != "":
		f.stats.CursorRefused++
		return nil, f.faults.RefuseCursor
	case f.faults.OneSocket != 0 && len(f.sockets) > 0:
		f.stats.Busy++
		return nil, f.faults.OneSocket
	}
	s := &socket{
		feed: f, faults: f.faults, next: len(f.log),
		news: make(chan struct{}, 1), pings: make(chan string, 1), removed: make(chan struct{}),
	}
	switch {
	case cursor == "":
	case f.faults.RefuseCursor == ErrorFrame:
		f.stats.CursorRefused++
		s.greeting = []byte(`{"type":"error","message":"unknown cursor"}`)
		s.muted.Store(true)
	default:
		f.planReplay(s, f.find(cursor))
	}
	f.sockets[s] = struct{}{}
	f.notify()
	return s, 0
}

// planReplay chooses the entries that s gets first. For a cursor that is
// unknown or expired, they are what is left of the log.
func (f *Feed) planReplay(s *socket, cursor int) {
	horizon := time.Now().Add(-f.opts.Retention).UnixNano()
	oldest := sort.Search(len(f.log), func(i int) bool { return f.log[i].at >= horizon })
	oldest = max(oldest, f.wiped)
	from, to, room := max(cursor+1, oldest), len(f.log), f.opts.ReplayLimit
	if from > cursor+1 {
		f.stats.Expired++
	}
	repeats := min(s.faults.Repeats, from-oldest)
	if s.faults.Block > 0 {
		repeats = from - max(cursor/s.faults.Block*s.faults.Block, oldest)
	} else if !s.faults.FreeRepeats {
		repeats = min(repeats, room)
		room -= repeats
	}
	f.stats.Repeats += repeats
	if repeats > f.opts.ReplayLimit {
		f.stats.FarReplays++
	}
	for i := from - repeats; i < from; i++ {
		s.replay = append(s.replay, i)
	}
	if to-from > room {
		f.stats.Limited++
		s.closeAfterReplay = s.faults.Replay == OldestThenClose
		if s.faults.Replay == Newest {
			from = to - room
		} else {
			to = from + room
		}
	}
	for i := from; i < to; i++ {
		s.replay = append(s.replay, i)
	}
}

func (f *Feed) release(s *socket) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.remove(s)
}

// remove frees a socket's slot and ends it. It needs f.mu.
func (f *Feed) remove(s *socket) {
	if _, open := f.sockets[s]; open {
		delete(f.sockets, s)
		close(s.removed)
		f.notify()
	}
}

func (f *Feed) notify() {
	close(f.changed)
	f.changed = make(chan struct{})
}
