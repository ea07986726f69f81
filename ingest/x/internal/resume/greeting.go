package resume

import (
	"errors"
	"time"

	"github.com/feedgate/feedgate/ingest/x/internal/decode"
)

const (
	// steadyTime is how long a connection must last to count as accepted with no event.
	steadyTime = 5 * time.Second
	// replyTime is how long a replay gets to start, when there is reason to expect none.
	replyTime = 2 * time.Second
)

var errRefusedByFrame = errors.New("the feed answered the dial with an error, and sent nothing more")

// A greeting tells whether the provider has accepted a connection. Many finish the
// handshake first, and then refuse the key or the cursor by an error frame or a close.
type greeting struct {
	// accepted is true after an event, or once the connection has lasted with no error.
	accepted bool
	// reportedError is true if an error came before the connection was accepted.
	reportedError bool
	// complaining is true from that error until any frame that is not one.
	complaining bool
}

// see takes an item that came when the connection had this age.
func (g *greeting) see(item *decode.Item, age time.Duration) {
	switch {
	case item.Class == decode.Event || item.SID() != "":
		*g = greeting{accepted: true}
	case item.ErrorReport != nil && !g.accepted:
		g.reportedError = true
		g.complaining = true
	case item.ErrorReport == nil:
		g.complaining = false
		g.lasted(age)
	}
}

func (g *greeting) lasted(age time.Duration) {
	if age >= steadyTime && !g.complaining {
		g.accepted = true
	}
}

func (g *greeting) refused() bool { return g.reportedError && !g.accepted }
