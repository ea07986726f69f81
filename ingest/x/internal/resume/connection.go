package resume

import (
	"time"

	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/schema"
)

// start is where a dial asks the feed to start.
type start int

const (
	// fromNow sends no cursor.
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

// lessons are what one connection leaves to the next.
type lessons struct {
	// pace outlives a redial, as a busy feed reaches the limit before it has proved its pace.
	pace pace
	// failedSearches counts the searches since the position last moved that found no overlap frame.
	failedSearches int
	// sidAfterRepeats is the frame that last followed a replay full of repeats.
	sidAfterRepeats string
}

// maxSearches allows for a search that a network fault cuts short.
const maxSearches = 3

// A connection sorts the frames of one dial into repeats and new ones.
type connection struct {
	opts    Options
	memory  *Memory
	lessons *lessons
	actions *actionList

	state  State
	start  start
	dial   Dial
	opened time.Time
	// overlapSID and readThroughBefore are the memory's position and ReadThrough at the dial.
	overlapSID        string
	readThroughBefore time.Time
	// gapWithoutOverlap is the gap to announce if the overlap frame does not come, if any.
	gapWithoutOverlap schema.GapReason
	overlapSeen       bool
	held              heldItems
	timerSet          bool

	greeting greeting
	count    replayCount
	signs    liveSigns
	// silence is how long the connection has been idle since the last event.
	silence time.Duration
	// searchIdle is how long a search has waited since the last frame that was surely old.
	searchIdle time.Duration
	// backlogEnded is true once the silence has lasted for LongPause.
	backlogEnded bool
	// advanced is true once a frame has moved the position.
	advanced bool
	redial   redialReason
}

func newConnection(opts Options, from start, memory *Memory, learned *lessons, actions *actionList) *connection {
	return &connection{
		opts: opts, memory: memory, lessons: learned, actions: actions,
		state: Disconnected, start: from, overlapSID: memory.Last.SID, readThroughBefore: memory.ReadThrough,
		count: replayCount{limit: opts.ReplayLimit},
	}
}

func (c *connection) open(now time.Time, skew time.Duration) {
	c.opened = now
	c.signs = liveSigns{dialed: now, skew: skew, pace: &c.lessons.pace}
}

// goLive starts a connection that has no cursor, after a gap for this reason, if any.
func (c *connection) goLive(gap schema.GapReason) {
	c.state = Live
	c.timerSet = false
	if gap != "" {
		c.announce(schema.GapData{Reason: gap, After: c.overlapSID})
	}
	c.memory.readThrough(c.opened.Add(-c.dial.Backfill))
	c.memory.SeekPending = false
}

// awaitReplay starts a connection that has a cursor.
func (c *connection) awaitReplay() {
	c.state = AwaitingOverlap
	switch {
	case c.start == fromVerifiedPosition:
		// The last connection has just shown that nothing is missing.
	case c.memory.mayHaveExpired(c.opened):
		c.gapWithoutOverlap = schema.GapExpired
		c.setTimer(replyTime) // the gap is due even if no frame comes
	case c.start == fromPrevious:
		c.gapWithoutOverlap = schema.GapReplayLimit
	}
}

func (c *connection) receive(f Frame) {
	if (c.state == AwaitingOverlap || c.state == Searching) && c.memory.contradicts(f.Items) {
		c.logWasReset()
	}
	for i := 0; i < len(f.Items) && c.redial == noRedial; i++ {
		item := &f.Items[i]
		a := arrival{item: item, key: frameKey(item.Event.ID, item.SID()), received: f.Received}
		if i == 0 {
			a.startsFrame = true
			a.idle = f.Idle
		}
		switch c.state {
		case AwaitingOverlap:
			c.awaitOverlap(a)
		case Searching:
			c.search(a)
		default:
			c.accept(a)
		}
	}
	c.redialIfFilled()
}

// The start of a replay.

// awaitOverlap sorts an item that arrives before the overlap frame.
func (c *connection) awaitOverlap(a arrival) {
	event := &a.item.Event
	sid := a.item.SID()
	nothingHeld := c.held.empty()
	switch {
	case sid == c.overlapSID && c.held.followOverlap(event.Time, c.memory.Previous.SID):
		c.giveUpOverlap()
		c.dropRepeat(a)
	case sid == c.overlapSID:
		c.dropHeld()
		c.overlapFound(a)
	case nothingHeld && a.item.ErrorReport != nil && c.greeting.refused():
		// The feed may have turned the cursor down, and now send live frames or nothing.
		c.gapWithoutOverlap = schema.GapCursorRefused
		c.setTimer(replyTime)
		c.accept(a)
	case nothingHeld && (sid == "" || c.memory.beforePosition(a.key)):
		c.accept(a)
	case nothingHeld && c.start == fromPrevious && c.leavesNoRecord(a.item):
		c.dropRepeat(a) // recovery cannot know of such a frame, so it may lie between the cursor and the position
	default:
		if nothingHeld {
			c.setTimer(holdTime)
		}
		c.held.add(a, sid != "" && !c.memory.recent.has(a.key) && !c.memory.redundant(event))
		if c.held.overflows() {
			c.stopHolding()
		}
	}
}

func (c *connection) leavesNoRecord(item *decode.Item) bool {
	return c.memory.redundant(&item.Event) || c.opts.Erased != nil && c.opts.Erased(item)
}

// endHold is called when the overlap frame has not come in time.
func (c *connection) endHold() {
	c.stopHolding()
	c.redialIfFilled()
}

func (c *connection) stopHolding() {
	if c.lessons.failedSearches >= maxSearches || !c.held.mayPrecede(c.memory.NewestEvent) {
		c.giveUpOverlap()
		return
	}
	c.dropHeld()
	c.state = Searching
	c.timerSet = false
}

// search drops an item on the way to the overlap frame. A newer event, or a
// long wait, shows that the search has reached live frames without finding it.
func (c *connection) search(a arrival) {
	happened := a.item.Event.Time
	switch {
	case a.item.SID() == c.overlapSID:
		c.overlapFound(a)
	case a.item.SID() == "":
		c.accept(a)
	case c.memory.beforePosition(a.key): // so all that was dropped lay before the position too
		c.dropRepeat(a)
		c.state = AwaitingOverlap
	case happened.After(c.memory.NewestEvent):
		c.failSearch()
	case happened.IsZero():
		c.dropRepeat(a)
		c.waitInSearch(a.idle)
	default:
		c.dropRepeat(a)
		c.searchIdle = 0
	}
}

func (c *connection) waitInSearch(idle time.Duration) {
	c.searchIdle += idle
	if c.searchIdle >= LongPause {
		c.failSearch()
	}
}

// failSearch dials again, to store the frames that the search dropped.
func (c *connection) failSearch() {
	c.lessons.failedSearches = maxSearches
	c.askRedial(redialAfterSearch)
}

// dropHeld drops the held items as repeats. One with no sid has no known place
// in the log, so it is kept.
func (c *connection) dropHeld() {
	for _, a := range c.held.take() {
		if a.item.SID() == "" {
			c.accept(a)
		} else {
			c.dropRepeat(a)
		}
	}
}

func (c *connection) overlapFound(overlap arrival) {
	c.dropRepeat(overlap)
	c.count.discountRepeats()
	c.overlapSeen = true
	c.timerSet = false
	c.updateState()
}

// logWasReset is called before a frame that puts another event at the position.
func (c *connection) logWasReset() {
	if c.state == Searching { // the frames that it dropped were not repeats
		c.failSearch()
		return
	}
	c.gapWithoutOverlap = schema.GapLogReset
	c.giveUpOverlap()
}

// giveUpOverlap announces the gap that a missing overlap frame means, if any,
// and takes the held items as new.
func (c *connection) giveUpOverlap() {
	c.timerSet = false
	held := c.held.take()
	if c.gapWithoutOverlap != "" {
		gap := schema.GapData{Reason: c.gapWithoutOverlap, After: c.overlapSID}
		if len(held) > 0 {
			gap.Before = held[0].item.SID()
		}
		c.announce(gap)
	}
	c.updateState()
	for _, a := range held {
		if c.redial != noRedial || a.startsFrame && c.filled() {
			break
		}
		c.accept(a)
	}
}

// The frames that follow.

// accept counts an item against the replay limit, and stores it if it is new.
func (c *connection) accept(a arrival) {
	switch {
	case a.item.Class == decode.Control:
		c.count.addPossible()
		c.actions.add(Action{Kind: Ignore, Item: a.item})
		c.noteSilence(a.received, a.idle)
	case c.memory.beforePosition(a.key):
		c.dropRepeat(a)
	case !c.advanced && a.item.SID() != "":
		c.firstAdvance(a)
	default:
		c.advance(a)
	}
}

// firstAdvance covers the cases in which the connection's first new frame may
// not follow the position, and no overlap frame can tell.
func (c *connection) firstAdvance(a arrival) {
	sid := a.item.SID()
	usedUp := c.count.certain == c.count.limit
	switch {
	case c.start == fromNow || c.memory.InGap:
		// Whatever is missing has its gap record already.
	case usedUp && c.overlapSeen && c.lessons.sidAfterRepeats == "":
		// Repeats filled the limit exactly. Either this frame is a live one, or
		// repeats do not count. A live frame would not come again on the next dial.
		c.lessons.sidAfterRepeats = sid
		c.askRedial(redialForRoom)
		return
	case usedUp && c.overlapSeen && c.lessons.sidAfterRepeats == sid:
		c.count.restartAtCursor()
	case usedUp:
		c.announce(schema.GapData{Reason: schema.GapReplayLimit, After: c.overlapSID, Before: sid})
	case c.start == fromPosition && !c.backlogEnded:
		c.memory.Unverified = &unverifiedReplay{
			After:  c.overlapSID,
			Dialed: c.opened.Add(c.signs.skew),
			Room:   c.count.limit - c.count.certain,
		}
		c.save() // this is in no record, so recovery could not rebuild it after a crash
	}
	c.advanced = true
	c.lessons.failedSearches = 0
	c.lessons.sidAfterRepeats = ""
	c.advance(a)
}

// advance takes an event or a rejection that follows the position.
func (c *connection) advance(a arrival) {
	event := &a.item.Event
	// Past the limit, a fresh event proves nothing: it may follow the jump to live.
	if a.item.Class == decode.Event && !c.count.reached() {
		c.signs.see(event.Time, a.received, c.silence+a.idle)
		if c.signs.keptPace {
			c.memory.SeekPending = false
		}
	}
	c.count.add(a.startsFrame)
	c.silence = 0

	readBeforeSeek := c.memory.SeekPending && c.memory.recent.has(a.key)
	if readBeforeSeek || c.memory.redundant(event) {
		c.actions.add(Action{Kind: Drop, Item: a.item})
	} else {
		event.Data.First = c.memory.isFirst(event)
		c.actions.add(Action{Kind: Store, Item: a.item})
	}
	c.memory.advance(a.key, event, a.received)
	c.announceUnverified()
	if c.advanced {
		c.updateState()
	}
}

func (c *connection) dropRepeat(a arrival) {
	c.count.add(a.startsFrame)
	if !c.advanced && a.item.SID() == c.dial.Cursor {
		c.count.markCursor()
	}
	c.silence = 0
	c.actions.add(Action{Kind: Drop, Item: a.item})
}

// noteSilence takes a pong or a control frame. A feed that is alive and has sent
// no event for long has nothing more to send.
func (c *connection) noteSilence(received time.Time, idle time.Duration) {
	c.silence += idle
	if c.state == Searching {
		c.waitInSearch(idle)
		return
	}
	if c.timerSet {
		return
	}
	if c.silence >= c.opts.Interval(LongPause) && !c.memory.Unusable {
		c.memory.readThrough(received)
	}
	if c.silence < LongPause {
		return
	}
	c.backlogEnded = true
	c.memory.caughtUp()
	if c.state == Unverified {
		c.updateState()
	}
}

// The end of a replay.

// updateState chooses among the states that store frames.
func (c *connection) updateState() {
	switch {
	case c.start == fromNow || c.signs.proven():
		c.state = Live
	case c.memory.Unverified != nil:
		c.state = Unverified
	default:
		c.state = Replaying
	}
}

// filled reports whether to dial again before reading another frame. A connection
// that has brought nothing new goes on, as the same dial would only bring the same
// frames. The exception is a dial from the previous frame that found the overlap:
// one from the position then leaves more room.
func (c *connection) filled() bool {
	if c.state == Live || !c.count.reached() {
		return false
	}
	return c.advanced || c.start == fromPrevious && c.overlapSeen
}

func (c *connection) redialIfFilled() {
	switch {
	case c.redial != noRedial || !c.filled():
	case c.advanced:
		c.askRedial(redialAtLimit)
	default:
		c.askRedial(redialForRoom)
	}
}

// announceUnverified announces a gap once an unverified replay has filled the limit.
func (c *connection) announceUnverified() {
	if u := c.memory.Unverified; u != nil && u.filled() {
		c.announce(schema.GapData{Reason: schema.GapReplayLimit, After: u.After, Before: u.Before})
	}
}

// The actions.

// announce asks for a gap record, unless the last one covers this gap too.
func (c *connection) announce(gap schema.GapData) {
	if !c.memory.InGap {
		c.actions.add(Action{Kind: Announce, Gap: &gap})
	}
	c.memory.noteGap(gap)
}

func (c *connection) askRedial(reason redialReason) {
	c.redial = reason
	c.actions.add(Action{Kind: Redial})
}

func (c *connection) abandon(problem error) { c.actions.add(Action{Kind: Abandon, Problem: problem}) }

func (c *connection) save() {
	c.actions.add(Action{Kind: Save, Checkpoint: new(c.memory.Checkpoint())})
}

func (c *connection) setTimer(wait time.Duration) {
	c.timerSet = true
	c.actions.add(Action{Kind: SetTimer, Wait: wait})
}
