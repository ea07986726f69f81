package tracker

import (
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/ledger"
)

const stateFormat = 1

// The numbers of a checkpoint's parts.
const (
	recentPart = iota
	// unusedPart may be in a checkpoint, and is ignored.
	unusedPart
	firstShardPart
)

// savedState is the small, JSON part of a checkpoint.
type savedState struct {
	Format  int          `json:"format"`
	Cursors Cursors      `json:",inline"`
	Budget  api.Spending `json:"budget"`
}

// Load takes up a checkpoint, and returns the spending that was saved with it.
func (t *Tracker) Load(c ingest.Checkpoint) (api.Spending, error) {
	if c.State == nil {
		return api.Spending{}, nil
	}
	state, err := parseState(c.State)
	if err != nil {
		return api.Spending{}, err
	}
	t.started = true
	t.cursors = state.Cursors
	for number, part := range c.Parts {
		switch number {
		case recentPart:
			err = t.recent.unmarshal(part)
		case unusedPart:
		default:
			err = t.ledger.Load(number-firstShardPart, part)
		}
		if err != nil {
			return api.Spending{}, fmt.Errorf("its part %d is corrupt: %w", number, err)
		}
	}
	return state.Budget, nil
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

// Unsaved reports whether anything has changed that is worth a checkpoint.
func (t *Tracker) Unsaved() bool { return t.unsaved || t.recent.unsaved }

// Checkpoint returns the state, with the parts that changed since the last call.
func (t *Tracker) Checkpoint(spending api.Spending) (ingest.Checkpoint, error) {
	parts := map[int64][]byte{}
	for number, shard := range t.ledger.TakeChanges() {
		parts[firstShardPart+number] = shard
	}
	if t.recent.unsaved {
		parts[recentPart] = t.recent.marshal()
	}
	t.unsaved = false
	t.recent.unsaved = false
	doc, err := json.Marshal(savedState{Format: stateFormat, Cursors: t.cursors, Budget: spending})
	return ingest.Checkpoint{Position: strconv.FormatInt(t.cursors.Position, 10), State: doc, Parts: parts}, err
}
