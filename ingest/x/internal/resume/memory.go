package resume

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/schema"
)

const formatVersion = 1

// Memory is what a source keeps across crashes. It is an [ingest.State]. A record
// changes it in the same way when it is made and when recovery applies it.
type Memory struct {
	progress
	opts   Options
	recent *recentKeys

	changed bool
	// savedReadThrough is ReadThrough as of the last checkpoint.
	savedReadThrough time.Time
	reader           *decode.StoredReader
}

// progress is the checkpoint's JSON. Its keys are in users' checkpoints.
type progress struct {
	Version int `json:"version"`
	// Last is the position, and Previous the frame just before it, if known.
	Last     place `json:"last,omitzero"`
	Previous place `json:"previous,omitzero"`
	// ReadThrough is the time up to which the feed has been read. It is zero
	// until the first handshake, and it moves on while a connected feed is quiet.
	ReadThrough time.Time `json:"synced,omitzero"`
	// InGap is true from a gap record to the next event, as one record covers all of that time.
	InGap bool `json:"in_gap,omitzero"`
	// SeekPending is true from a seek until the source has caught up. Until then,
	// frames that it remembers may lie ahead of the position.
	SeekPending bool              `json:"sought,omitzero"`
	Unverified  *unverifiedReplay `json:"doubt,omitzero"`
	// NewestChunk is the part of the checkpoint that has the newest recent keys.
	NewestChunk uint8 `json:"head"`
}

// A place is a frame in the provider's log.
type place struct {
	SID string `json:"sid"`
	// Logged is about when the frame entered the log, which tells when it expires.
	Logged time.Time `json:"logged"`
}

// NewMemory returns the memory of a source that has never run.
func NewMemory(opts Options) *Memory {
	// Repeats come from within one replay's reach, so two replays' worth is enough.
	frames := 2 * min(opts.ReplayLimit, 1<<29)
	return &Memory{
		progress: progress{Version: formatVersion},
		opts:     opts, recent: newRecentKeys(frames), reader: decode.NewStoredReader(),
	}
}

// Load implements [ingest.State].
func (m *Memory) Load(c ingest.Checkpoint) error {
	if c.State == nil {
		return nil
	}
	m.Version = 0
	err := json.Unmarshal(c.State, &m.progress)
	switch {
	case m.Version > formatVersion:
		return fmt.Errorf("its state has format %d, from a newer feedgate, and this one reads %d", m.Version, formatVersion)
	case err == nil && m.Version != formatVersion:
		err = fmt.Errorf("it has format %d", m.Version)
	case err == nil:
		err = m.recent.load(c.Parts, m.NewestChunk)
	}
	if err != nil {
		return fmt.Errorf("its state is corrupt: %w", err)
	}
	m.savedReadThrough = m.ReadThrough
	return nil
}

// Apply implements [ingest.State].
func (m *Memory) Apply(body []byte) error {
	r, err := m.reader.Read(body)
	if err != nil {
		return err
	}
	key := frameKey(r.ID, r.Position)
	switch r.Type {
	case schema.KindX.GapType():
		m.noteGap(r.Gap)
	case schema.KindX.RejectedType():
		m.advance(key, "", r.Position, time.Time{}, r.Time)
	default:
		m.advance(key, r.Subject, r.Position, r.Time, r.ReceivedAt)
	}
	if m.ReadThrough.IsZero() { // the checkpoint was lost, but the source had started
		m.ReadThrough = r.Time
		m.readThrough(r.ReceivedAt)
	}
	return nil
}

// Checkpoint returns the memory as it is now. The caller must save it, because
// the next one has only the parts that have changed since.
func (m *Memory) Checkpoint() ingest.Checkpoint {
	m.NewestChunk = m.recent.newest
	m.changed = false
	m.savedReadThrough = m.ReadThrough
	state, _ := json.Marshal(m.progress) // only a year past 9999 could fail, and decode yields none
	return ingest.Checkpoint{Position: m.Last.SID, State: state, Parts: m.recent.takeChanges()}
}

// Unsaved reports whether there is a change to save. On a quiet feed only
// ReadThrough moves, and that counts once it has moved by quiet.
func (m *Memory) Unsaved(quiet time.Duration) bool {
	return m.changed || m.ReadThrough.Sub(m.savedReadThrough) >= quiet
}

// Seek moves the position to sid. The recent frames stay, so they are not stored again.
func (m *Memory) Seek(sid string, now time.Time) {
	m.progress = progress{Version: formatVersion, Last: place{SID: sid, Logged: now}, ReadThrough: now, SeekPending: true}
}

// stillInLog reports whether the provider surely has the frame at p. The margin
// is for clocks that differ, as an expired overlap frame would look like a gap.
func (m *Memory) stillInLog(p place, now time.Time) bool {
	return p.SID != "" && now.Sub(p.Logged) < m.opts.Retention-m.opts.Retention/20
}

// beforePosition reports whether a frame is known to lie at or before the position.
func (m *Memory) beforePosition(key uint64) bool { return !m.SeekPending && m.recent.has(key) }

// superseded reports whether e is a create that follows a record of the same event.
func (m *Memory) superseded(e *schema.XEvent) bool {
	return e.Data.Op == schema.OpCreate && m.recent.has(subjectKey(e.Subject))
}

// has reports whether the stream has a frame's record, or one that supersedes it.
func (m *Memory) has(key uint64, e *schema.XEvent) bool { return m.recent.has(key) || m.superseded(e) }

// alreadyStored is has, for a frame that beforePosition has let through. It saves a lookup.
func (m *Memory) alreadyStored(key uint64, e *schema.XEvent) bool {
	return m.SeekPending && m.recent.has(key) || m.superseded(e)
}

// isFirst reports whether e, which is about to be stored, is its event's first record.
func (m *Memory) isFirst(e *schema.XEvent) bool {
	return e.Data.Op == schema.OpCreate || !m.recent.has(subjectKey(e.Subject))
}

// passOver remembers a frame from before the position, in case it comes again.
func (m *Memory) passOver(key uint64) {
	if !m.SeekPending && !m.recent.has(key) {
		m.recent.add(key)
	}
}

// advance remembers a frame and moves the position to it. A rejection has no
// subject, and happened may be zero.
func (m *Memory) advance(key uint64, subject, sid string, happened, received time.Time) {
	m.changed = true
	m.recent.add(key)
	if subject != "" {
		m.recent.add(subjectKey(subject))
	}
	if sid == "" {
		if m.Last.SID == "" && subject != "" { // on a feed with no sids, any event ends a gap
			m.InGap = false
		}
		return
	}
	if sid == m.Last.SID {
		return
	}

	// The log holds nothing far older than its retention, so such a time is not the time of logging.
	logged := received
	if age := received.Sub(happened); age > 0 && age/2 < m.opts.Retention {
		logged = happened
	}
	m.Previous = m.Last
	m.Last = place{SID: sid, Logged: logged}
	m.readThrough(logged)
	if m.InGap {
		m.InGap = false
		m.Previous = place{} // it lies on the other side of the gap
		// The gap covers all that has expired so far, and what expires during the next redial.
		m.readThrough(received.Add(m.opts.Interval(time.Minute) - m.opts.Retention))
	}
	if m.Unverified != nil {
		whole := m.Unverified.count(sid, happened)
		if whole {
			m.Unverified = nil
		}
	}
}

// noteGap takes a gap that was announced.
func (m *Memory) noteGap(gap schema.GapData) {
	if gap.Reason == schema.GapStreamLost || gap.Reason == schema.GapStateLost { // these are not about the feed
		return
	}
	m.changed = true
	m.Unverified = nil
	if gap.After != m.Last.SID { // an unverified replay's gap, which the position has already passed
		return
	}
	m.InGap = true
	m.Previous = place{}
	if gap.Reason == schema.GapCursorRefused {
		m.Last = place{}
	}
}

// caughtUp says that the feed has no backlog left.
func (m *Memory) caughtUp() {
	m.SeekPending = false
	if m.Unverified != nil {
		m.Unverified = nil
		m.changed = true
	}
}

func (m *Memory) readThrough(t time.Time) {
	if t.After(m.ReadThrough) {
		m.ReadThrough = t
	}
}
