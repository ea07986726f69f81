package tracker

import (
	"encoding/json/v2"
	"fmt"
	"slices"
	"strconv"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/ledger"
)

const stateFormat = 2

// The numbers of a checkpoint's parts.
const (
	recentPart = iota
	watchedPart
	categoriesPart
	firstShardPart

	// In format 1 the recent posts are the same, and part 1 is of no more use.
	format1FirstShardPart = 2
)

// Extras is the state that others keep in the tracker's checkpoint.
type Extras struct {
	Spending api.Spending
	// Watched is the bus's list of topics. If it is nil, the saved list stays.
	Watched []byte
}

// savedState is the small, JSON part of a checkpoint.
type savedState struct {
	Format int `json:"format"`
	Cursors
	Budget api.Spending `json:"budget"`
}

// Load takes up a checkpoint of any format.
func (t *Tracker) Load(c ingest.Checkpoint) (Extras, error) {
	if c.State == nil {
		return Extras{}, nil
	}
	state, err := parseState(c.State)
	if err != nil {
		return Extras{}, err
	}
	t.started = true
	t.cursors = state.Cursors
	loadPart := t.loadPart
	if state.Format == 1 {
		loadPart = t.loadFormat1Part
	}
	for number, part := range c.Parts {
		if err := loadPart(number, part); err != nil {
			return Extras{}, fmt.Errorf("its part %d is corrupt: %w", number, err)
		}
	}
	if state.Format == 1 {
		t.finishMigration()
		return Extras{Spending: state.Budget}, nil
	}
	return Extras{Spending: state.Budget, Watched: c.Parts[watchedPart]}, nil
}

func parseState(doc []byte) (savedState, error) {
	var state savedState
	err := json.Unmarshal(doc, &state)
	c := state.Cursors
	switch {
	case state.Format > stateFormat:
		return state, fmt.Errorf("its state has format %d, from a newer feedgate, and this one reads %d", state.Format, stateFormat)
	case err != nil:
		return state, fmt.Errorf("its state is corrupt: %w", err)
	case state.Format < 1 || min(c.Position, c.Floor, c.SweepFrom, c.Backfill.Done) < 0 || c.Position > api.MaxID:
		return state, fmt.Errorf("its state is corrupt: %w", ledger.ErrDamaged)
	}
	return state, nil
}

func (t *Tracker) loadPart(number int64, part []byte) error {
	switch number {
	case recentPart:
		return t.identity.unmarshal(part)
	case watchedPart:
		return nil
	case categoriesPart:
		return t.categories.unmarshal(part)
	}
	return t.ledger.Load(number-firstShardPart, part)
}

func (t *Tracker) loadFormat1Part(number int64, part []byte) error {
	if number == recentPart {
		return t.identity.unmarshal(part)
	}
	t.obsoleteParts = append(t.obsoleteParts, number)
	if number < format1FirstShardPart {
		return nil
	}
	return t.ledger.LoadFormat1(number-format1FirstShardPart, part)
}

// finishMigration moves the text hashes of format 1, which only recent posts had,
// into the ledger. What else an entry lacks is filled in when its post is next seen.
func (t *Tracker) finishMigration() {
	recent := t.identity.recent
	for _, p := range recent {
		if entry := t.ledger.Get(p.id); entry.Status == ledger.Published {
			entry.Text = ledger.NewHash(p.textHash)
			t.ledger.Set(p.id, entry)
		}
	}
	t.identity.recent = slices.Clone(recent[max(len(recent)-maxRecent, 0):])
	t.identity.unsaved = true
}

// Unsaved reports whether anything has changed that is worth a checkpoint.
func (t *Tracker) Unsaved() bool { return t.unsaved || t.identity.unsaved || t.categories.unsaved }

// Compact frees the memory that only a busy tracker needs.
func (t *Tracker) Compact() { t.ledger.Compact() }

// Checkpoint returns the state, with the parts that changed since the last call.
func (t *Tracker) Checkpoint(extras Extras) (c ingest.Checkpoint, err error) {
	c = ingest.Checkpoint{Position: strconv.FormatInt(t.cursors.Position, 10), Parts: map[int64][]byte{}}
	for _, number := range t.obsoleteParts {
		c.Parts[number] = nil // an empty part is removed
	}
	for number, shard := range t.ledger.TakeChanges() {
		c.Parts[firstShardPart+number] = shard
	}
	if extras.Watched != nil {
		c.Parts[watchedPart] = extras.Watched
	}
	if t.identity.unsaved {
		c.Parts[recentPart] = t.identity.marshal()
	}
	if t.categories.unsaved {
		if c.Parts[categoriesPart], err = t.categories.marshal(); err != nil {
			return c, err
		}
	}
	t.obsoleteParts = nil
	t.unsaved = false
	t.identity.unsaved = false
	t.categories.unsaved = false
	c.State, err = json.Marshal(savedState{Format: stateFormat, Cursors: t.cursors, Budget: extras.Spending})
	return c, err
}
