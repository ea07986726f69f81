package resume

import (
	"fmt"
	"time"

	"github.com/feedgate/feedgate/ingest/x/internal/decode"
)

// A stallWatch notices a connection that answers pings and sends no frames. That
// is normal for a quiet feed, unless the feed is known to send heartbeats.
//
// Only a WebSocket has pongs. An HTTP feed that sends no frames sends no bytes,
// so the transport's idle timeout ends its connection.
type stallWatch struct {
	timeout time.Duration
	// idle is the time since the last frame.
	idle time.Duration
	// lastBeat is the connection's age at its last frame that may be a heartbeat,
	// and lastInterval the time before that one.
	lastBeat, lastInterval time.Duration
	sendsHeartbeats        bool
	// heartbeatsStopped is true from a stall of such a feed until its next event or heartbeat.
	heartbeatsStopped bool
}

func (w *stallWatch) connected() {
	w.idle = 0
	w.lastBeat = 0
	w.lastInterval = 0
}

// see takes an item that came when the connection had this age.
func (w *stallWatch) see(item *decode.Item, age time.Duration) {
	w.idle = 0
	// A hello and the replies to a login come at the start. Heartbeats keep coming.
	atStart := age < min(steadyTime, w.timeout/8)
	switch {
	case item.Class != decode.Control || item.Filtered:
		w.heartbeatsStopped = false
	case item.ErrorReport == nil && !atStart:
		w.heartbeatsStopped = false
		w.beat(age)
	}
}

// beat takes three control frames at even intervals for heartbeats. Notices come at odd ones.
func (w *stallWatch) beat(age time.Duration) {
	if w.lastBeat > 0 {
		interval := age - w.lastBeat
		even := (interval - w.lastInterval).Abs() < interval/4
		w.sendsHeartbeats = w.sendsHeartbeats || even && interval <= w.timeout/2
		w.lastInterval = interval
	}
	w.lastBeat = age
}

// pong takes the wait for a pong, and reports whether no frame has come for the timeout.
func (w *stallWatch) pong(idle time.Duration) (stalled bool) {
	w.idle += idle
	stalled = w.idle >= w.timeout
	if stalled && w.sendsHeartbeats {
		w.heartbeatsStopped = true
	}
	return stalled
}

func (w *stallWatch) problem() error {
	return fmt.Errorf("the feed answers pings, but has sent no event and no heartbeat for %s", w.timeout)
}
