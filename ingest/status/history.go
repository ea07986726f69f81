package status

import "time"

// A [History] covers ten minutes.
const (
	HistorySlots = 40
	SlotLength   = 15 * time.Second
)

// A History counts a source's records in the last few minutes. It travels in the
// source's lease, so any replica can plot it without having watched.
type History struct {
	// Newest is when the last slot of Counts began.
	Newest time.Time `json:"newest"`
	// Counts has one number for each [SlotLength], oldest first.
	Counts [HistorySlots]int32 `json:"counts"`
}

// At returns the history with the slot that holds now as its last. One with no
// record left is the zero History. A time before Newest changes nothing, as the
// clocks of two replicas differ.
func (h History) At(now time.Time) History {
	elapsed := int(min(now.Sub(h.Newest)/SlotLength, HistorySlots))
	if elapsed <= 0 {
		return h
	}
	var moved History
	copy(moved.Counts[:], h.Counts[elapsed:])
	if moved != (History{}) {
		moved.Newest = now.Truncate(SlotLength)
	}
	return moved
}

// Add returns the history with n more records, stored now.
func (h History) Add(now time.Time, n int) History {
	h = h.At(now)
	if h.Newest.IsZero() {
		h.Newest = now.Truncate(SlotLength)
	}
	h.Counts[HistorySlots-1] += int32(n)
	return h
}

// Sum is the number of records in the history.
func (h History) Sum() int64 {
	var sum int64
	for _, count := range h.Counts {
		sum += int64(count)
	}
	return sum
}
