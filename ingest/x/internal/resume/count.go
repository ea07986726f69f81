package resume

// A replayCount bounds how much of the replay limit a connection has used. The
// provider may or may not count control frames, or each event of a batch.
type replayCount struct {
	limit             int
	possible, certain int
	// throughCursor is what certain was after the cursor's own frame, if the provider repeated it.
	throughCursor int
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

func (c *replayCount) markCursor() { c.throughCursor = c.certain }

// discountRepeats is called at the overlap frame. If more than the limit came up
// to it, the provider evidently does not count what precedes the cursor.
func (c *replayCount) discountRepeats() {
	if c.certain > c.limit {
		c.restartAtCursor()
	}
}

func (c *replayCount) restartAtCursor() {
	c.possible -= c.throughCursor
	c.certain -= c.throughCursor
	c.throughCursor = 0
}
