package resume

import (
	"time"

	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/profile"
	"github.com/feedgate/feedgate/schema"
)

// Options describe the provider.
type Options struct {
	// ReplayLimit is the most events that one connection replays.
	ReplayLimit int
	// Retention is how long the provider's log keeps an event.
	Retention time.Duration
	// NoCursor is true if the feed cannot resume from a position.
	NoCursor bool
	// MaxBackfill is how far back such a feed can be asked to start. It may be zero.
	MaxBackfill time.Duration

	// Mapping is a hash of the settings that decide a record's id.
	Mapping uint64

	// StallTimeout is how long a connection may bring nothing but pongs.
	StallTimeout time.Duration
	// MinRedial is the least wait after a connection was lost.
	MinRedial time.Duration
	// Backoff has the provider's own rules for waiting, if any.
	Backoff profile.Backoffs
	// RefusalCodes are the close codes that are known to refuse the key.
	RefusalCodes []int

	// Erased, if not nil, reports whether an erasure has left the stream without an item's record.
	Erased func(*decode.Item) bool
}

// Interval shortens d to a small part of the retention. Whatever tracks contact
// with the feed must run that often, or an expiry could go unnoticed.
func (o Options) Interval(d time.Duration) time.Duration { return min(d, o.Retention/8) }

// clockMargin is by how much the provider's idea of an expiry may differ from ours.
func (o Options) clockMargin() time.Duration { return o.Retention / 20 }

// State is what the machine knows about the frames that arrive.
type State string

const (
	// Disconnected has no connection.
	Disconnected State = "Disconnected"
	// AwaitingOverlap holds unknown frames back for a moment. If the overlap
	// frame follows them, they were repeats from before the position.
	AwaitingOverlap State = "AwaitingOverlap"
	// Searching drops frames until the overlap frame, as the provider seems to
	// have started far before the cursor. If that proves wrong, it dials again.
	Searching State = "Searching"
	// Unverified stores a replay whose start no overlap frame could check.
	Unverified State = "Unverified"
	// Replaying stores frames that follow the position, up to the replay limit.
	Replaying State = "Replaying"
	// Live has proof that the replay is over, so the limit no longer applies.
	Live State = "Live"
	// Probing has dialled without the cursor, to see whether it is what the feed refuses.
	Probing State = "Probing"
)

// A Dial says where the feed should start. The zero value asks for live frames only.
type Dial struct {
	Cursor string
	// Backfill is a whole number of minutes before now.
	Backfill time.Duration
}

// A Frame is one decoded message.
type Frame struct {
	Items    []decode.Item
	Received time.Time
	// Idle is how long the connection was silent before it. Time in which nobody
	// read from the connection does not count.
	Idle time.Duration
}

// A Machine makes the decisions for one source, from one recovery to the next.
// For each connection, call Plan, then Connected if the dial worked, then
// Receive, Pong, Timeout and Drained as things happen, and last Disconnected.
type Machine struct {
	opts    Options
	memory  *Memory
	conn    *connection
	actions actionList

	redials   redialPolicy
	stall     stallWatch
	carryOver carryOver
	// saved is true once this machine has asked for a checkpoint at a handshake.
	saved bool
}

// New returns a disconnected machine that continues from memory, and updates it.
func New(opts Options, memory *Memory) *Machine {
	memory.adoptMapping()
	return &Machine{
		opts:    opts,
		memory:  memory,
		conn:    &connection{state: Disconnected},
		redials: newRedialPolicy(opts),
		stall:   stallWatch{timeout: opts.StallTimeout},
	}
}

// State returns the present state.
func (m *Machine) State() State { return m.conn.state }

// Answering reports whether the open connection seems to be of use. After a
// refusal or a stall, a handshake alone does not show that.
func (m *Machine) Answering() bool {
	greeting := &m.conn.greeting
	return !m.stall.heartbeatsStopped && !greeting.complaining && (greeting.accepted || !m.redials.refusedAfterHandshake)
}

// Plan chooses the next dial.
func (m *Machine) Plan(now time.Time) Dial {
	start := m.chooseStart(now)
	if m.conn.redial == noRedial {
		m.carryOver.pace = pace{}
	}
	m.conn = newConnection(m.opts, start, m.memory, &m.carryOver, &m.actions)
	switch {
	case start == fromPrevious:
		m.conn.dial.Cursor = m.memory.Previous.SID
	case start != fromNow:
		m.conn.dial.Cursor = m.memory.Last.SID
	case m.opts.MaxBackfill > 0 && !m.redials.backfillRefused && !m.memory.ReadThrough.IsZero():
		outage := now.Sub(m.memory.ReadThrough) + 2*backfillMargin
		m.conn.dial.Backfill = min(outage.Truncate(time.Minute)+time.Minute, m.opts.MaxBackfill)
	}
	return m.conn.dial
}

// backfillMargin allows for the time from an event to its place in the stream, and for a slow dial.
const backfillMargin = 15 * time.Second

func (m *Machine) chooseStart(now time.Time) start {
	memory := m.memory
	switch {
	case m.opts.NoCursor || memory.Last.SID == "" || m.redials.cursor.wantsProbe():
		return fromNow
	case m.conn.redial == redialForRoom:
		return fromVerifiedPosition
	case memory.Previous.SID == "" || m.redials.cursor.triesPositionItself() || m.carryOver.previousTooFar:
		return fromPosition
	case memory.stillInLog(memory.Previous, now):
		return fromPrevious
	case memory.mayHaveExpired(now): // a gap is due anyway, unless the overlap frame disproves it
		return fromPrevious
	}
	return fromPosition // the feed was quiet, and an expired overlap frame would look like a gap
}

// Connected takes the handshake of the planned dial. skew is the most by which
// the provider's clock can be ahead of ours.
func (m *Machine) Connected(now time.Time, skew time.Duration) []Action {
	m.actions.reset()
	conn, memory := m.conn, m.memory
	conn.open(now, skew)
	m.stall.connected()

	// The first handshake is the source's start. Save it before any record, so
	// that a crash is followed by a gap and not by a second fresh start.
	firstEver := memory.ReadThrough.IsZero()
	if firstEver {
		memory.extendReadThrough(now)
	}
	if firstEver || !m.saved {
		m.saved = true
		conn.save()
	}
	conn.announceUnverified() // a crash may have come between a replay's last record and its gap

	backfillCoversOutage := conn.dial.Backfill > now.Sub(memory.ReadThrough)+backfillMargin
	switch {
	case conn.start != fromNow:
		conn.awaitReplay()
	case m.redials.cursor.wantsProbe():
		conn.probe(m.redials.cursor.probeTime())
	case firstEver || backfillCoversOutage:
		conn.goLive("")
	default:
		conn.goLive(schema.GapNoPosition)
	}
	return m.actions
}

// Receive takes the connection's next frame.
func (m *Machine) Receive(f Frame) []Action {
	m.actions.reset()
	conn := m.conn
	age := f.Received.Sub(conn.opened)
	for i := range f.Items {
		conn.greeting.see(&f.Items[i], age)
		m.stall.see(&f.Items[i], age)
	}
	if conn.state == Probing && conn.greeting.accepted {
		m.finishProbe()
	}
	conn.receive(f)
	return m.actions
}

// Pong takes a sign of life that is no frame.
func (m *Machine) Pong(received time.Time, idle time.Duration) []Action {
	m.actions.reset()
	conn := m.conn
	conn.greeting.lasted(received.Sub(conn.opened))
	stalled := m.stall.pong(idle)
	switch {
	case stalled && m.stall.sendsHeartbeats:
		conn.abandon(m.stall.problem())
	case stalled && m.memory.stillInLog(m.memory.Last, received) && !m.opts.NoCursor:
		// The feed may be quiet or stuck. A replay tells which, and loses nothing.
		conn.askRedial(redialToCheck)
	case !m.stall.heartbeatsStopped:
		// The feed is taken to be quiet. That includes a stalled one that cannot
		// replay and never sent heartbeats, as a redial would cost it a gap.
		conn.noteSilence(received, idle)
	}
	return m.actions
}

// Timeout says that the timer of the last SetTimer has run out. Deliver the
// frames that have already arrived first.
func (m *Machine) Timeout() []Action {
	m.actions.reset()
	conn := m.conn
	waiting := conn.state == Probing || conn.state == AwaitingOverlap
	switch {
	case waiting && conn.greeting.refused():
		conn.abandon(errRefusedByFrame)
	case conn.state == Probing:
		m.finishProbe()
	case conn.state == AwaitingOverlap:
		conn.endHold()
	}
	return m.actions
}

// Drained says that the connection has ended, and that all its frames were delivered.
func (m *Machine) Drained() []Action {
	m.actions.reset()
	if !m.conn.held.empty() || m.conn.state == AwaitingOverlap && m.conn.overlapCrowdedOut() {
		m.conn.endHold()
	}
	return m.actions
}

// finishProbe takes a dial that worked without the cursor.
func (m *Machine) finishProbe() {
	cursorIsToBlame := m.redials.cursor.probeWorked(m.conn.opened)
	if cursorIsToBlame {
		m.conn.goLive(schema.GapCursorRefused)
	} else {
		m.conn.askRedial(redialWithCursor)
	}
}

// Disconnected takes the end of a connection or a failed dial.
func (m *Machine) Disconnected(now time.Time, failure Failure) NextDial {
	conn := m.conn
	opened := conn.state != Disconnected
	if opened {
		conn.greeting.lasted(now.Sub(conn.opened))
	}
	outcome := m.redials.after(attempt{
		dial:          conn.dial,
		failure:       failure,
		ended:         now,
		opened:        opened,
		began:         conn.opened,
		accepted:      conn.greeting.accepted,
		reportedError: conn.greeting.reportedError,
		useful:        conn.movedPosition || opened && now.Sub(conn.opened) > steadyTime,
		redial:        conn.redial,
	})
	if outcome.KeyRefused && !conn.greeting.accepted {
		// Such a connection could bring no event. If it was the first, the source has not started.
		m.memory.rewind(conn.readThroughBefore)
	}
	if conn.state == Searching && conn.redial == noRedial {
		m.carryOver.searches.cutShort++
	}
	conn.close()
	return outcome
}
