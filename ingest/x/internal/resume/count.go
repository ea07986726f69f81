package resume

// A replayCount bounds how much of the replay limit a connection has used. The
// provider may or may not count control frames, or each event of a batch.
type replayCount struct {
	limit int
	// usedAtMost counts every item, and usedAtLeast each frame that is no hello or heartbeat.
	usedAtMost, usedAtLeast int
	// usedThroughCursor is usedAtLeast after the cursor's own frame, if the provider repeated it.
	usedThroughCursor int
	// withoutSID counts the newest frames in a row that had no sid. Any of them may be a live one.
	withoutSID int
	// endedWithRoom is true if the backlog ended before the limit.
	endedWithRoom bool
}

// add counts an item that is in the provider's log.
func (c *replayCount) add(a arrival) {
	c.usedAtMost++
	if a.startsFrame {
		c.usedAtLeast++
		c.withoutSID++
	}
	if a.item.SID() != "" {
		c.withoutSID = 0
	}
}

// addControl counts a frame that may not be part of the provider's log.
func (c *replayCount) addControl() { c.usedAtMost++ }

// mayBeUsedUp reports whether the next frame could follow a jump to live.
func (c *replayCount) mayBeUsedUp() bool { return c.usedAtMost >= c.limit }

// mayBeCut reports whether the replay may have ended at the limit, in the frames so
// far, none of which moved the position. A repeat beyond the limit shows that it did
// not, but a frame with no sid shows nothing.
func (c *replayCount) mayBeCut() bool {
	return !c.endedWithRoom && c.usedAtLeast-c.withoutSID <= c.limit && c.limit <= c.usedAtLeast
}

func (c *replayCount) backlogEnded() { c.endedWithRoom = c.endedWithRoom || c.room() > 0 }

// room is the most frames that the replay can still have.
func (c *replayCount) room() int { return c.limit - c.usedAtLeast }

func (c *replayCount) markCursor() { c.usedThroughCursor = c.usedAtLeast }

// discountRepeats is called at the overlap frame. If more than the limit came up
// to it, the provider evidently does not count what precedes the cursor.
func (c *replayCount) discountRepeats() {
	if c.usedAtLeast > c.limit {
		c.restartAtCursor()
	}
}

func (c *replayCount) restartAtCursor() {
	c.usedAtMost -= c.usedThroughCursor
	c.usedAtLeast -= c.usedThroughCursor
	c.usedThroughCursor = 0
}

// A repeatTrial judges a new frame that follows repeats which filled the limit.
// Either the provider has jumped to live, or it does not count repeats.
// A second dial tells which, since a live frame would not come in that place again.
type repeatTrial struct {
	begun bool
	// firstSID is the frame that followed the repeats on the first dial.
	firstSID string
}

type repeatVerdict int

const (
	needsSecondDial repeatVerdict = iota
	repeatsAreFree
	// jumpedToLive means that the repeats leave no room for the backlog, which is lost.
	jumpedToLive
)

// judge takes the sid of the frame after the repeats.
func (t *repeatTrial) judge(sid string) repeatVerdict {
	switch {
	case !t.begun:
		*t = repeatTrial{begun: true, firstSID: sid}
		return needsSecondDial
	case sid == t.firstSID:
		return repeatsAreFree
	}
	return jumpedToLive
}
