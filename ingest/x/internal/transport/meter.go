package transport

import (
	"errors"
	"net"
	"time"
)

const maxHandshake = 1 << 20

// A meter sits beneath the protocol and its TLS, and times each read from the
// network. Time in which nobody reads is therefore never taken for silence, and
// a burst of frames costs one deadline and not one each.
type meter struct {
	net.Conn
	// timeout is the longest wait for data. It is zero during the handshake.
	timeout        time.Duration
	handshakeBytes int
	lastRead       time.Time
	idle           time.Duration
}

func (m *meter) Read(p []byte) (int, error) {
	if m.timeout == 0 {
		return m.readHandshake(p)
	}
	start := time.Now()
	if err := m.SetReadDeadline(start.Add(m.timeout)); err != nil {
		return 0, err
	}
	n, err := m.Conn.Read(p)
	m.lastRead = time.Now()
	m.idle += m.lastRead.Sub(start)
	return n, err
}

func (m *meter) readHandshake(p []byte) (int, error) {
	if m.handshakeBytes > maxHandshake {
		return 0, errors.New("the reply to the handshake has no end")
	}
	n, err := m.Conn.Read(p)
	m.handshakeBytes += n
	m.lastRead = time.Now()
	return n, err
}

// takeIdle returns the time spent waiting for data since the last call.
func (m *meter) takeIdle() time.Duration {
	idle := m.idle
	m.idle = 0
	return idle
}
