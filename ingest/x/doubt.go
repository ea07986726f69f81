package x

import "time"

// A doubt follows a replay that could not begin with a frame already held, as
// after a Seek. If that replay proves full, the frames after it tell which end
// of the backlog it was: the oldest if the backlog goes on, and otherwise
// perhaps the newest, which is announced as a gap in hindsight.
type doubt struct {
	After  string `json:"after"`
	Before string `json:"before,omitzero"`
	// Dialed is the time of the dial, by the provider's clock.
	Dialed time.Time `json:"dialed"`
	// Seen counts the frames since, and Room is how many fill the replay.
	Seen int `json:"seen"`
	Room int `json:"room"`
	// Lost is true when the gap is due.
	Lost bool `json:"lost,omitzero"`
}

// dispelledBy takes the next frame, and reports whether nothing was lost.
func (d *doubt) dispelledBy(sid string, happened time.Time, limit int) bool {
	if d.Lost || happened.After(d.Dialed) {
		return d.dispelledByEnd()
	}
	if d.Seen++; d.Seen == 1 {
		d.Before = sid
	}
	if happened.IsZero() { // a few more may be live, but hardly as many again
		return d.Seen > 2*limit
	}
	return d.Seen > limit
}

// dispelledByEnd is told that the backlog is over, and reports whether nothing was lost.
func (d *doubt) dispelledByEnd() bool {
	d.Lost = d.Seen >= max(d.Room, 1)
	return !d.Lost
}
