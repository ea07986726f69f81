package x

import (
	"time"

	"github.com/feedgate/feedgate/schema"
)

// maxRefusals is how often the position is refused before it is given up.
const maxRefusals = 3

// start is where a dial asks the feed to start.
type start int

const (
	// fromNow has no cursor, and so no replay.
	fromNow start = iota
	// fromPrevious asks for the last frame again. If that anchor comes first,
	// nothing is missing; a new frame ahead of it means a gap.
	fromPrevious
	// fromLast is for want of a previous frame. See [doubt].
	fromLast
	// fromAnchor is fromLast, just after a socket that brought the anchor but
	// had no room left for anything new.
	fromAnchor
)

// A page is what one socket delivers: a replay of up to the limit, and live
// events after it. The provider may jump from one to the other in silence, so a
// page ends at the limit unless the replay is known to be over.
type page struct {
	start start
	// anchor is the position at the dial.
	anchor string
	// loss is the gap to announce unless the anchor comes.
	loss schema.GapReason
	// joined is true once the page's frames are known to follow the position.
	joined bool
	// held are the frames that came before that. If the anchor follows them, the
	// provider resent them from before the cursor; otherwise they are new.
	held      []heldFrame
	before    string // the first one's sid
	heldBytes int
	holdEnds  <-chan time.Time

	// frames counts all that might use up the limit, and spent those that surely did.
	frames, spent int
	// freeRepeats is true if repeats were seen not to use it up.
	freeRepeats bool
	// moved is true once the page has moved the position.
	moved bool
	// idle is how long the socket has been awaited since the last event, and
	// lull is true if that was ever long enough to end the backlog.
	idle  time.Duration
	lull  bool
	signs liveSigns
}

// plan chooses the next dial, after a page that was full or a number of refusals.
func (s *session) plan(full bool, refusals int) (cursor string) {
	before, st := s.page, s.state
	s.page = page{anchor: st.Last.SID}
	if !full {
		s.pace = pace{}
	}
	switch p := &s.page; {
	case st.Last.SID == "" || refusals >= maxRefusals:
		return ""
	case full && !before.moved:
		p.start, p.freeRepeats = fromAnchor, before.spent > st.limit
	// The margin is for clocks that differ: an expired anchor would look like a gap.
	case refusals == 0 && st.Previous.SID != "" && time.Since(st.Previous.Logged) < st.retention-st.retention/20:
		p.start, p.loss = fromPrevious, schema.GapReplayLimit
		return st.Previous.SID
	default:
		p.start = fromLast
	}
	return st.Last.SID
}

// begin starts the planned page on its socket, which resumed an earlier one or is the first ever.
func (s *session) begin(sock *socket, resumed bool) {
	p, st := &s.page, s.state
	p.signs = liveSigns{dialed: sock.opened, skew: sock.skew, pace: &s.pace}
	switch {
	case p.start == fromNow:
		if p.anchor != "" {
			p.loss = schema.GapCursorRefused
		} else if resumed {
			p.loss = schema.GapNoPosition
		}
		s.join()
		st.sync(sock.opened)
		st.Sought = false
	case p.start == fromAnchor:
		p.joined = !st.Sought
	case sock.opened.Sub(st.Synced) > st.retention:
		p.loss, p.holdEnds = schema.GapExpired, time.After(holdTime) // it is due even if nothing comes
	}
}

// full reports whether to dial again before reading further. A page that has
// nothing new goes on, unless a dial from the anchor would leave more room.
func (s *session) full() bool {
	p := &s.page
	return p.frames >= s.state.limit && p.start != fromNow && !p.signs.live() &&
		(p.moved || p.start == fromPrevious && p.loss == "")
}

// accept counts a frame of the page, and stores it if it is new.
func (s *session) accept(f frame, r *result, key uint64) {
	p, st := &s.page, s.state
	switch {
	case r.class == classControl:
		p.frames++
		s.health.see(r)
		s.wait(f)
	case r.class == classUnknown:
		p.frames, p.idle = p.frames+1, 0
		s.health.see(r)
	case s.behind(key):
		s.skip()
	default:
		if !p.moved && r.sid() != "" {
			s.firstMove(r.sid())
		}
		// Past the limit, an event after a pause may be the very jump to live.
		if r.class == classEvent && p.frames < st.limit {
			p.signs.see(r.event.Time, f.received, p.idle+f.idle)
			st.Sought = st.Sought && !p.signs.paced
		}
		p.frames, p.spent, p.idle = p.frames+1, p.spent+1, 0
		s.store(f, r, key)
		s.announceDoubt()
	}
}

// firstMove checks what no anchor can: that the page's first new frame follows the position.
func (s *session) firstMove(sid string) {
	p, st := &s.page, s.state
	p.moved = true
	switch {
	case p.start == fromNow || st.InGap:
	case p.spent == st.limit && !p.freeRepeats:
		// Frames that no cursor can pass took the whole replay.
		s.announce(schema.GapData{Reason: schema.GapReplayLimit, After: p.anchor, Before: sid})
	case p.start == fromLast && !p.lull:
		st.Doubt = &doubt{After: p.anchor, Dialed: p.signs.dialed.Add(p.signs.skew), Room: st.limit - p.spent}
		s.save() // no record could bring it back
	}
}

// wait takes a sign of life that is no event. After a long silence, it shows
// that the source has all that the feed has.
func (s *session) wait(f frame) {
	p, st := &s.page, s.state
	if p.idle += f.idle; p.holdEnds != nil {
		return
	}
	if p.idle >= s.config.beat(longPause) {
		st.sync(f.received)
	}
	if p.idle >= longPause {
		p.lull, st.Sought = true, false
		if st.Doubt != nil && st.Doubt.dispelledByEnd() {
			st.Doubt, st.dirty = nil, true
		}
		s.announceDoubt()
	}
}

func (s *session) announceDoubt() {
	if d := s.state.Doubt; d != nil && d.Lost {
		s.announce(schema.GapData{Reason: schema.GapReplayLimit, After: d.After, Before: d.Before})
	}
}
