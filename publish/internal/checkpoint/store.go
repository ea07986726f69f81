package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// partWorkers is how many parts are read or written at once.
const partWorkers = 8

// Options tie a [Store] to its source.
type Options struct {
	Bucket  *stream.Bucket
	Monitor *ingest.Monitor
	// CheckLease is called before each write, and an error stops the write.
	CheckLease func() error
}

// A Store reads and writes one source's checkpoint, from one recovery until its
// first error. Use it from one goroutine at a time.
type Store struct {
	opts Options

	// These describe the checkpoint in the bucket.
	saved    Checkpoint
	revision uint64
	partSums map[int64]uint64
}

// NewStore returns a Store. Call Read, ReadParts and Write before the first Save.
func NewStore(opts Options) *Store { return &Store{opts: opts} }

// Saved returns the checkpoint that was written last.
func (s *Store) Saved() Checkpoint { return s.saved }

// Unreadable returns the error that stops the source and leaves its state as it is.
func (s *Store) Unreadable(cause error) error {
	return ingest.Stopf("cannot use the checkpoint %s in bucket %s: %w. Run the feedgate that wrote it, or restore the bucket, "+
		"or stop the gateway and start afresh with `feedgate cursor reset %[1]s`", s.key(), s.opts.Bucket.Name(), cause)
}

// Read returns the stored checkpoint, or nil if there is none.
func (s *Store) Read(ctx context.Context) (*Checkpoint, error) {
	value, err := s.readValue(ctx)
	if err != nil || value == nil {
		return nil, err
	}
	c, err := Parse(value)
	if err != nil {
		return nil, s.Unreadable(err)
	}
	if c.Kind != s.opts.Monitor.Origin.Kind {
		return nil, s.Unreadable(fmt.Errorf("it belongs to a source of kind %s, so this one needs another name", c.Kind))
	}
	return &c, nil
}

// ReadParts returns the parts of the snapshot that the source will go on from.
func (s *Store) ReadParts(ctx context.Context, snapshot Snapshot) (map[int64][]byte, error) {
	numbers := slices.Collect(maps.Keys(snapshot.Parts))
	values := make([][]byte, len(numbers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partWorkers)
	for i, part := range numbers {
		group.Go(func() (err error) {
			values[i], _, err = s.opts.Bucket.Read(ctx, s.partKey(part, snapshot.Parts[part]))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("read the checkpoint's parts: %w", err)
	}

	parts := map[int64][]byte{}
	s.partSums = map[int64]uint64{}
	var total uint64
	for i, part := range numbers {
		parts[part] = values[i]
		s.partSums[part] = partSum(part, values[i])
		total += s.partSums[part]
	}
	if total != snapshot.PartsSum {
		return nil, s.Unreadable(errors.New("a part of it is missing or corrupt"))
	}
	return parts, nil
}

// Write replaces the stored checkpoint, by compare-and-swap. Its parts must be stored already.
func (s *Store) Write(ctx context.Context, next Checkpoint) error {
	value, err := json.Marshal(next)
	if err != nil {
		return fmt.Errorf("encode the checkpoint: %w", err)
	}
	if s.revision, err = s.update(ctx, s.key(), value, s.revision); err != nil {
		return fmt.Errorf("save the checkpoint: %w", err)
	}
	s.saved = next
	s.opts.Monitor.Saved(next.Position)
	return nil
}

// Save writes the source's state as of mark.
func (s *Store) Save(ctx context.Context, mark stream.Mark, state ingest.Checkpoint) error {
	next, err := s.writeSnapshot(ctx, mark, state)
	if err != nil {
		return err
	}
	return s.Write(ctx, s.saved.advance(next))
}

// SaveWithoutFallbacks is Save for a position that a person chose. Recovery
// must never go back to a state from before that choice.
func (s *Store) SaveWithoutFallbacks(ctx context.Context, mark stream.Mark, state ingest.Checkpoint) error {
	next, err := s.writeSnapshot(ctx, mark, state)
	if err != nil {
		return err
	}
	previous := s.saved
	previous.Fallbacks = nil
	return s.Write(ctx, previous.advance(next))
}

// Reset replaces the checkpoint, readable or not, with one that has no state
// and covers all of the stream.
func (s *Store) Reset(ctx context.Context, info *jetstream.StreamInfo) error {
	if _, err := s.readValue(ctx); err != nil {
		return err
	}
	c := Empty(s.opts.Monitor.Origin.Kind, time.Now())
	c.StreamCreated = info.Created
	c.Through = info.State.LastSeq
	return s.Write(ctx, c)
}

func (s *Store) key() string { return s.opts.Monitor.Origin.Name }

func (s *Store) partKey(part int64, slot byte) string {
	return fmt.Sprintf("%s.part.%d.%d", s.key(), part, slot)
}

// readValue returns the stored checkpoint's bytes, and notes its revision.
func (s *Store) readValue(ctx context.Context) ([]byte, error) {
	value, revision, err := s.opts.Bucket.Read(ctx, s.key())
	if err != nil {
		return nil, fmt.Errorf("read the checkpoint: %w", err)
	}
	s.revision = revision
	return value, nil
}

// writeSnapshot stores the changed parts, and returns a snapshot that lists all parts.
func (s *Store) writeSnapshot(ctx context.Context, mark stream.Mark, state ingest.Checkpoint) (Snapshot, error) {
	next := Snapshot{
		Mark: mark, SavedAt: time.Now().UTC(), Position: state.Position,
		State: slices.Clone(state.State), // the source may reuse its buffer
		Parts: Manifest{}, PartsSum: s.saved.PartsSum,
	}
	maps.Copy(next.Parts, s.saved.Parts)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partWorkers)
	for part, data := range state.Parts {
		next.PartsSum -= s.partSums[part]
		if len(data) == 0 {
			delete(next.Parts, part)
			delete(s.partSums, part)
			continue
		}
		s.partSums[part] = partSum(part, data)
		next.PartsSum += s.partSums[part]
		slot := s.saved.freeSlot(part)
		next.Parts[part] = slot
		group.Go(func() error { return s.writePart(ctx, s.partKey(part, slot), data) })
	}
	if err := group.Wait(); err != nil {
		return Snapshot{}, fmt.Errorf("save the checkpoint's parts: %w", err)
	}
	return next, nil
}

// writePart reads the key's revision before the lease is checked. So the write
// cannot replace a later owner's, however late it arrives.
func (s *Store) writePart(ctx context.Context, key string, data []byte) error {
	_, revision, err := s.opts.Bucket.Read(ctx, key)
	if err != nil {
		return err
	}
	_, err = s.update(ctx, key, data, revision)
	return err
}

func (s *Store) update(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	if err := s.opts.CheckLease(); err != nil {
		return 0, err
	}
	return s.opts.Bucket.KV.Update(ctx, key, value, revision)
}
