package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
)

// MaxFrame is how much of a frame is kept. The rest is read and counted, since
// hanging up would only bring the same frame again.
const MaxFrame = 16 << 20

const readBuffer = 64 << 10

// A Frame is one message, or a ping or pong.
type Frame struct {
	Data []byte
	// Dropped counts the message's bytes beyond [MaxFrame].
	Dropped int64
	// Pong is true for a ping or a pong, which has no data.
	Pong     bool
	Received time.Time
	// Idle is how long the reader waited for the frame's first byte.
	Idle time.Duration
}

// A protocol is the part of a connection that differs from one kind of feed to another.
type protocol interface {
	// read passes each frame to push, which copies it, until the connection ends.
	read(push func(Frame)) error
	// write sends what the provider expects of a client, until ctx ends.
	write(ctx context.Context)
	// goodbye asks the provider to end the connection, and reports whether it could.
	goodbye(deadline time.Time) bool
}

// A Conn is one connection to a feed. It reads ahead into a bounded queue.
// Use it from one goroutine, and close it.
type Conn struct {
	Opened time.Time
	// Skew is the most by which the provider's clock can be ahead of ours.
	Skew time.Duration

	queue       *queue
	protocol    protocol
	wire        *meter
	stopWriting context.CancelFunc
	readDone    chan struct{}
	goroutines  sync.WaitGroup
}

// start begins to read and write, once the handshake has brought this header.
func (d *Dialer) start(p protocol, wire *meter, header http.Header) *Conn {
	ctx, cancel := context.WithCancel(context.Background())
	c := &Conn{
		Opened: time.Now(), Skew: clockSkew(header),
		queue: newQueue(), protocol: p, wire: wire, stopWriting: cancel, readDone: make(chan struct{}),
	}
	wire.timeout = d.opts.IdleTimeout
	c.goroutines.Go(func() { p.write(ctx) })
	c.goroutines.Go(func() {
		defer close(c.readDone)
		err := ingest.Contain(func() error { return p.read(c.queue.push) })
		if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
			err = fmt.Errorf("no data and no pong for %s (idle_timeout)", d.opts.IdleTimeout)
		}
		c.queue.end(fmt.Errorf("read the feed: %w", d.hideSecrets(err)))
	})
	return c
}

// Ready receives a value when Take has something to return.
func (c *Conn) Ready() <-chan struct{} { return c.queue.ready }

// Take returns the waiting frames, which are valid until Release. If they are the
// last, it also says why the connection ended. It does not block.
func (c *Conn) Take() ([]Frame, error) { return c.queue.take() }

// Release must follow each Take.
func (c *Conn) Release() { c.queue.release() }

// Each passes messages to use, until use fails, the connection does, or ctx ends.
func (c *Conn) Each(ctx context.Context, use func(Frame) error) error {
	for {
		select {
		case <-c.Ready():
		case <-ctx.Done():
			return nil
		}
		frames, end := c.Take()
		for _, f := range frames {
			if f.Pong {
				continue
			}
			if err := use(f); err != nil {
				return err
			}
		}
		c.Release()
		if end != nil {
			return end
		}
	}
}

// Close gives the provider a moment to end the connection from its side. Some
// allow one connection per key, and the next dial must find that slot free.
func (c *Conn) Close() {
	const closeWait = 200 * time.Millisecond
	c.stopWriting()
	c.queue.discard()
	deadline := time.Now().Add(closeWait)
	if c.protocol.goodbye(deadline) {
		select {
		case <-c.readDone:
		case <-time.After(time.Until(deadline)):
		}
	}
	c.wire.Close()
	c.goroutines.Wait()
}

// A messageReader reads whole messages into one reused buffer.
type messageReader struct {
	wire   *meter
	buffer []byte
}

// read returns the message in r. Its data is valid until the next call.
func (m *messageReader) read(r io.Reader) (Frame, error) {
	f := Frame{Idle: m.wire.takeIdle()}
	var err error
	f.Data, f.Dropped, err = readAtMost(r, m.buffer)
	f.Received = m.wire.lastRead
	m.wire.takeIdle() // a wait within a message is no pause in the feed
	if cap(f.Data) <= bigFrame {
		m.buffer = f.Data
	}
	return f, err
}

// readAtMost returns up to MaxFrame bytes of r, in buf if they fit, and counts the rest.
func readAtMost(r io.Reader, buf []byte) (data []byte, dropped int64, err error) {
	buf = buf[:0]
	for len(buf) < MaxFrame {
		if len(buf) == cap(buf) { // grow in a few large steps, to leave little garbage
			buf = append(make([]byte, 0, min(max(4*cap(buf), 16<<10), MaxFrame)), buf...)
		}
		n, err := r.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		if err == io.EOF {
			return buf, 0, nil
		}
		if err != nil {
			return nil, 0, err
		}
	}
	dropped, err = io.Copy(io.Discard, r)
	return buf, dropped, err
}
