// Package checkpoint holds the stored format of a source's checkpoint, and
// reads and writes it in the cursor bucket.
package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

const (
	version = 1
	// FallbackAge outlasts the two minutes that a broker may take to sync a stream to disk.
	FallbackAge = 5 * time.Minute
)

// A Checkpoint is the value under a source's name in the cursor bucket.
type Checkpoint struct {
	Version       int         `json:"version"`
	Kind          schema.Kind `json:"kind"`
	StreamCreated time.Time   `json:"stream_created"`
	Snapshot
	// DueGap is the id of a gap record that must be stored, unless the stream has it already.
	DueGap string `json:"lost,omitzero"`
	// MovedAt is where the stream ended when a person last moved or reset the position.
	MovedAt uint64 `json:"moved_at,omitzero"`
	// Fallbacks are earlier snapshots, newest first, for when the stream loses its
	// tail. There are at most two, and the second is older than FallbackAge.
	Fallbacks []Snapshot `json:"fallbacks,omitzero"`
}

// A Snapshot is a source's state as of one record.
type Snapshot struct {
	stream.Mark
	SavedAt  time.Time       `json:"saved_at"`
	Position string          `json:"position,omitzero"`
	State    json.RawMessage `json:"state,omitzero"`
	Parts    Manifest        `json:"parts,omitzero"`
	// PartsSum is the sum of the parts' checksums.
	PartsSum uint64 `json:"parts_sum,omitzero,string"`
}

// Empty returns a checkpoint with no state.
func Empty(kind schema.Kind, now time.Time) Checkpoint {
	return Checkpoint{Version: version, Kind: kind, SavedAt: now.UTC()}
}

// Parse reads a stored checkpoint.
func Parse(value []byte) (Checkpoint, error) {
	var head struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(value, &head) == nil && head.Version > version {
		return Checkpoint{}, fmt.Errorf("it has format version %d, from a newer feedgate, and this one reads %d", head.Version, version)
	}
	var c Checkpoint
	if err := json.Unmarshal(value, &c); err != nil {
		return Checkpoint{}, fmt.Errorf("it is corrupt: %w", err)
	}
	if c.Version != version || c.Kind == "" || c.Through < c.Sequence || len(c.Fallbacks) > 2 {
		return Checkpoint{}, errors.New("it is corrupt, or not feedgate's")
	}
	return c, nil
}

// advance returns the checkpoint that follows c, with next as its state.
func (c Checkpoint) advance(next Snapshot) Checkpoint {
	c.Snapshot = next
	c.DueGap = ""
	switch older := c.Fallbacks; {
	case len(older) == 0:
		c.Fallbacks = []Snapshot{next}
	case older[0].Sequence == next.Sequence:
		// No record was added since this fallback, so the newer state survives the same tail loss.
		c.Fallbacks = append([]Snapshot{next}, older[1:]...)
	case next.SavedAt.Sub(older[0].SavedAt) > FallbackAge:
		c.Fallbacks = []Snapshot{next, older[0]}
	}
	return c
}

// freeSlot returns a slot for a part that neither c nor its fallbacks use.
func (c Checkpoint) freeSlot(part int64) byte {
	used := map[byte]bool{}
	for _, snapshot := range append([]Snapshot{c.Snapshot}, c.Fallbacks...) {
		if slot, ok := snapshot.Parts[part]; ok {
			used[slot] = true
		}
	}
	var slot byte
	for used[slot] {
		slot++
	}
	return slot
}
