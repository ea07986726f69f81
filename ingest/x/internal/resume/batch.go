package resume

import "github.com/feedgate/feedgate/ingest/x/internal/decode"

// A jq program can make a batch: several items with the one sid of their frame. A dial
// from that sid skips the whole frame, so only the batch's last item moves the position.
// After a crash within a batch, the frame is then still ahead, like any unread one.

// sharesSIDWithNext reports whether the first item has a sid, and the next item with a sid has the same.
func sharesSIDWithNext(items []decode.Item) bool {
	sid := items[0].SID()
	if sid == "" {
		return false
	}
	for i := 1; i < len(items); i++ {
		if next := items[i].SID(); next != "" {
			return next == sid
		}
	}
	return false
}

// withholdPosition takes the sid from an item that does not end its batch, so that
// its record cannot move the position, now or in a recovery.
func (c *connection) withholdPosition(item *decode.Item) {
	item.Event.Data.Position = ""
	item.Rejection.Position = ""
	if c.memory.InGap && !c.memory.BatchAfterGap {
		c.memory.BatchAfterGap = true
		c.save() // recovery could not tell these records from events that never had a sid
	}
}
