package vendors

import (
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

const keepAliveInterval = 20 * time.Second

// stream writes the client's frames, and keep-alives, until it is dropped or gone.
func (m *Mock) stream(c *client, gone <-chan struct{}, write func(frame string) error) {
	defer m.leave(c)
	keepAlives := time.Tick(keepAliveInterval)
	for {
		for _, frame := range m.unsent(c) {
			if write(frame.text) != nil {
				return
			}
		}
		select {
		case <-c.wake:
		case <-keepAlives:
			if write(m.dialect.keepAlive) != nil {
				return
			}
		case <-c.dropped:
			return
		case <-gone:
			return
		}
	}
}

// socketRules says how a provider runs its WebSocket.
type socketRules struct {
	subprotocols []string
	// hello is the first frame, if there is one.
	hello string
	// slotHeld is how long a key stays in use after its socket has closed, and
	// busyCode is the close code for a socket that is opened while it is.
	slotHeld time.Duration
	busyCode int
}

func (m *Mock) serveSocket(w http.ResponseWriter, r *http.Request, rules socketRules) {
	c := m.admit(rules.slotHeld, 0)
	if c == nil {
		refuseAfterUpgrade(w, r, rules, rules.busyCode)
		return
	}
	defer m.leave(c)
	conn, err := (&websocket.Upgrader{Subprotocols: rules.subprotocols}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	gone := make(chan struct{})
	var reader sync.WaitGroup
	reader.Go(func() {
		defer close(gone)
		for { // reading answers the client's pings
			if _, _, err := conn.NextReader(); err != nil {
				return
			}
		}
	})
	defer reader.Wait()
	defer conn.Close()

	write := func(frame string) error { return conn.WriteMessage(websocket.TextMessage, []byte(frame)) }
	if rules.hello == "" || write(rules.hello) == nil {
		m.stream(c, gone, write)
	}
}

func refuseAfterUpgrade(w http.ResponseWriter, r *http.Request, rules socketRules, code int) {
	conn, err := (&websocket.Upgrader{Subprotocols: rules.subprotocols}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(code, "")) // the client may have left
}
