package conn

import (
	"errors"
	"sync"
	"sync/atomic"
)

// ErrDisconnected means that the connection is down, and nats.go is reconnecting.
var ErrDisconnected = errors.New("the connection to NATS is down; reconnecting")

// A Dialer keeps one [Conn]. It is safe for concurrent use.
type Dialer struct {
	opts    Options
	dialing sync.Mutex
	current atomic.Pointer[Conn]
}

// NewDialer returns a Dialer that connects on the first call of [Dialer.Conn].
func NewDialer(opts Options) *Dialer { return &Dialer{opts: opts} }

// Conn returns a connection that is up. It dials again when nats.go has closed
// the connection for good, which it does on any server error that it does not know.
func (d *Dialer) Conn() (*Conn, error) {
	if err := d.fault(); err != nil {
		return nil, err
	}
	d.dialing.Lock()
	defer d.dialing.Unlock()
	c := d.current.Load()
	if c == nil || c.NATS.IsClosed() {
		var err error
		if c, err = dial(d.opts); err != nil {
			return nil, err
		}
		d.current.Store(c)
	}
	if !c.NATS.IsConnected() {
		return nil, ErrDisconnected
	}
	return c, nil
}

// Usable reports whether the connection is up, and the server has no known fault.
// It never dials.
func (d *Dialer) Usable() bool {
	c := d.current.Load()
	return c != nil && c.NATS.IsConnected() && d.fault() == nil
}

func (d *Dialer) fault() error {
	if d.opts.Fault == nil {
		return nil
	}
	return d.opts.Fault()
}

// Close closes the connection, if there is one.
func (d *Dialer) Close() {
	if c := d.current.Load(); c != nil {
		c.NATS.Close()
	}
}
