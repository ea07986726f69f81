package resume

import (
	"time"

	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/schema"
)

// start is where a dial asks the feed to start.
type start int

const (
	// fromNow sends no cursor, and so gets no replay.
	fromNow start = iota
	// fromPrevious sends the sid before the position, so the overlap frame should come first.
	fromPrevious
	// fromPosition sends the position itself, because no earlier sid is usable.
	// The replay is unverified.
	fromPosition
	// fromVerifiedPosition sends the position itself, just after a replay that
	// brought the overlap frame and had no room for anything new.
	fromVerifiedPosition
)

// A connection is what the machine knows about one dial and its frames.
type connection struct {
	start  start
	opened time.Time
	// overlapSID is the position at the time of the dial.
	overlapSID string
	// gapWithoutOverlap is the gap to announce if the overlap frame does not come.
	// It is empty if none is due, or once the frame has come.
	gapWithoutOverlap schema.GapReason
	held              heldItems
	timerSet          bool

	count replayCount
	signs liveSigns
	// silence is how long the connection has been idle since the last event.
	silence time.Duration
	// backlogEnded is true once the silence has lasted for LongPause.
	backlogEnded bool
	// advanced is true once a frame has moved the position.
	advanced    bool
	redialAsked bool
}

// live reports whether the connection is known to have no replay left.
func (c *connection) live() bool { return c.start == fromNow || c.signs.proven() }

// filled reports whether to dial again before reading another frame. A connection
// that has brought nothing new goes on, as the same dial would only bring the same
// frames. The exception is a dial from the previous frame that found the overlap:
// one from the position then leaves more room.
func (c *connection) filled() bool {
	if !c.count.reached() || c.live() {
		return false
	}
	return c.advanced || c.start == fromPrevious && c.gapWithoutOverlap == ""
}

// A replayCount bounds how much of the replay limit a connection has used. The
// provider may or may not count control frames, or each event of a batch.
type replayCount struct {
	limit             int
	possible, certain int
}

// add counts an event or a rejection.
func (c *replayCount) add(startsFrame bool) {
	c.possible++
	if startsFrame {
		c.certain++
	}
}

// addPossible counts a frame that may not be part of the provider's log.
func (c *replayCount) addPossible() { c.possible++ }

func (c *replayCount) reached() bool { return c.possible >= c.limit }

// An arrival is one item of a frame.
type arrival struct {
	item        *decode.Item
	key         uint64
	startsFrame bool
	received    time.Time
	idle        time.Duration
}
