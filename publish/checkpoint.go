package publish

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

const (
	checkpointVersion = 1
	// fallbackAge outlasts the two minutes in which the broker syncs a stream.
	fallbackAge = 5 * time.Minute
)

// A checkpoint is the value under a source's name in the cursor bucket.
type checkpoint struct {
	Version       int         `json:"version"`
	Kind          schema.Kind `json:"kind"`
	StreamCreated time.Time   `json:"stream_created"`
	snapshot
	// Lost is the id of a stream_lost gap that is owed, unless it is in the
	// stream already.
	Lost string `json:"lost,omitzero"`
	// Fallbacks are for when the stream loses its tail, newest first. There are
	// at most two, and the second is older than fallbackAge.
	Fallbacks []snapshot `json:"fallbacks,omitzero"`
}

// A snapshot is a source's state as of one record.
type snapshot struct {
	mark
	SavedAt  time.Time       `json:"saved_at"`
	Position string          `json:"position,omitzero"`
	State    json.RawMessage `json:"state,omitzero"`
	Parts    manifest        `json:"parts,omitzero"`
	// PartsSum adds up the parts' checksums.
	PartsSum uint64 `json:"parts_sum,omitzero,string"`
}

func parseCheckpoint(value []byte) (checkpoint, error) {
	var head struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(value, &head) == nil && head.Version > checkpointVersion {
		return checkpoint{}, fmt.Errorf("it has format version %d, from a newer feedgate, and this one reads %d", head.Version, checkpointVersion)
	}
	var c checkpoint
	if err := json.Unmarshal(value, &c); err != nil {
		return checkpoint{}, fmt.Errorf("it is corrupt: %w", err)
	}
	if c.Version != checkpointVersion || c.Kind == "" || c.Through < c.Sequence || len(c.Fallbacks) > 2 {
		return checkpoint{}, errors.New("it is corrupt, or not feedgate's")
	}
	return c, nil
}

// unreadable stops the source, and leaves its state as it is.
func (s *session) unreadable(cause error) error {
	name := s.monitor.Origin.Name
	return ingest.Stopf("cannot use the checkpoint %s in bucket %s: %w. Run the feedgate that wrote it, or restore the bucket, "+
		"or stop the gateway and start afresh with `feedgate cursor reset %s`", name, s.cursors.Bucket(), cause, name)
}

func (s *session) Save(c ingest.Checkpoint) error {
	return s.guard(func() error {
		if !s.recovered {
			return errNotRecovered
		}
		next := s.saved
		next.Lost = ""
		next.snapshot = snapshot{mark: s.mark, SavedAt: time.Now().UTC(), Position: c.Position, State: c.State}
		if err := s.writeParts(&next.snapshot, c.Parts); err != nil {
			return fmt.Errorf("save the checkpoint's parts: %w", err)
		}
		switch older := next.Fallbacks; {
		case len(older) == 0, s.moved:
			next.Fallbacks = []snapshot{next.snapshot}
		case older[0].Sequence == next.Sequence: // as safe, and it knows more
			next.Fallbacks = append([]snapshot{next.snapshot}, older[1:]...)
		case time.Since(older[0].SavedAt) > fallbackAge:
			next.Fallbacks = []snapshot{next.snapshot, older[0]}
		}
		return s.writeCheckpoint(next)
	})
}

// writeCheckpoint replaces s.saved, by compare-and-swap.
func (s *session) writeCheckpoint(next checkpoint) error {
	value, err := json.Marshal(next)
	if err == nil {
		err = s.lease.valid()
	}
	if err == nil {
		s.revision, err = s.cursors.Update(s.ctx, s.monitor.Origin.Name, value, s.revision)
	}
	if err == nil {
		// Parsed back, so that it shares no memory with the source.
		s.saved, err = parseCheckpoint(value)
	}
	if err != nil {
		return fmt.Errorf("save the checkpoint: %w", err)
	}
	s.monitor.Saved(next.Position)
	return nil
}

// reset saves no state, as of the stream's end.
func (s *session) reset() error {
	var err error
	if _, s.revision, err = s.cursors.read(s.ctx, s.monitor.Origin.Name); err != nil {
		return fmt.Errorf("read the checkpoint: %w", err)
	}
	info := s.stream.CachedInfo()
	return s.writeCheckpoint(checkpoint{
		Version: checkpointVersion, Kind: s.monitor.Origin.Kind, StreamCreated: info.Created,
		snapshot: snapshot{mark: mark{Through: info.State.LastSeq}, SavedAt: time.Now().UTC()},
	})
}
