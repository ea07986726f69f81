package resume

import (
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/schema"
)

// Options describe the provider.
type Options struct {
	// ReplayLimit is the most events that one connection replays.
	ReplayLimit int
	// Retention is how long the provider's log keeps an event.
	Retention time.Duration
}

// Interval shortens d to a small part of the retention. Whatever tracks contact
// with the feed must run that often, or an expiry could go unnoticed.
func (o Options) Interval(d time.Duration) time.Duration { return min(d, o.Retention/8) }

// State is what the machine knows about the frames that arrive.
type State string

const (
	// Disconnected has no connection.
	Disconnected State = "Disconnected"
	// AwaitingOverlap holds unknown frames back for a moment. If the overlap
	// frame follows them, they were repeats from before the position.
	AwaitingOverlap State = "AwaitingOverlap"
	// Unverified stores a replay whose start no overlap frame could check.
	Unverified State = "Unverified"
	// Replaying stores frames that follow the position, up to the replay limit.
	Replaying State = "Replaying"
	// Live has proof that the replay is over, so the limit no longer applies.
	Live State = "Live"
)

// An Action is one thing for the caller to do. Actions must be carried out in
// order, and are valid until the next call to the machine.
type Action struct {
	Kind       ActionKind
	Item       *decode.Item
	Gap        *schema.GapData
	Checkpoint *ingest.Checkpoint
	Wait       time.Duration
}

// ActionKind says what an [Action] asks for.
type ActionKind int

const (
	// Store appends the record of Item.
	Store ActionKind = iota
	// Drop counts Item as a repeat.
	Drop
	// Ignore counts Item as a frame that has no record.
	Ignore
	// Announce appends a record of Gap.
	Announce
	// Save writes Checkpoint, once the records before it are stored.
	Save
	// SetTimer asks for a call to [Machine.Timeout] after Wait. It replaces an earlier timer.
	SetTimer
	// Redial closes the connection, and leaves its other frames unread.
	Redial
)

// A Frame is one decoded message.
type Frame struct {
	Items    []decode.Item
	Received time.Time
	// Idle is how long the connection was silent before it. Time in which nobody
	// read from the connection does not count.
	Idle time.Duration
}

// A Machine makes the decisions for one source, from one recovery to the next.
type Machine struct {
	opts    Options
	memory  *Memory
	state   State
	conn    connection
	redials redialPolicy
	// pace outlives a connection, as a busy feed reaches the limit before it has proved its pace.
	pace pace
	// saved is true once a checkpoint was asked for.
	saved   bool
	actions []Action
}

// New returns a disconnected machine that continues from memory, and updates it.
func New(opts Options, memory *Memory) *Machine {
	return &Machine{opts: opts, memory: memory, state: Disconnected, redials: newRedialPolicy()}
}

// State returns the present state.
func (m *Machine) State() State { return m.state }

// Plan returns the cursor for the next dial. An empty one asks for live frames only.
func (m *Machine) Plan(now time.Time) (cursor string) {
	last, previous := m.memory.Last, m.memory.Previous
	ended := m.conn
	if !ended.redialAsked {
		m.pace = pace{}
	}
	m.conn = connection{overlapSID: last.SID, count: replayCount{limit: m.opts.ReplayLimit}}

	switch {
	case last.SID == "" || m.redials.cursorGivenUp():
		m.conn.start = fromNow
		return ""
	case ended.filled() && !ended.advanced:
		m.conn.start = fromVerifiedPosition
	case m.redials.cursorRefusals == 0 && m.memory.stillInLog(previous, now):
		m.conn.start = fromPrevious
		m.conn.gapWithoutOverlap = schema.GapReplayLimit
		return previous.SID
	default:
		m.conn.start = fromPosition
	}
	return last.SID
}

// Connected takes the handshake of the planned dial. skew is the most by which
// the provider's clock can be ahead of ours.
func (m *Machine) Connected(now time.Time, skew time.Duration) []Action {
	m.actions = m.actions[:0]
	conn := &m.conn
	conn.opened = now
	conn.signs = liveSigns{dialed: now, skew: skew, pace: &m.pace}
	m.state = AwaitingOverlap
	if m.redials.cursorDeservesRetry() {
		m.redial()
		return m.actions
	}

	// The first handshake is the source's start. Save it before any record, so
	// that a crash is followed by a gap and not by a second fresh start.
	firstEver := m.memory.ReadThrough.IsZero()
	if firstEver {
		m.memory.readThrough(now)
	}
	if !m.saved {
		m.save()
	}
	m.announceUnverified() // a crash may have come between the replay's last record and its gap

	switch {
	case conn.start == fromNow:
		if conn.overlapSID != "" {
			conn.gapWithoutOverlap = schema.GapCursorRefused
		} else if !firstEver {
			conn.gapWithoutOverlap = schema.GapNoPosition
		}
		m.giveUpOverlap()
		m.memory.readThrough(now)
		m.memory.SeekPending = false
	case conn.start == fromVerifiedPosition:
		if !m.memory.SeekPending {
			m.updateState()
		}
	case now.Sub(m.memory.ReadThrough) > m.opts.Retention:
		conn.gapWithoutOverlap = schema.GapExpired
		m.setTimer(holdTime) // the gap is due even if no frame comes
	}
	return m.actions
}

// Receive takes the connection's next frame.
func (m *Machine) Receive(f Frame) []Action {
	m.actions = m.actions[:0]
	for i := range f.Items {
		item := &f.Items[i]
		a := arrival{item: item, key: frameKey(item.Event.ID, item.SID()), received: f.Received}
		if i == 0 {
			a.startsFrame = true
			a.idle = f.Idle
		}
		if m.state == AwaitingOverlap {
			m.awaitOverlap(a)
		} else {
			m.accept(a)
		}
	}
	m.redialIfFilled()
	return m.actions
}

// Pong takes a sign of life that is no frame.
func (m *Machine) Pong(received time.Time, idle time.Duration) []Action {
	m.actions = m.actions[:0]
	m.noteSilence(received, idle)
	return m.actions
}

// Timeout says that the timer of the last SetTimer has run out. Deliver the
// frames that have already arrived first.
func (m *Machine) Timeout() []Action {
	m.actions = m.actions[:0]
	if m.state == AwaitingOverlap {
		m.giveUpOverlap()
		m.redialIfFilled()
	}
	return m.actions
}

// Drained says that the connection has ended, and that all its frames were delivered.
func (m *Machine) Drained() []Action {
	if m.conn.held.empty() {
		return nil
	}
	return m.Timeout()
}

// Disconnected takes the end of a connection or a failed dial, and returns how
// long to wait before the next dial.
func (m *Machine) Disconnected(now time.Time, failure Failure) time.Duration {
	conn := &m.conn
	if m.state != Disconnected {
		m.redials.connected(conn.redialAsked || conn.advanced || now.Sub(conn.opened) > steadyTime)
	}
	m.state = Disconnected
	if conn.redialAsked {
		return 0
	}
	return m.redials.failed(failure, conn.start != fromNow)
}

// awaitOverlap sorts an item that arrives before the overlap frame.
func (m *Machine) awaitOverlap(a arrival) {
	conn := &m.conn
	sid := a.item.SID()
	nothingHeld := conn.held.empty()
	switch {
	case sid == conn.overlapSID && conn.held.followOverlap(a.item.Event.Time, m.memory.Previous.SID):
		m.giveUpOverlap()
		m.dropRepeat(a)
	case sid == conn.overlapSID:
		m.overlapFound(a)
	case nothingHeld && (sid == "" || m.memory.beforePosition(a.key)):
		m.accept(a)
	case nothingHeld && conn.start == fromPrevious && m.memory.superseded(&a.item.Event):
		m.dropRepeat(a) // such a frame leaves no record, so a crash may have erased the memory of it
	default:
		if nothingHeld {
			m.setTimer(holdTime)
		}
		conn.held.add(a, sid != "" && !m.memory.has(a.key, &a.item.Event))
		if conn.held.overflows() {
			m.giveUpOverlap()
		}
	}
}

// overlapFound drops the overlap frame and the held frames, which lie before it.
// A held frame with no sid has no known place in the log, so it is kept.
func (m *Machine) overlapFound(overlap arrival) {
	m.conn.gapWithoutOverlap = ""
	m.conn.timerSet = false
	m.updateState()
	for _, a := range append(m.conn.held.take(), overlap) {
		if a.item.SID() == "" {
			m.accept(a)
			continue
		}
		m.memory.passOver(a.key)
		m.dropRepeat(a)
	}
}

// giveUpOverlap announces the gap that a missing overlap frame means, if any,
// and takes the held frames as new.
func (m *Machine) giveUpOverlap() {
	conn := &m.conn
	conn.timerSet = false
	held := conn.held.take()
	if conn.gapWithoutOverlap != "" {
		gap := schema.GapData{Reason: conn.gapWithoutOverlap, After: conn.overlapSID}
		if len(held) > 0 {
			gap.Before = held[0].item.SID()
		}
		m.announce(gap)
	}
	m.updateState()
	for _, a := range held {
		if a.startsFrame && conn.filled() {
			break
		}
		m.accept(a)
	}
}

// accept counts an item against the replay limit, and stores it if it is new.
func (m *Machine) accept(a arrival) {
	conn := &m.conn
	switch {
	case a.item.Class == decode.Control:
		conn.count.addPossible()
		m.emit(Ignore, a.item)
		m.noteSilence(a.received, a.idle)
	case a.item.Class == decode.Unknown:
		conn.count.addPossible()
		conn.silence = 0
		m.emit(Ignore, a.item)
	case m.memory.beforePosition(a.key):
		m.dropRepeat(a)
	default:
		m.advance(a)
	}
}

// advance takes an event or a rejection that follows the position.
func (m *Machine) advance(a arrival) {
	conn, event := &m.conn, &a.item.Event
	if !conn.advanced && a.item.SID() != "" {
		conn.advanced = true
		m.checkFirstAdvance(a.item.SID())
	}
	// Past the limit, a fresh event proves nothing: it may follow the jump to live.
	if a.item.Class == decode.Event && !conn.count.reached() {
		conn.signs.see(event.Time, a.received, conn.silence+a.idle)
		if conn.signs.keptPace {
			m.memory.SeekPending = false
		}
	}
	conn.count.add(a.startsFrame)
	conn.silence = 0

	if m.memory.alreadyStored(a.key, event) {
		m.emit(Drop, a.item)
	} else {
		event.Data.First = m.memory.isFirst(event)
		m.emit(Store, a.item)
	}
	m.memory.advance(a.key, event.Subject, a.item.SID(), event.Time, a.received)
	m.announceUnverified()
	if m.state != AwaitingOverlap {
		m.updateState()
	}
}

// checkFirstAdvance covers the two cases in which the connection's first new
// frame may not follow the position, and no overlap frame can tell.
func (m *Machine) checkFirstAdvance(sid string) {
	conn := &m.conn
	switch {
	case conn.start == fromNow || m.memory.InGap:
		// Whatever is missing has its gap record already.
	case conn.count.certain == conn.count.limit:
		// Repeats, or frames with no sid, used up the whole replay. This frame is a live one.
		m.announce(schema.GapData{Reason: schema.GapReplayLimit, After: conn.overlapSID, Before: sid})
	case conn.start == fromPosition && !conn.backlogEnded:
		m.memory.Unverified = &unverifiedReplay{
			After:  conn.overlapSID,
			Dialed: conn.opened.Add(conn.signs.skew),
			Room:   conn.count.limit - conn.count.certain,
		}
		m.save() // this is in no record, so recovery could not rebuild it after a crash
	}
}

// noteSilence takes a pong or a control frame. A feed that is alive and has sent
// no event for long has nothing more to send.
func (m *Machine) noteSilence(received time.Time, idle time.Duration) {
	conn := &m.conn
	conn.silence += idle
	if conn.timerSet {
		return
	}
	if conn.silence >= m.opts.Interval(LongPause) {
		m.memory.readThrough(received)
	}
	if conn.silence < LongPause {
		return
	}
	conn.backlogEnded = true
	m.announceUnverified()
	m.memory.caughtUp()
	if m.state == Unverified {
		m.updateState()
	}
}

// announceUnverified announces a gap once an unverified replay has filled the limit.
func (m *Machine) announceUnverified() {
	if u := m.memory.Unverified; u != nil && u.filled() {
		m.announce(schema.GapData{Reason: schema.GapReplayLimit, After: u.After, Before: u.Before})
	}
}

// updateState chooses among the states that follow AwaitingOverlap.
func (m *Machine) updateState() {
	switch {
	case m.conn.live():
		m.state = Live
	case m.memory.Unverified != nil:
		m.state = Unverified
	default:
		m.state = Replaying
	}
}

func (m *Machine) dropRepeat(a arrival) {
	m.conn.count.add(a.startsFrame)
	m.conn.silence = 0
	m.emit(Drop, a.item)
}

// announce asks for a gap record, unless the last one covers this gap too.
func (m *Machine) announce(gap schema.GapData) {
	if !m.memory.InGap {
		m.actions = append(m.actions, Action{Kind: Announce, Gap: &gap})
	}
	m.memory.noteGap(gap)
}

func (m *Machine) redialIfFilled() {
	if m.conn.filled() {
		m.redial()
	}
}

func (m *Machine) redial() {
	m.conn.redialAsked = true
	m.emit(Redial, nil)
}

func (m *Machine) save() {
	m.saved = true
	m.actions = append(m.actions, Action{Kind: Save, Checkpoint: new(m.memory.Checkpoint())})
}

func (m *Machine) setTimer(wait time.Duration) {
	m.conn.timerSet = true
	m.actions = append(m.actions, Action{Kind: SetTimer, Wait: wait})
}

func (m *Machine) emit(kind ActionKind, item *decode.Item) {
	m.actions = append(m.actions, Action{Kind: kind, Item: item})
}
