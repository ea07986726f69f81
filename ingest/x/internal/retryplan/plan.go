// Package retryplan decides which of the events in a feed's rejected input may
// still be stored. Such an event is late: the stream may have it already, or
// have a newer record of it that it must not follow.
//
// The caller reads the source's records twice, in order. The first pass learns
// which events are wanted, and what was stored after each. The second learns
// what was stored before, and decides. Memory grows with the rejected input,
// not with the stream.
package retryplan

import (
	"strings"

	"github.com/feedgate/feedgate/schema"
)

// A Record is what the plan needs of a stored record, or of a late event.
type Record struct {
	ID, Subject string
	Op          schema.Op
}

// A Plan is the state of one retry.
type Plan struct {
	// late is by record id.
	late     map[string]*lateRecord
	subjects map[string]*subject
	// clock counts the first pass's steps, and so gives the order in which the feed sent things.
	clock int
}

type lateRecord struct {
	sentAt int
	stored bool
}

// subject is what the stream has of one event.
type subject struct {
	hasRecord bool
	deleted   bool
	// newestSentAt is the latest sentAt among its stored records.
	newestSentAt int
}

// New returns an empty plan.
func New() *Plan {
	return &Plan{late: map[string]*lateRecord{}, subjects: map[string]*subject{}}
}

// Want takes, in the first pass, an event that rejected input now gives.
func (p *Plan) Want(r Record) {
	p.clock++
	// The keys are copied because they may be parts of a much longer string.
	if p.late[r.ID] == nil {
		p.late[strings.Clone(r.ID)] = &lateRecord{sentAt: p.clock}
	}
	if p.subjects[r.Subject] == nil {
		p.subjects[strings.Clone(r.Subject)] = &subject{}
	}
}

// FirstPass takes a stored record in the first pass.
func (p *Plan) FirstPass(r Record) {
	p.clock++
	s := p.subjects[r.Subject]
	if s == nil {
		return
	}
	sentAt := p.clock
	if late := p.late[r.ID]; late != nil { // an earlier retry stored it, out of its place
		sentAt = late.sentAt
	}
	s.newestSentAt = max(s.newestSentAt, sentAt)
	p.note(s, r)
}

// Empty reports whether the first pass found no event to decide on.
func (p *Plan) Empty() bool { return len(p.late) == 0 }

// SecondPass takes a stored record in the second pass.
func (p *Plan) SecondPass(r Record) {
	if s := p.subjects[r.Subject]; s != nil {
		p.note(s, r)
	}
}

// Decide takes, in the second pass, an event that rejected input now gives. It
// reports whether to store it, and whether it is its subject's first record.
func (p *Plan) Decide(r Record) (store, first bool) {
	late := p.late[r.ID]
	s := p.subjects[r.Subject]
	switch {
	case late == nil: // it was rejected after the first pass
		return false, false
	case late.stored, s.deleted:
		return false, false
	case r.Op == schema.OpCreate && s.hasRecord:
		return false, false
	case r.Op == schema.OpUpdate && s.newestSentAt > late.sentAt:
		return false, false
	}
	first = !s.hasRecord && r.Op != schema.OpDelete
	p.note(s, r)
	return true, first
}

func (p *Plan) note(s *subject, r Record) {
	s.hasRecord = true
	s.deleted = s.deleted || r.Op == schema.OpDelete
	if late := p.late[r.ID]; late != nil {
		late.stored = true
	}
}
