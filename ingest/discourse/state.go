package discourse

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

const stateFormat = 1

// The parts of a checkpoint. The ledger's shards follow.
const (
	recentPart = iota
	namelessPart
	firstShardPart
)

// cursors is the small part of the state.
type cursors struct {
	// Format is zero until the source has a position.
	Format int `json:"format"`
	// Position is the highest id seen. Every id up to it has been scanned, but
	// for those that are left to the backfill.
	Position int64 `json:"position,string"`
	// Floor is the id at or below which no new post is reported.
	Floor    int64    `json:"floor,string"`
	Backfill backfill `json:"backfill,omitzero"`
	Doubt    doubt    `json:"doubt,omitzero"`
	// Slice is where the next sweep takes up the older posts.
	Slice   int64     `json:"slice,string,omitzero"`
	SweptAt time.Time `json:"swept_at"`
	Budget  spending  `json:"budget"`
}

// state is the source's memory. It implements [ingest.State].
type state struct {
	cursors
	ledger   *ledger
	recent   recent
	nameless nameless
}

func newState() *state { return &state{ledger: newLedger()} }

func (s *state) started() bool { return s.Format != 0 }

// start makes position the end of history.
func (s *state) start(position int64) {
	s.Format, s.Position, s.Floor, s.SweptAt = stateFormat, position, position, time.Now()
}

func (s *state) Load(c ingest.Checkpoint) error {
	if c.State == nil {
		return nil
	}
	err := json.Unmarshal(c.State, &s.cursors)
	switch {
	case s.Format > stateFormat:
		return fmt.Errorf("its state has format %d, from a newer feedgate, and this one reads %d", s.Format, stateFormat)
	case err == nil && (s.Format != stateFormat || min(s.Position, s.Floor, s.Slice, s.Backfill.Done) < 0 || s.Position > maxID):
		err = errDamaged
	}
	if err != nil {
		return fmt.Errorf("its state is corrupt: %w", err)
	}
	for number, part := range c.Parts {
		switch number {
		case recentPart:
			err = s.recent.unmarshal(part)
		case namelessPart:
			err = s.nameless.unmarshal(part)
		default:
			err = s.ledger.load(number-firstShardPart, part)
		}
		if err != nil {
			return fmt.Errorf("its part %d is corrupt: %w", number, err)
		}
	}
	return nil
}

func (s *state) Apply(body []byte) error {
	var r struct {
		schema.Envelope
		Data struct {
			Before   string `json:"before"`
			Backfill bool   `json:"backfill"`
			Original post   `json:"original"`
		} `json:"data"`
	}
	if err := json.Unmarshal(body, &r, rawjson.Lenient); err != nil {
		return err
	}
	if hex, ok := strings.CutPrefix(r.ID, namelessPrefix); ok {
		identity, err := strconv.ParseUint(hex, 16, 64)
		s.nameless.add(identity)
		return err
	}
	if r.Type == schema.KindDiscourse.GapType() {
		if before, ok := parsePosition(r.Data.Before); ok && strings.HasPrefix(r.ID, leapPrefix) {
			s.pass(before-1, s.Backfill.pending(before-1))
		}
		return nil
	}
	id, c, n, ok := parseRecordID(r.ID)
	if !ok {
		return fmt.Errorf("its id %q is not one of feedgate's", r.ID)
	}
	// With the checkpoint lost, history ends below the first live post.
	if !s.started() && c == created && !r.Data.Backfill {
		s.start(id - 1)
	}
	p := &r.Data.Original
	p.id = id
	s.note(p, c, n)
	if c == created {
		s.pass(id, r.Data.Backfill)
	}
	return nil
}

// UnmarshalJSON reads the original in a stored record.
func (p *post) UnmarshalJSON(original []byte) error {
	*p = parsePost(element{kept: original})
	return nil
}

// note takes in the nth change to p, whether it is being published or recovered.
func (s *state) note(p *post, c change, n uint32) {
	e := s.ledger.get(p.id)
	e.changes, e.rejected = max(e.changes, n), c == rejected
	switch c {
	case created, edited, restored:
		e.standing, e.version = present, uint16(p.version)
		s.recent.remember(p, s.SweptAt)
	case removed:
		e.standing = absent
	}
	s.ledger.set(p.id, e)
}

// pass records that the backfill or the live scan has come as far as id.
func (s *state) pass(id int64, history bool) {
	switch {
	case history && s.Backfill.pending(id):
		s.Backfill.Done = id
	case !history && id > s.Position && s.started():
		s.Position, s.Doubt = id, doubt{}
	}
}

// saveTo writes a checkpoint with the parts that changed since the last one.
func (s *state) saveTo(log ingest.Log) error {
	parts := map[int64][]byte{}
	for number, part := range s.ledger.changes() {
		parts[firstShardPart+number] = part
	}
	if s.recent.changed {
		parts[recentPart] = s.recent.marshal()
	}
	if s.nameless.changed {
		parts[namelessPart] = s.nameless.marshal()
	}
	s.recent.changed, s.nameless.changed = false, false
	doc, err := json.Marshal(s.cursors)
	if err != nil {
		return err
	}
	return log.Save(ingest.Checkpoint{Position: decimal(s.Position), State: doc, Parts: parts})
}

// seek moves the position. Posts that it passes over are never reported, and
// those that it goes back over are, unless they were before.
func (s *state) seek(position int64) {
	if !s.started() {
		s.start(position)
	}
	if position > s.Position || position < s.Floor {
		s.Floor = position
	}
	s.Position, s.Doubt = position, doubt{}
}
