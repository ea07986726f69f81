package resume

import (
	"maps"
	"testing"
	"time"
)

func TestRecentForgetsOnlyTheOldest(t *testing.T) {
	const frames, added = 20_000, 200_000
	r, parts := newRecentKeys(frames), map[int64][]byte{}
	for key := range uint64(added) {
		r.add(key + 1)
		if key%10_000 == 0 {
			r.add(0) // kept fresh
		}
		if key%7000 == 0 || key == added-1 {
			maps.Copy(parts, r.takeChanges())
		}
	}
	loaded := newRecentKeys(frames)
	if err := loaded.load(parts, r.newest); err != nil {
		t.Fatal(err)
	}
	for _, set := range []*recentKeys{r, loaded} {
		for key := uint64(added - keysPerFrame*frames + 5); key <= added; key++ {
			if !set.has(key) {
				t.Fatalf("key %d is forgotten", key)
			}
		}
		if !set.has(0) || set.has(1) || set.keys.Len() > 2*keysPerFrame*frames {
			t.Errorf("has(0) = %t and has(1) = %t, among %d keys", set.has(0), set.has(1), set.keys.Len())
		}
	}
}

// The keys are in users' checkpoints, so they may never change.
func TestKeysAreStable(t *testing.T) {
	if frame, subject := frameKey("ev42:create", "17-0"), subjectKey("ev42"); frame != 0xc1effcbb786cea2c || subject != 0xbaa81b101e28b7b {
		t.Errorf("the keys are %#x and %#x", frame, subject)
	}
}

func TestReplayThatKeepsPaceIsNotLive(t *testing.T) {
	dialed := time.Now()
	signs := liveSigns{dialed: dialed, pace: new(pace)}
	for elapsed := time.Duration(0); elapsed < 5*time.Minute; elapsed += 100 * time.Millisecond {
		signs.see(dialed.Add(elapsed-time.Hour), dialed.Add(elapsed), 0)
	}
	if signs.proven() {
		t.Error("events from before the dial were taken for live ones")
	}
}
