package resume

import (
	"time"

	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/schema"
)

// This file checks the start of a replay, in the states AwaitingOverlap and Searching.

// A searchHistory has the searches that found no overlap frame.
type searchHistory struct {
	// cutShort counts those whose connection ended first.
	cutShort int
	// reachedLive is true after one that showed that the overlap frame will not come.
	reachedLive bool
}

func (h searchHistory) worthAnother() bool {
	const maxCutShort = 3
	return !h.reachedLive && h.cutShort < maxCutShort
}

// awaitOverlap sorts an item that arrives before the overlap frame.
func (c *connection) awaitOverlap(a arrival) {
	sid := a.item.SID()
	nothingHeld := c.held.empty()
	switch {
	case sid == c.overlapSID && c.held.lieAfterOverlap(a.item.Event.Time, c.memory):
		// This is a late repeat of the overlap frame, so it does not verify the replay's start.
		c.giveUpOverlap()
		c.dropRepeat(a)
	case sid == c.overlapSID:
		c.dropHeld()
		c.overlapFound(a)
	case nothingHeld && a.item.ErrorReport != nil && c.greeting.refused():
		// The feed may have turned the cursor down, and now send live frames or nothing.
		c.gapWithoutOverlap = schema.GapCursorRefused
		c.setTimer(replyTime)
		c.handleItem(a)
	case nothingHeld && (sid == "" || c.memory.beforePosition(a.key)):
		c.handleItem(a)
	case nothingHeld && c.start == fromPrevious && c.leavesNoRecord(a.item):
		c.dropRepeat(a) // recovery cannot know of such a frame, so it may lie between the cursor and the position
		c.filteredBeforeOverlap = c.filteredBeforeOverlap || a.item.Filtered
	default:
		if nothingHeld {
			c.setTimer(holdTime)
		}
		c.held.add(a, sid != "" && !c.memory.recent.has(a.key) && !c.leavesNoRecord(a.item))
		if c.held.overflows() {
			c.stopHolding()
		}
	}
}

func (c *connection) leavesNoRecord(item *decode.Item) bool {
	return item.Filtered || c.memory.redundant(&item.Event) || c.opts.Erased != nil && c.opts.Erased(item)
}

// endHold is called when the overlap frame has not come in time.
func (c *connection) endHold() {
	c.stopHolding()
	c.redialIfAtLimit()
}

func (c *connection) stopHolding() {
	if !c.carryOver.searches.worthAnother() || !c.held.mayPrecede(c.memory.NewestEvent) {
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
		c.handleItem(a)
	case a.midBatch && c.memory.beforePosition(a.key): // its key does not say at which position it was read
		c.dropRepeat(a)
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
	c.carryOver.searches.reachedLive = true
	c.askRedial(redialAfterSearch)
}

// dropHeld drops the held items as repeats. One with no sid has no known place
// in the log, so it is kept.
func (c *connection) dropHeld() {
	for _, a := range c.held.take() {
		if a.item.SID() == "" {
			c.handleItem(a)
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
	if c.overlapCrowdedOut() {
		c.carryOver.previousTooFar = true
		c.askRedial(redialAfterSearch)
		return
	}
	if c.gapWithoutOverlap != "" {
		gap := schema.GapData{Reason: c.gapWithoutOverlap, After: c.overlapSID}
		if len(held) > 0 {
			gap.Before = held[0].item.SID()
		}
		c.announce(gap)
	}
	c.updateState()
	for _, a := range held {
		if c.redial != noRedial || a.startsFrame && c.shouldRedialAtLimit() {
			break
		}
		c.handleItem(a)
	}
}

// overlapCrowdedOut reports whether filtered frames may have left the replay no room
// for the overlap frame. That happens when the checkpoint is lost: the previous frame
// is then the last record but one, however many were filtered after it.
func (c *connection) overlapCrowdedOut() bool {
	return c.gapWithoutOverlap == schema.GapReplayLimit && c.filteredBeforeOverlap && c.count.mayBeUsedUp()
}
