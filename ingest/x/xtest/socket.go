package xtest

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

// deadSlot is how long a half-open socket keeps its slot.
const deadSlot = 90 * time.Second

// A socket is one client's connection. It writes its own WebSocket framing, as
// gorilla would spend a system call on each frame and so limit a benchmark.
type socket struct {
	feed             *Feed
	faults           Faults
	replay           []int // indexes into the log
	closeAfterReplay bool
	// greeting, if set, is sent ahead of the replay.
	greeting []byte
	// lines is true for JSON lines over HTTP.
	lines  bool
	next   int     // the first live entry not yet sent
	asides []aside // guarded by feed.mu

	frozen, muted atomic.Bool
	news          chan struct{}
	pings         chan string
	removed       chan struct{}

	out     *bufio.Writer // keeps its first error, which Flush reports
	scratch []byte
}

// An aside is a frame outside the log, sent once `after` entries have been.
type aside struct {
	after int
	frame []byte
}

func (s *socket) wake() {
	select {
	case s.news <- struct{}{}:
	default:
	}
}

func (s *socket) serveWebSocket(conn *websocket.Conn) {
	if login := s.feed.opts.Login; login != "" {
		if _, first, _ := conn.ReadMessage(); string(first) != login {
			s.feed.refuseKey(conn, string(first))
			return
		}
	}
	s.serve(conn.NetConn(), func() { s.read(conn) })
}

// serveLines sends a reply with no length, so a cut connection looks like its end.
func (s *socket) serveLines(w http.ResponseWriter, header http.Header) {
	conn, buffer, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	s.lines = true
	// The first frame's write reports a failure of these.
	_, _ = buffer.WriteString("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/x-ndjson\r\n")
	_ = header.Write(buffer)
	_, _ = buffer.WriteString("\r\n")
	_ = buffer.Flush()
	s.serve(conn, func() { _, _ = io.Copy(io.Discard, conn) })
}

// serve sends frames until the socket ends. read returns when the client has gone.
func (s *socket) serve(conn net.Conn, read func()) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		read()
		if !s.frozen.Load() {
			s.feed.release(s)
		}
	})
	wg.Go(func() {
		<-s.removed
		conn.Close()
	})
	defer s.feed.release(s)

	s.out = bufio.NewWriterSize(conn, 64<<10)
	if s.feed.opts.Hello {
		s.write(websocket.TextMessage, s.feed.controlFrame("hello"))
	}
	if s.greeting != nil {
		s.write(websocket.TextMessage, s.greeting)
	}
	s.sendReplay()
	if s.closeAfterReplay {
		s.write(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, "replay limit"))
		wait := time.Second // for the client's close frame
		if s.lines {
			wait = 0
		}
		s.pause(wait)
		return
	}
	s.sendLive()
	if s.frozen.Load() {
		s.pause(deadSlot)
	}
}

func (s *socket) read(conn *websocket.Conn) {
	conn.SetCloseHandler(func(int, string) error { return nil })
	conn.SetPingHandler(func(data string) error {
		select {
		case s.pings <- data:
		default:
		}
		return nil
	})
	for {
		if _, _, err := conn.NextReader(); err != nil {
			return
		}
		s.feed.count(&s.feed.stats.Received)
	}
}

func (s *socket) pause(d time.Duration) {
	_ = s.out.Flush() // the next flush reports it too
	select {
	case <-time.After(d):
	case <-s.removed:
	}
}

func (s *socket) sendReplay() {
	log := s.feed.entries()
	for n, i := range s.replay {
		if s.faults.Stall > 0 && n == s.faults.StallAfter {
			s.feed.count(&s.feed.stats.Stalls)
			s.pause(s.faults.Stall)
		}
		if !s.send(log, i) {
			return
		}
	}
}

func (s *socket) sendLive() {
	var heartbeats <-chan time.Time
	if every := s.feed.opts.Heartbeat; every > 0 {
		heartbeats = time.Tick(every)
	}
	for !s.frozen.Load() {
		s.feed.mu.Lock()
		log, asides := s.feed.log, s.asides
		s.asides = nil
		s.feed.mu.Unlock()
		for _, a := range asides {
			if s.sendUpTo(log, a.after) {
				s.write(websocket.TextMessage, a.frame)
			}
		}
		if !s.sendUpTo(log, len(log)) || s.out.Flush() != nil {
			return
		}
		select {
		case <-s.news:
		case <-heartbeats:
			if !s.muted.Load() {
				s.write(websocket.TextMessage, s.feed.controlFrame("heartbeat"))
			}
		case data := <-s.pings:
			s.feed.count(&s.feed.stats.Pings)
			s.write(websocket.PongMessage, []byte(data))
		case <-s.removed:
			return
		}
	}
}

func (s *socket) sendUpTo(log []entry, end int) bool {
	for ; s.next < end && !s.muted.Load(); s.next++ {
		if !s.send(log, s.next) {
			return false
		}
	}
	return true
}

// send writes one entry, and reports whether the socket still works.
func (s *socket) send(log []entry, i int) bool {
	if s.frozen.Load() {
		return false
	}
	raw := log[i].raw
	if raw == nil {
		s.scratch = s.feed.appendFrame(s.scratch[:0], &log[i])
		return s.write(websocket.TextMessage, s.scratch)
	}
	opcode := byte(websocket.TextMessage)
	if raw.Binary {
		opcode = websocket.BinaryMessage
	}
	s.header(opcode, int64(len(raw.Head)+len(raw.Tail))+raw.Fill)
	_, err := s.out.Write(raw.Head)
	for left := raw.Fill; left > 0 && err == nil; left -= int64(len(letters)) {
		_, err = s.out.WriteString(letters[:min(left, int64(len(letters)))])
	}
	return s.finish(raw.Tail)
}

func (s *socket) write(opcode byte, payload []byte) bool {
	if s.lines && opcode != websocket.TextMessage {
		return true
	}
	s.header(opcode, int64(len(payload)))
	return s.finish(payload)
}

// finish writes the rest of a frame, and reports whether the socket still works.
func (s *socket) finish(rest []byte) bool {
	_, err := s.out.Write(rest)
	if s.lines {
		_, err = s.out.WriteString("\r\n")
	}
	return err == nil
}

// header starts a final, unmasked frame (RFC 6455, section 5.2).
func (s *socket) header(opcode byte, size int64) {
	if s.lines {
		return
	}
	b := append(s.out.AvailableBuffer(), 0x80|opcode)
	switch {
	case size < 126:
		b = append(b, byte(size))
	case size < 1<<16:
		b = binary.BigEndian.AppendUint16(append(b, 126), uint16(size))
	default:
		b = binary.BigEndian.AppendUint64(append(b, 127), uint64(size))
	}
	_, _ = s.out.Write(b) // the payload's write reports it too
}
