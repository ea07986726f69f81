package x

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/feedgate/feedgate/ingest"
)

// MaxFrame is how much of a frame is kept. The rest is read and counted, since
// hanging up would only bring the same frame again.
const MaxFrame = 16 << 20

const (
	readBuffer   = 128 << 10
	maxHandshake = 1 << 20
	// closeWait is how long the provider gets to free the key's one slot.
	closeWait = 200 * time.Millisecond
)

// A frame is one message, or a ping or pong.
type frame struct {
	data []byte
	// size is the message's whole length, kept or not.
	size int64
	pong bool
	// received is when it came, and idle how long the socket was awaited for it.
	received time.Time
	idle     time.Duration
}

// A socket is one connection, read into a queue.
type socket struct {
	*queue
	opened time.Time
	skew   time.Duration

	conn     *websocket.Conn
	wire     *meter
	stopPing context.CancelFunc
	readDone chan struct{}
	wg       sync.WaitGroup
}

func (s *Source) openSocket(conn *websocket.Conn, wire *meter, skew time.Duration) *socket {
	ctx, cancel := context.WithCancel(context.Background())
	sock := &socket{
		queue: newQueue(), opened: time.Now(), skew: skew,
		conn: conn, wire: wire, stopPing: cancel, readDone: make(chan struct{}),
	}
	wire.timeout = s.config.IdleTimeout
	sock.wg.Go(func() { sock.ping(ctx, min(s.config.IdleTimeout/3, s.config.beat(5*time.Second))) })
	sock.wg.Go(func() {
		defer close(sock.readDone)
		err := ingest.Contain(sock.read)
		if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
			err = fmt.Errorf("no data and no pong for %s", s.config.IdleTimeout)
		}
		sock.end(fmt.Errorf("read the feed: %w", s.scrubber.error(err)))
	})
	return sock
}

func (s *socket) read() error {
	pulse := func(then func(string) error) func(string) error {
		return func(data string) error {
			s.push(frame{pong: true, received: s.wire.last, idle: s.wire.takeIdle()})
			return then(data)
		}
	}
	s.conn.SetPingHandler(pulse(s.conn.PingHandler())) // which still sends the pong
	s.conn.SetPongHandler(pulse(s.conn.PongHandler()))

	scratch := make([]byte, 0, 16<<10)
	for {
		_, message, err := s.conn.NextReader()
		if err != nil {
			return err
		}
		f := frame{idle: s.wire.takeIdle()}
		if f.data, f.size, err = readMessage(message, scratch); err != nil {
			return err
		}
		f.received = s.wire.last
		s.wire.takeIdle() // waiting within a message is no pause in the feed
		s.push(f)
		if cap(f.data) <= bigFrame {
			scratch = f.data
		}
	}
}

// readMessage returns up to MaxFrame bytes of r, in buf if they fit, and r's size.
func readMessage(r io.Reader, buf []byte) ([]byte, int64, error) {
	for buf = buf[:0]; len(buf) < MaxFrame; {
		if len(buf) == cap(buf) { // in a few large steps, to leave little garbage
			buf = append(make([]byte, 0, min(4*cap(buf), MaxFrame)), buf...)
		}
		n, err := r.Read(buf[len(buf):cap(buf)])
		if buf = buf[:len(buf)+n]; err == io.EOF {
			return buf, int64(len(buf)), nil
		} else if err != nil {
			return nil, 0, err
		}
	}
	rest, err := io.Copy(io.Discard, r)
	return buf, MaxFrame + rest, err
}

func (s *socket) ping(ctx context.Context, every time.Duration) {
	for ticks := time.Tick(every); ; {
		select {
		case <-ticks:
			// If pings fail, so will the reader, once the pongs stop.
			_ = s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(s.wire.timeout))
		case <-ctx.Done():
			return
		}
	}
}

// each passes messages to use until it fails, the socket does, or ctx ends.
func (s *socket) each(ctx context.Context, use func(frame) error) error {
	for {
		select {
		case <-s.ready:
		case <-ctx.Done():
			return nil
		}
		frames, end := s.take()
		for _, f := range frames {
			if f.pong {
				continue
			}
			if err := use(f); err != nil {
				return err
			}
		}
		if s.release(); end != nil {
			return end
		}
	}
}

// close says goodbye, so that the next dial finds the key's slot free.
func (s *socket) close() {
	s.stopPing()
	s.discard()
	deadline := time.Now().Add(closeWait)
	if s.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), deadline) == nil {
		select {
		case <-s.readDone:
		case <-time.After(time.Until(deadline)):
		}
	}
	s.wire.Close()
	s.wg.Wait()
}

// A meter sits under the WebSocket and its TLS, and times each read from the
// network. Time in which nobody reads is therefore never taken for silence, and
// a burst of frames costs one deadline and not one each.
type meter struct {
	net.Conn
	timeout   time.Duration // zero during the handshake
	handshake int           // bytes read during it
	last      time.Time
	idle      time.Duration
}

func (m *meter) Read(p []byte) (n int, err error) {
	if m.timeout == 0 {
		if m.handshake > maxHandshake {
			return 0, errors.New("the reply to the handshake has no end")
		}
		n, err = m.Conn.Read(p)
		m.handshake, m.last = m.handshake+n, time.Now()
		return n, err
	}
	start := time.Now()
	if err := m.SetReadDeadline(start.Add(m.timeout)); err != nil {
		return 0, err
	}
	n, err = m.Conn.Read(p)
	m.last = time.Now()
	m.idle += m.last.Sub(start)
	return n, err
}

func (m *meter) takeIdle() (idle time.Duration) {
	idle, m.idle = m.idle, 0
	return idle
}
