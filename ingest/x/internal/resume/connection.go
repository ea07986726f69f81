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

// carryOver is what one connection leaves to the next.
type carryOver struct {
	// pace outlives a redial, as a busy feed reaches the limit before it has proved its pace.
	pace pace
	// The rest start afresh whenever the position moves.
	searches searchHistory
	repeats  repeatTrial
	// previousTooFar is true if no replay from the previous frame can reach the position.
	previousTooFar bool
}

// A connection sorts the frames of one dial into repeats and new ones.
type connection struct {
	opts      Options
	memory    *Memory
	carryOver *carryOver
	actions   *actionList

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
	// filteredBeforeOverlap is true if a filtered frame came while the overlap frame was awaited.
	filteredBeforeOverlap bool
	held                  heldItems
	timerSet              bool

	greeting greeting
	count    replayCount
	signs    liveSigns
	// silence is how long the connection has been idle since the last event.
	silence time.Duration
	// searchIdle is how long a search has waited since the last frame that was surely old.
	searchIdle time.Duration
	// backlogEnded is true once the silence has lasted for LongPause.
	backlogEnded bool
	// movedPosition is true once a frame has moved the position.
	movedPosition bool
	redial        redialReason
}

func newConnection(opts Options, from start, memory *Memory, carried *carryOver, actions *actionList) *connection {
	return &connection{
		opts: opts, memory: memory, carryOver: carried, actions: actions,
		state: Disconnected, start: from, overlapSID: memory.Last.SID, readThroughBefore: memory.ReadThrough,
		count: replayCount{limit: opts.ReplayLimit},
	}
}

func (c *connection) open(now time.Time, skew time.Duration) {
	c.opened = now
	c.signs = liveSigns{dialed: now, skew: skew, pace: &c.carryOver.pace}
}

// goLive starts a connection that has no cursor, after a gap for this reason, if any.
func (c *connection) goLive(gap schema.GapReason) {
	c.state = Live
	c.timerSet = false
	if gap != "" {
		c.announce(schema.GapData{Reason: gap, After: c.overlapSID})
	}
	c.memory.extendReadThrough(c.opened.Add(-c.dial.Backfill))
	c.memory.SeekPending = false
}

// probe starts a connection that tries whether the feed takes a dial without the cursor.
func (c *connection) probe(wait time.Duration) {
	c.state = Probing
	c.setTimer(wait)
}

func (c *connection) close() { c.state = Disconnected }

// awaitReplay starts a connection that has a cursor.
func (c *connection) awaitReplay() {
	c.state = AwaitingOverlap
	if c.memory.BatchAfterGap { // the position lies before that gap, so it may not lead to the rest of the batch
		c.announce(schema.GapData{Reason: schema.GapNoPosition, After: c.overlapSID})
	}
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
		if !c.opts.NoCursor && sharesSIDWithNext(f.Items[i:]) {
			a.midBatch = true
			a.key = recordKey(item.Event.ID) // as recovery will find it, in a record with no position
		}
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
			c.handleItem(a)
		}
	}
	c.redialIfAtLimit()
}

// The frames that follow the overlap check, which is in overlap.go.

// handleItem counts an item against the replay limit. It ignores a control frame,
// drops a repeat, and takes anything else as new.
func (c *connection) handleItem(a arrival) {
	switch {
	case a.item.Class == decode.Control && (a.item.SID() == "" || c.opts.NoCursor):
		c.ignore(a)
	case c.memory.beforePosition(a.key):
		c.dropRepeat(a)
	case !c.movedPosition && a.item.SID() != "":
		c.takeFirstNew(a)
	default:
		c.takeNew(a)
	}
}

// ignore takes a control frame, or a filtered one that has no position to move to.
func (c *connection) ignore(a arrival) {
	if a.item.Filtered {
		c.count.add(a)
	} else {
		c.count.addControl()
	}
	c.actions.add(Action{Kind: Ignore, Item: a.item})
	c.noteSilence(a.received, a.idle)
}

// takeFirstNew covers the cases in which the connection's first new frame may
// not follow the position, and no overlap frame can tell.
func (c *connection) takeFirstNew(a arrival) {
	sid := a.item.SID()
	switch {
	case c.start == fromNow || c.memory.InGap:
		// Whatever is missing has its gap record already.
	case c.count.mayBeCut():
		verdict := jumpedToLive
		if c.overlapSeen {
			verdict = c.carryOver.repeats.judge(sid)
		}
		switch verdict {
		case needsSecondDial:
			c.askRedial(redialForRoom)
			return
		case repeatsAreFree:
			c.count.restartAtCursor()
		case jumpedToLive:
			c.announce(schema.GapData{Reason: schema.GapReplayLimit, After: c.overlapSID, Before: sid})
		}
	case c.start == fromPosition && !c.backlogEnded:
		c.memory.Unverified = &unverifiedReplay{
			After:  c.overlapSID,
			Dialed: c.opened.Add(c.signs.skew),
			Room:   c.count.room(),
		}
		c.save() // this is in no record, so recovery could not rebuild it after a crash
	}
	c.movedPosition = true
	c.carryOver.searches = searchHistory{}
	c.carryOver.repeats = repeatTrial{}
	c.carryOver.previousTooFar = false
	c.takeNew(a)
}

// takeNew takes an event, a rejection or a filtered frame that follows the position.
func (c *connection) takeNew(a arrival) {
	event := &a.item.Event
	// Past the limit, a fresh event proves nothing: it may follow the jump to live.
	showsPace := a.item.Class == decode.Event || !event.Time.IsZero()
	if showsPace && !c.count.mayBeUsedUp() {
		c.signs.see(event.Time, a.received, c.silence+a.idle)
		if c.signs.keptPace {
			c.memory.SeekPending = false
		}
	}
	c.count.add(a)
	c.silence = 0

	if a.midBatch {
		c.withholdPosition(a.item)
	}
	readBeforeSeek := c.memory.SeekPending && c.memory.recent.has(a.key)
	switch {
	case a.item.Filtered:
		c.actions.add(Action{Kind: Ignore, Item: a.item})
		c.memory.unsavedFiltered++
	case readBeforeSeek || c.memory.redundant(event):
		c.actions.add(Action{Kind: Drop, Item: a.item})
	default:
		event.Data.First = c.memory.isFirst(event)
		c.actions.add(Action{Kind: Store, Item: a.item})
	}
	c.memory.advance(a.key, event, a.received)
	// Filtered frames are in no record, so a crash makes the next replay bring them
	// again. They must leave it room for the overlap frame.
	if c.memory.unsavedFiltered > c.opts.ReplayLimit/2 {
		c.save()
	}
	c.announceUnverified()
	if c.movedPosition {
		c.updateState()
	}
}

func (c *connection) dropRepeat(a arrival) {
	c.count.add(a)
	if !c.movedPosition && a.item.SID() == c.dial.Cursor {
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
	if c.silence >= c.opts.Interval(LongPause) && !c.memory.RejectedWithoutSID {
		c.memory.extendReadThrough(received)
	}
	if c.silence < LongPause {
		return
	}
	c.backlogEnded = true
	c.count.backlogEnded()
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

// shouldRedialAtLimit reports whether to dial again before reading another frame. A connection
// that has brought nothing new goes on, as the same dial would only bring the same
// frames. The exception is a dial from the previous frame that found the overlap:
// one from the position then leaves more room.
func (c *connection) shouldRedialAtLimit() bool {
	if c.state == Live || !c.count.mayBeUsedUp() {
		return false
	}
	return c.movedPosition || c.start == fromPrevious && c.overlapSeen
}

func (c *connection) redialIfAtLimit() {
	switch {
	case c.redial != noRedial || !c.shouldRedialAtLimit():
	case c.movedPosition:
		c.askRedial(redialAtLimit)
	default:
		c.askRedial(redialForRoom)
	}
}

// announceUnverified announces a gap once an unverified replay has filled the limit.
func (c *connection) announceUnverified() {
	if u := c.memory.Unverified; u != nil && u.full() {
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
