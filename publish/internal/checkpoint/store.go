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

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// ErrGone means that the bucket no longer has the checkpoint that was written last.
var ErrGone = errors.New("the checkpoint was removed or replaced in its bucket")

// Options tie a [Store] to its source.
type Options struct {
	Bucket  *stream.Bucket
	Monitor *ingest.Monitor
	Backup  *Backup
	// CheckLease is called before each write, and an error stops the write.
	CheckLease func() error
}

// A Store reads and writes one source's checkpoint, from one recovery until its
// first error. A write that fails with a [conn.FullError] may be tried again.
// Use it from one goroutine at a time.
type Store struct {
	opts  Options
	parts partStore

	// These describe the checkpoint in the bucket.
	saved    Checkpoint
	revision uint64
	partSums map[int64]uint64

	// restoring says that Read returned the backup, whose parts the bucket lacks.
	restoring bool
	// loaded has the parts from ReadParts, until Adopt makes it the backup.
	loaded Backup
}

// NewStore returns a Store. Call Read, ReadParts and Adopt before the first Save.
func NewStore(opts Options) *Store {
	return &Store{opts: opts, parts: partStore{bucket: opts.Bucket, name: opts.Monitor.Origin.Name, checkLease: opts.CheckLease}}
}

// Saved returns the checkpoint that was written last.
func (s *Store) Saved() Checkpoint { return s.saved }

// KeyExisted reports whether Read found the source's key, if only as a deletion.
func (s *Store) KeyExisted() bool { return s.revision != 0 }

// Unreadable returns the error that stops the source and leaves its state as it is.
func (s *Store) Unreadable(cause error) error {
	return ingest.Stopf("cannot use the checkpoint %s in bucket %s: %w. Run the feedgate that wrote it, or restore the bucket, "+
		"or stop the gateway and start afresh with `feedgate cursor reset %[1]s`", s.key(), s.opts.Bucket.Name(), cause)
}

// Read returns the stored checkpoint, or the backup if the bucket has lost that, or nil.
// survives reports whether the stream still has what a mark covers.
func (s *Store) Read(ctx context.Context, survives func(context.Context, stream.Mark) (bool, error)) (*Checkpoint, error) {
	stored, err := s.readStored(ctx)
	if err != nil || !s.opts.Backup.replaces(stored, s.revision) {
		return stored, err
	}
	if stored != nil {
		// A power cut takes the stream back too. Only the older checkpoint can fetch the lost records again.
		usable, err := survives(ctx, s.opts.Backup.checkpoint.Mark)
		if err != nil || !usable {
			return stored, err
		}
	}
	s.opts.Monitor.Log.Warn("the cursor bucket has lost the checkpoint; saving it again from memory", "bucket", s.opts.Bucket.Name())
	s.restoring = true
	c := s.opts.Backup.checkpoint
	c.Fallbacks = nil // the backup does not have their parts
	if stored != nil {
		// Keep clear of the stored checkpoint's slots, so that a crash in the middle leaves it whole.
		c.Parts = maps.Clone(c.Parts)
		for part := range c.Parts {
			c.Parts[part] = stored.freeSlot(part)
		}
	}
	return &c, nil
}

// ReadParts returns the parts of the snapshot that the source will go on from.
func (s *Store) ReadParts(ctx context.Context, snapshot Snapshot) (parts map[int64][]byte, err error) {
	if s.restoring {
		parts = copyOf(s.opts.Backup.parts).parts
	} else if parts, err = s.parts.read(ctx, snapshot.Parts); err != nil {
		return nil, err
	}
	s.partSums = make(map[int64]uint64, len(parts))
	var total uint64
	for part, data := range parts {
		s.partSums[part] = partSum(part, data)
		total += s.partSums[part]
	}
	if total != snapshot.PartsSum {
		return nil, s.Unreadable(errors.New("a part of it is missing or corrupt"))
	}
	s.loaded = copyOf(parts)
	return parts, nil
}

// Adopt writes the checkpoint that the source has recovered from. An earlier
// owner's late save then fails its compare-and-swap.
func (s *Store) Adopt(ctx context.Context, c Checkpoint) error {
	if s.restoring {
		if err := s.parts.write(ctx, c.Parts, s.loaded.parts); err != nil {
			return err
		}
	}
	if err := s.write(ctx, c, &s.loaded); err != nil {
		return err
	}
	*s.opts.Backup = s.loaded
	s.loaded = Backup{}
	return nil
}

// Rewrite writes the saved checkpoint again, with another Through. It fails if
// somebody else has written the checkpoint since.
func (s *Store) Rewrite(ctx context.Context, through uint64) error {
	next := s.saved
	next.Through = through
	return s.write(ctx, next, s.opts.Backup)
}

// Save writes the source's state as of mark.
func (s *Store) Save(ctx context.Context, mark stream.Mark, state ingest.Checkpoint) error {
	return s.save(ctx, s.saved, mark, state)
}

// SaveMoved is Save for a position that a person chose. It drops the fallbacks,
// because recovery must never go back to a state from before that choice.
func (s *Store) SaveMoved(ctx context.Context, mark stream.Mark, state ingest.Checkpoint) error {
	previous := s.saved
	previous.Fallbacks = nil
	previous.MovedAt = mark.Through
	return s.save(ctx, previous, mark, state)
}

// Clear replaces the checkpoint, readable or not, with one that has no state,
// and deletes the parts. The next recovery applies the records after the sequence through.
func (s *Store) Clear(ctx context.Context, info *jetstream.StreamInfo, through uint64) (err error) {
	if _, s.revision, err = s.opts.Bucket.Read(ctx, s.key()); err != nil {
		return fmt.Errorf("read the checkpoint: %w", err)
	}
	c := Empty(s.opts.Monitor.Origin.Kind, time.Now())
	c.StreamCreated = info.Created
	c.Through = through
	c.MovedAt = info.State.LastSeq
	if err := s.write(ctx, c, &Backup{}); err != nil {
		return err
	}
	return s.parts.deleteAll(ctx)
}

// Confirm returns [ErrGone] if the bucket does not have the checkpoint that was written last.
func (s *Store) Confirm(ctx context.Context) error {
	_, revision, err := s.opts.Bucket.Read(ctx, s.key())
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && revision != s.revision {
		return ErrGone
	}
	return err
}

func (s *Store) key() string { return s.opts.Monitor.Origin.Name }

// readStored returns the bucket's checkpoint, or nil, and notes its revision.
func (s *Store) readStored(ctx context.Context) (*Checkpoint, error) {
	value, revision, err := s.opts.Bucket.Read(ctx, s.key())
	if err != nil {
		return nil, fmt.Errorf("read the checkpoint: %w", err)
	}
	s.revision = revision
	if value == nil {
		return nil, nil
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

// save writes the changed parts to free slots, and then the checkpoint that follows previous.
func (s *Store) save(ctx context.Context, previous Checkpoint, mark stream.Mark, state ingest.Checkpoint) error {
	next := Snapshot{
		Mark: mark, SavedAt: time.Now().UTC(), Position: state.Position,
		State: slices.Clone(state.State), // the source may reuse its buffer
		Parts: Manifest{}, PartsSum: s.saved.PartsSum,
	}
	maps.Copy(next.Parts, s.saved.Parts)
	sums := make(map[int64]uint64, len(state.Parts))
	for part, data := range state.Parts {
		if len(data) == 0 {
			sums[part] = 0
			delete(next.Parts, part)
		} else {
			sums[part] = partSum(part, data)
			next.Parts[part] = s.saved.freeSlot(part)
		}
		next.PartsSum += sums[part] - s.partSums[part]
	}
	if err := s.parts.write(ctx, next.Parts, state.Parts); err != nil {
		return err
	}
	if err := s.write(ctx, previous.advance(next), s.opts.Backup); err != nil {
		return err
	}
	maps.Copy(s.partSums, sums)
	maps.DeleteFunc(s.partSums, func(_ int64, sum uint64) bool { return sum == 0 })
	s.opts.Backup.updateParts(state.Parts)
	return nil
}

// write replaces the stored checkpoint by compare-and-swap, and notes it in the backup.
func (s *Store) write(ctx context.Context, next Checkpoint, backup *Backup) error {
	value, err := json.Marshal(next)
	if err != nil {
		return fmt.Errorf("encode the checkpoint: %w", err)
	}
	if err := s.opts.CheckLease(); err != nil {
		return err
	}
	revision, err := s.opts.Bucket.Update(ctx, s.key(), value, s.revision)
	if err != nil {
		return fmt.Errorf("save the checkpoint: %w", err)
	}
	s.saved = next
	s.revision = revision
	backup.checkpoint = next
	backup.revision = revision
	s.opts.Monitor.Saved(next.Position)
	return nil
}
