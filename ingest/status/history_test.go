package status

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestHistoryPutsEachRecordInItsSlot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now := time.Unix(1_800_000_000, 0)
		pause := rapid.Int64Range(0, int64(15*time.Minute))
		var history History
		bySlot := map[time.Time]int32{}
		for _, n := range rapid.SliceOf(rapid.IntRange(1, 1000)).Draw(t, "batches") {
			now = now.Add(time.Duration(pause.Draw(t, "pause")))
			history = history.Add(now, n)
			bySlot[now.Truncate(SlotLength)] += int32(n)
		}
		now = now.Add(time.Duration(pause.Draw(t, "last pause")))
		got := history.At(now)
		for i, count := range got.Counts {
			slot := now.Truncate(SlotLength).Add(time.Duration(i+1-HistorySlots) * SlotLength)
			if count != bySlot[slot] {
				t.Fatalf("slot %d has %d, want %d", i, count, bySlot[slot])
			}
		}
		if got.Sum() == 0 && got != (History{}) {
			t.Fatalf("an empty history is %+v", got)
		}
		if history.Sum() > 0 && history.At(history.Newest.Add(-time.Hour)) != history {
			t.Fatal("a slow clock changed the history")
		}
	})
}
