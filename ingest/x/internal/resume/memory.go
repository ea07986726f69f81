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
	// unsavedFiltered counts the filtered frames that have moved the position since the last checkpoint.
	unsavedFiltered int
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
	// RejectedWithoutSID is true from a rejected frame with no sid until the position moves.
	// The feed may be sending events that are not understood, so it is not quiet.
	RejectedWithoutSID bool `json:"unusable,omitzero"`
	// NewestEvent is the latest time of an event at or before the position, by the provider's clock.
	NewestEvent time.Time `json:"newest_event,omitzero"`
	// InGap is true from a gap record to the next event, as one record covers all of that time.
	InGap bool `json:"in_gap,omitzero"`
	// SeekPending is true from a seek until the source has caught up. Until then,
	// frames that it remembers may lie ahead of the position.
	SeekPending bool              `json:"sought,omitzero"`
	Unverified  *unverifiedReplay `json:"doubt,omitzero"`
	// BatchAfterGap is true from the start to the end of a batch that follows a gap record.
	BatchAfterGap bool `json:"batch_after_gap,omitzero"`
	// Mapping is the [Options.Mapping] under which Last.Key was made.
	Mapping uint64 `json:"mapping,omitzero,string"`
	// NewestChunk is the part of the checkpoint that has the newest recent keys.
	NewestChunk uint8 `json:"head"`
}

// A place is a frame in the provider's log.
type place struct {
	SID string `json:"sid"`
	// Logged is about when the frame entered the log, which tells when it expires.
	Logged time.Time `json:"logged"`
	// Key is the frameKey of the event there. It is zero for a rejected or filtered frame, and after a seek.
	Key uint64 `json:"key,omitzero,string"`
}

// NewMemory returns the memory of a source that has never run.
func NewMemory(opts Options) *Memory {
	// Repeats come from within one replay's reach, so two replays' worth is enough.
	frames := 2 * min(opts.ReplayLimit, 1<<29)
	return &Memory{
		Version: formatVersion, Mapping: opts.Mapping,
		opts: opts, recent: newRecentKeys(frames), reader: decode.NewStoredReader(),
	}
}

// Load implements [ingest.State].
func (m *Memory) Load(c ingest.Checkpoint) error {
	if c.State == nil {
		return nil
	}
	m.progress = progress{}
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
	var e schema.XEvent
	e.ID = r.ID
	e.Data.Position = r.Position
	key := frameKey(r.ID, r.Position)
	switch r.Type {
	case schema.KindX.GapType():
		m.noteGap(r.Gap)
	case schema.KindX.RejectedType():
		m.advance(key, &e, r.Time)
	default:
		e.Subject = r.Subject
		e.Time = r.Time
		e.Data.Op = r.Op
		m.advance(key, &e, r.ReceivedAt)
	}
	if m.ReadThrough.IsZero() { // the checkpoint was lost, but the source had started
		m.ReadThrough = r.Time
		m.extendReadThrough(r.ReceivedAt)
	}
	return nil
}

// Checkpoint returns the memory as it is now. The caller must save it, because
// the next one has only the parts that have changed since.
func (m *Memory) Checkpoint() ingest.Checkpoint {
	m.NewestChunk = m.recent.newest
	m.changed = false
	m.unsavedFiltered = 0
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

// adoptMapping is called after recovery. Another mapping may give the event at the
// position another id, which must not pass for a renumbered log.
func (m *Memory) adoptMapping() {
	if m.Mapping != m.opts.Mapping {
		m.Mapping = m.opts.Mapping
		m.Last.Key = 0
	}
}

// stillInLog reports whether the provider surely has the frame at p.
func (m *Memory) stillInLog(p place, now time.Time) bool {
	return p.SID != "" && now.Sub(p.Logged) < m.opts.Retention-m.opts.clockMargin()
}

// mayHaveExpired reports whether unread frames may have left the provider's log.
func (m *Memory) mayHaveExpired(now time.Time) bool { return now.Sub(m.ReadThrough) > m.opts.Retention }

// contradicts reports whether a frame puts another event at the position than
// the one that was read there. The provider has then renumbered its log.
func (m *Memory) contradicts(items []decode.Item) bool {
	otherEvent := false
	for i := range items {
		item := &items[i]
		if item.Class != decode.Event || item.SID() != m.Last.SID {
			continue
		}
		if frameKey(item.Event.ID, item.SID()) == m.Last.Key {
			return false
		}
		otherEvent = true
	}
	return otherEvent && m.Last.Key != 0
}

// beforePosition reports whether a frame is known to lie at or before the position.
func (m *Memory) beforePosition(key uint64) bool { return !m.SeekPending && m.recent.has(key) }

// redundant reports whether the stream has e's record from another position, or
// a record that supersedes it. Any record of an event supersedes its create.
func (m *Memory) redundant(e *schema.XEvent) bool {
	if e.Data.Op == schema.OpCreate {
		return m.recent.has(subjectKey(e.Subject))
	}
	return e.Subject != "" && m.recent.has(recordKey(e.ID))
}

// isFirst reports whether e, which is about to be stored, is its event's first record.
func (m *Memory) isFirst(e *schema.XEvent) bool {
	return e.Data.Op == schema.OpCreate || e.Data.Op == schema.OpUpdate && !m.recent.has(subjectKey(e.Subject))
}

// Admit takes an event that did not come from a connection, such as rejected
// input that was converted again. If the event is new, Admit remembers it and
// sets Data.First. It clears Data.Position, so that the event's record cannot
// move the position in a recovery.
func (m *Memory) Admit(e *schema.XEvent) (isNew bool) {
	if m.recent.has(frameKey(e.ID, e.Data.Position)) || m.redundant(e) {
		return false
	}
	e.Data.First = m.isFirst(e)
	e.Data.Position = ""
	m.remember(recordKey(e.ID), e)
	return true
}

func (m *Memory) remember(key uint64, e *schema.XEvent) {
	m.changed = true
	m.recent.add(key)
	if e.Subject != "" {
		m.recent.add(subjectKey(e.Subject))
	}
	if e.Data.Op == schema.OpDelete { // it may come again at another position
		m.recent.add(recordKey(e.ID))
	}
}

// advance remembers a frame and moves the position to it. For a rejected
// or filtered frame, e has no subject.
func (m *Memory) advance(key uint64, e *schema.XEvent, received time.Time) {
	m.remember(key, e)
	isEvent := e.Subject != ""
	sid := e.Data.Position
	switch {
	case m.opts.NoCursor && isEvent:
		m.InGap = false
		m.RejectedWithoutSID = false
		if !e.Time.IsZero() { // the time of arrival says nothing during a backfill
			m.extendReadThrough(m.loggedAt(e.Time, received))
		}
	case sid == "" && isEvent:
		if m.Last.SID == "" || m.BatchAfterGap { // on a feed with no sids, any event ends a gap
			m.InGap = false
		}
	case sid == "" || m.opts.NoCursor:
		m.RejectedWithoutSID = true
	case sid != m.Last.SID || m.gapFollowsPosition():
		next := place{SID: sid, Logged: m.loggedAt(e.Time, received)}
		if isEvent {
			next.Key = key
		}
		m.moveTo(next, e.Time, received)
	}
}

// gapFollowsPosition reports whether a gap was announced since the position last moved.
func (m *Memory) gapFollowsPosition() bool { return m.InGap || m.BatchAfterGap }

func (m *Memory) moveTo(next place, happened, received time.Time) {
	m.Previous = m.Last
	m.Last = next
	m.RejectedWithoutSID = false
	m.extendReadThrough(next.Logged)
	if happened.After(m.NewestEvent) {
		m.NewestEvent = happened
	}
	if m.gapFollowsPosition() {
		m.InGap = false
		m.BatchAfterGap = false
		m.Previous = place{} // it lies on the other side of the gap
		// The gap covers all that has expired so far, and what expires during the next redial.
		oldestInLog := received.Add(-m.opts.Retention)
		redialMargin := m.opts.Interval(time.Minute)
		m.extendReadThrough(oldestInLog.Add(redialMargin))
	}
	if m.Unverified != nil {
		whole := m.Unverified.count(next.SID, happened)
		if whole {
			m.Unverified = nil
		}
	}
}

// loggedAt estimates when a frame entered the provider's log. Its event's time
// may be far earlier, as for a change to an old post. But the log holds nothing
// older than its retention, and nothing unread from before ReadThrough.
func (m *Memory) loggedAt(happened, received time.Time) time.Time {
	age := received.Sub(happened)
	switch {
	case age <= 0 || age > m.opts.Retention+m.opts.clockMargin():
		return received
	case happened.Before(m.ReadThrough):
		return m.ReadThrough
	}
	return happened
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
	m.BatchAfterGap = false
	m.Previous = place{}
	m.Last.Key = 0 // a second log_reset would be about the same loss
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

// rewind takes back the time since ReadThrough was t, as no frame could have come in it.
func (m *Memory) rewind(t time.Time) {
	if !t.Equal(m.ReadThrough) {
		m.ReadThrough = t
		m.changed = true
	}
}

func (m *Memory) extendReadThrough(t time.Time) {
	if t.After(m.ReadThrough) {
		m.ReadThrough = t
	}
}
