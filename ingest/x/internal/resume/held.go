package resume

import (
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest/x/internal/decode"
)

// Unknown frames wait this long, and up to this many, for the overlap frame. In
// a sound replay it comes first, and nothing waits.
const (
	holdTime     = 250 * time.Millisecond
	maxHeldItems = 2000
	maxHeldBytes = 2 << 20
)

// heldItems are the items that arrived ahead of the overlap frame.
type heldItems struct {
	arrivals []arrival
	bytes    int
	// firstNew is the first item that would move the position and become a record.
	firstNew *arrival
}

func (h *heldItems) empty() bool { return len(h.arrivals) == 0 }

func (h *heldItems) overflows() bool { return len(h.arrivals) > maxHeldItems || h.bytes > maxHeldBytes }

func (h *heldItems) add(a arrival, isNew bool) {
	a.item = a.item.Clone()
	h.arrivals = append(h.arrivals, a)
	h.bytes += a.item.Size()
	if isNew && h.firstNew == nil {
		h.firstNew = &a
	}
}

// take empties h.
func (h *heldItems) take() []arrival {
	arrivals := h.arrivals
	*h = heldItems{}
	return arrivals
}

// lieAfterOverlap reports whether the held items lie after the overlap frame in the
// log, although they arrived first. A provider may repeat a frame at any time.
func (h *heldItems) lieAfterOverlap(overlapTime time.Time, memory *Memory) bool {
	if h.firstNew == nil {
		return false
	}
	// A run of frames from before the overlap frame must include the one just before it.
	previousSID := memory.Previous.SID
	isPrevious := func(a arrival) bool { return a.item.SID() == previousSID }
	if previousSID != "" && !slices.ContainsFunc(h.arrivals, isPrevious) {
		return true
	}
	// The overlap frame may be about an old post, so its own time is not enough.
	happened := h.firstNew.item.Event.Time
	return !overlapTime.IsZero() && happened.After(overlapTime) && happened.After(memory.NewestEvent)
}

// mayPrecede reports whether the held items could be the start of a long run of
// repeats from before the position. newestEvent is the latest event time read so
// far. A long run is repeats unless its times say otherwise; a short one only if
// they say so.
func (h *heldItems) mayPrecede(newestEvent time.Time) bool {
	for _, a := range slices.Backward(h.arrivals) {
		if happened := a.item.Event.Time; !happened.IsZero() {
			return happened.Before(newestEvent) || h.overflows() && happened.Equal(newestEvent)
		}
	}
	return h.overflows()
}

// An arrival is one item of a frame.
type arrival struct {
	item *decode.Item
	// key is the item's frameKey, or its recordKey in the middle of a batch.
	key uint64
	// midBatch is true if a later item of the frame has the same sid.
	midBatch    bool
	startsFrame bool
	received    time.Time
	idle        time.Duration
}
