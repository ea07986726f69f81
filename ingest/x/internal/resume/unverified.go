package resume

import "time"

// An unverifiedReplay is a replay that began with no overlap frame, as after
// `feedgate cursor set`. If it ends under the limit, it was whole. If it fills
// the limit, the provider may have sent only the newest frames, and a gap is due.
// It is part of the checkpoint, so that the count survives a crash.
type unverifiedReplay struct {
	// After is the cursor of the dial, and Before the first sid of the replay.
	After  string `json:"after"`
	Before string `json:"before,omitzero"`
	// Dialed is the time of the dial, by the provider's clock.
	Dialed time.Time `json:"dialed"`
	// Seen counts the replay's new frames, and Room is how many fill it.
	Seen int `json:"seen"`
	Room int `json:"room"`
}

func (u *unverifiedReplay) full() bool { return u.Seen >= max(u.Room, 1) }

// count takes the next frame, and reports whether it shows that the replay was
// whole: an event that happened after the dial is a live one.
func (u *unverifiedReplay) count(sid string, happened time.Time) (whole bool) {
	if happened.After(u.Dialed) {
		return !u.full()
	}
	if u.Seen == 0 {
		u.Before = sid
	}
	u.Seen++
	return false
}
