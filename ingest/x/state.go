package x

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

const stateVersion = 1

// state is a source's memory. A record changes it in the same way when it is
// made and when it is applied after a crash: through pass or passGap.
type state struct {
	saved
	recent    *recent
	limit     int
	retention time.Duration
	// grace is the time to dial for the next page of a backlog that is expiring.
	grace time.Duration
	// dirty is set by a change that should be saved soon.
	dirty       bool
	savedSynced time.Time
	picker      *picker
}

// saved is the checkpoint's JSON.
type saved struct {
	Version int `json:"version"`
	// Last is the position, and Previous the frame just before it, if known.
	Last     place `json:"last,omitzero"`
	Previous place `json:"previous,omitzero"`
	// Synced is the time up to which the feed has been read. It is zero until
	// the first handshake, and it moves on while a connected feed is quiet.
	Synced time.Time `json:"synced,omitzero"`
	// InGap is true from a gap record to the next event: one record covers it all.
	InGap bool `json:"in_gap,omitzero"`
	// Sought is true from a Seek until the source has caught up. Frames that it
	// remembers may then lie ahead of the position.
	Sought bool   `json:"sought,omitzero"`
	Doubt  *doubt `json:"doubt,omitzero"`
	Head   uint8  `json:"head"`
}

// A place is a frame in the provider's log.
type place struct {
	SID string `json:"sid"`
	// Logged is about when it entered the log, which tells when it expires.
	Logged time.Time `json:"logged"`
}

func newState(c Config) *state {
	limit := min(c.ReplayLimit, 1<<30) // so that it can be doubled
	return &state{
		saved: saved{Version: stateVersion}, recent: newRecent(2 * limit),
		limit: limit, retention: c.Retention, grace: c.beat(time.Minute),
	}
}

// pass remembers a frame and moves the position to it. A rejection has no
// subject, and happened may be zero.
func (s *state) pass(key uint64, subject, sid string, happened, received time.Time) {
	s.dirty = true
	s.recent.add(key)
	if subject != "" {
		s.recent.add(subjectKey(subject))
	}
	if sid == "" {
		s.InGap = s.InGap && (s.Last.SID != "" || subject == "")
		return
	}
	if sid == s.Last.SID {
		return
	}
	// The log cannot hold what is far older than its retention: such a time means something else.
	logged := received
	if age := received.Sub(happened); age > 0 && age/2 < s.retention {
		logged = happened
	}
	s.Previous, s.Last = s.Last, place{sid, logged}
	if s.sync(logged); s.InGap {
		s.InGap, s.Previous = false, place{}
		// The gap covers what has expired so far. The rest of the backlog may yet follow it.
		s.sync(received.Add(s.grace - s.retention))
	}
	if s.Doubt != nil && s.Doubt.dispelledBy(sid, happened, s.limit) {
		s.Doubt = nil
	}
}

// stale reports whether e is a create that follows a record of the same event.
func (s *state) stale(e *schema.XEvent) bool {
	return e.Data.Op == schema.OpCreate && s.recent.has(subjectKey(e.Subject))
}

// passGap notes that a gap was announced.
func (s *state) passGap(gap schema.GapData) {
	if gap.Reason == schema.GapStreamLost { // about the stream, not the feed
		return
	}
	s.dirty, s.Doubt = true, nil
	if gap.After != s.Last.SID { // announced in hindsight, and long since closed
		return
	}
	s.InGap, s.Previous = true, place{}
	if gap.Reason == schema.GapCursorRefused {
		s.Last = place{}
	}
}

func (s *state) sync(t time.Time) {
	if t.After(s.Synced) {
		s.Synced = t
	}
}

func (s *state) seek(sid string, now time.Time) {
	s.saved = saved{Version: stateVersion, Last: place{sid, now}, Synced: now, Sought: true}
}

func (s *state) save(log ingest.Log) error {
	s.Head = s.recent.head
	doc, err := json.Marshal(s.saved)
	if err != nil {
		return fmt.Errorf("encode the checkpoint: %w", err)
	}
	s.dirty, s.savedSynced = false, s.Synced
	return log.Save(ingest.Checkpoint{Position: s.Last.SID, State: doc, Parts: s.recent.takeChanges()})
}

// Load implements [ingest.State].
func (s *state) Load(c ingest.Checkpoint) error {
	if c.State == nil {
		return nil
	}
	s.Version = 0
	err := json.Unmarshal(c.State, &s.saved)
	switch {
	case s.Version > stateVersion:
		return fmt.Errorf("its state has format %d, from a newer feedgate, and this one reads %d", s.Version, stateVersion)
	case err == nil && s.Version != stateVersion:
		err = fmt.Errorf("it has format %d", s.Version)
	case err == nil:
		err = s.recent.load(c.Parts, s.Head)
	}
	if err != nil {
		return fmt.Errorf("its state is corrupt: %w", err)
	}
	s.savedSynced = s.Synced
	return nil
}

// Apply implements [ingest.State].
func (s *state) Apply(body []byte) error {
	const id, typ, subject, at, position, received, reason, after = 0, 1, 2, 3, 4, 5, 6, 7
	if s.picker == nil {
		s.picker = newPicker([]string{"id", "type", "subject", "time", "data.position", "data.received_at", "data.reason", "data.after"})
	}
	if err := s.picker.pick(body); err != nil {
		return err
	}
	get := func(i int) string { return text(s.picker.values[i]) }
	key, stamp := frameKey(get(id), get(position)), parseTime(get(at))
	switch get(typ) {
	case schema.KindX.GapType():
		s.passGap(schema.GapData{Reason: schema.GapReason(get(reason)), After: get(after)})
	case schema.KindX.RejectedType():
		s.pass(key, "", get(position), time.Time{}, stamp)
	default:
		s.pass(key, get(subject), get(position), stamp, parseTime(get(received)))
	}
	if s.Synced.IsZero() { // the checkpoint was lost, but the source had started
		s.Synced = time.Now()
	}
	return nil
}
