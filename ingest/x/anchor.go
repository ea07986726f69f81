package x

import (
	"bytes"
	"slices"
	"time"

	"github.com/feedgate/feedgate/schema"
)

// At the start of a page, unknown frames wait this long, and up to this many,
// for the anchor. In a sound replay it comes first, and nothing waits.
const (
	holdTime      = 250 * time.Millisecond
	maxHeldFrames = 2000
	maxHeldBytes  = 2 << 20
)

type heldFrame struct {
	frame
	key      uint64
	sid      string
	happened time.Time
	unknown  bool // it has a sid, and would become a record
}

// receive takes the socket's next frame.
func (s *session) receive(f frame) {
	p := &s.page
	if f.pong {
		s.wait(f)
		return
	}
	r := s.normaliser.normalise(f)
	key := frameKey(r.event.ID, r.sid())
	switch placed := r.sid() != ""; {
	case p.joined:
		s.accept(f, r, key)
	case r.sid() == p.anchor && s.heldFollow(r.event.Time):
		s.giveUpAnchor()
		s.skip()
	case r.sid() == p.anchor:
		s.passOver(append(p.held, heldFrame{key: key, sid: p.anchor}))
	case p.held == nil && (!placed || s.behind(key)):
		s.accept(f, r, key)
	case p.held == nil && p.start == fromPrevious && s.state.stale(&r.event):
		s.skip() // it left no record, so a crash may have forgotten it
	default:
		unknown := placed && !s.state.recent.has(key) && !s.state.stale(&r.event)
		s.hold(heldFrame{f, key, r.sid(), r.event.Time, unknown})
	}
}

// heldFollow reports whether the held frames lie after the anchor in the log,
// though they came first: the provider may repeat the anchor at any time.
func (s *session) heldFollow(anchorTime time.Time) bool {
	held, previous := s.page.held, s.state.Previous.SID
	first := slices.IndexFunc(held, func(h heldFrame) bool { return h.unknown })
	if first < 0 {
		return false
	}
	// Frames from before the anchor reach it by way of the previous one.
	skipsPrevious := previous != "" && !slices.ContainsFunc(held, func(h heldFrame) bool { return h.sid == previous })
	return skipsPrevious || !anchorTime.IsZero() && held[first].happened.After(anchorTime)
}

func (s *session) hold(h heldFrame) {
	p := &s.page
	if p.held == nil {
		p.before, p.holdEnds = h.sid, time.After(holdTime)
	}
	p.heldBytes += len(h.data)
	room := len(p.held) < maxHeldFrames && p.heldBytes <= maxHeldBytes
	if room {
		h.data = bytes.Clone(h.data)
	}
	if p.held = append(p.held, h); !room {
		s.giveUpAnchor()
	}
}

// behind reports whether a frame is known to lie at or before the position.
func (s *session) behind(key uint64) bool { return !s.state.Sought && s.state.recent.has(key) }

// passOver drops the frames up to the anchor, except those that have no place in the log.
func (s *session) passOver(held []heldFrame) {
	p := &s.page
	p.loss = ""
	s.join()
	for _, h := range held {
		if h.sid == "" {
			s.receive(h.frame)
			continue
		}
		if !s.state.recent.has(h.key) && !s.state.Sought {
			s.state.recent.add(h.key)
		}
		s.skip()
	}
}

// skip counts a frame from before the position.
func (s *session) skip() {
	p := &s.page
	p.frames, p.spent, p.idle = p.frames+1, p.spent+1, 0
	s.monitor.Duplicates(1)
}

// giveUpAnchor takes the held frames as new.
func (s *session) giveUpAnchor() {
	held := s.page.held
	s.join()
	for _, h := range held {
		if !s.full() {
			s.receive(h.frame)
		}
	}
}

// join ends the wait for the anchor, and announces what is then known to be lost.
func (s *session) join() {
	p := &s.page
	p.joined, p.held, p.holdEnds = true, nil, nil
	if p.loss != "" {
		s.announce(schema.GapData{Reason: p.loss, After: p.anchor, Before: p.before})
	}
}
