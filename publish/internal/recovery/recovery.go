// Package recovery brings a source's state up to date with its stream. It
// compares the checkpoint with the stream, decides where to start (table.go),
// loads that state, and applies the source's records that follow it.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nuid"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/checkpoint"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// A Recovery is one source's recovery, up to the end of Stream as it was opened.
type Recovery struct {
	Stream      *stream.Stream
	Checkpoints *checkpoint.Store
	Index       *Index
	// Alone says that no other source of this process writes to the stream, so none would share the index.
	Alone      bool
	FirstSight FirstSight
	Monitor    *ingest.Monitor
	// Erased reports whether `feedgate erase` has removed a mark's record.
	Erased func(stream.Mark) bool
}

// A Result says where the source goes on.
type Result struct {
	// Start is the checkpoint that was loaded. The caller must pass it to Checkpoints.Adopt.
	Start checkpoint.Checkpoint
	Mark  stream.Mark
	// Gap, if not nil, must be stored and applied before any other record.
	Gap *ingest.Record
}

// Run loads the source's state, and applies its later records. It only reads
// from the broker, so it also works while the broker is full.
func (r Recovery) Run(ctx context.Context, state ingest.State) (Result, error) {
	start, err := r.chooseStart(ctx)
	if err != nil {
		return Result{}, err
	}
	if err := r.load(ctx, start, state); err != nil {
		return Result{}, err
	}
	return r.replay(ctx, start, state)
}

func newGapID(reason schema.GapReason) string { return "gap:" + string(reason) + ":" + nuid.Next() }

func reasonOfGap(id string) schema.GapReason {
	reason, _, _ := strings.Cut(strings.TrimPrefix(id, "gap:"), ":")
	return schema.GapReason(reason)
}

func (r Recovery) source() string { return r.Monitor.Origin.String() }

func (r Recovery) end() uint64 { return r.Stream.Info().State.LastSeq }

// chooseStart returns the checkpoint to load, made to fit the stream as it is now.
func (r Recovery) chooseStart(ctx context.Context) (checkpoint.Checkpoint, error) {
	start := checkpoint.Empty(r.Monitor.Origin.Kind, time.Now())
	stored, err := r.Checkpoints.Read(ctx, r.survives)
	if err != nil {
		return start, err
	}
	found, err := r.gatherEvidence(ctx, stored)
	if err != nil {
		return start, fmt.Errorf("compare the checkpoint with stream %s: %w", r.Stream.Name(), err)
	}
	if stored != nil {
		start = *stored
	}

	switch d := decide(found); d.action {
	case fallBack:
		r.Monitor.Log.Warn("the stream has lost its tail; fetching it again", "checkpoint", start.Sequence, "stream_end", r.end())
		start.Snapshot = start.Fallbacks[d.fallback]
		start.Fallbacks = start.Fallbacks[d.fallback:]
	case announceLoss:
		start.Mark = stream.Mark{Through: start.Through}
		start.Fallbacks = nil
		start.DueGap = newGapID(schema.GapStreamLost)
	case announceStateLost:
		start.DueGap = newGapID(schema.GapStateLost)
	case startNew:
		start.Through = r.end()
	}

	// In a stream that the checkpoint does not know, the source's records may be anywhere.
	if found.recreated && start.Sequence == 0 {
		start.Through = 0
		start.MovedAt = 0
		start.Fallbacks = nil
	}
	start.StreamCreated = r.Stream.Info().Created
	// New records will reuse the sequences of a lost tail.
	start.Through = min(start.Through, r.end())
	start.MovedAt = min(start.MovedAt, r.end())
	for i := range start.Fallbacks {
		start.Fallbacks[i].Through = min(start.Fallbacks[i].Through, r.end())
	}
	return start, nil
}

// gatherEvidence reads what decide needs to know about c, which may be nil.
func (r Recovery) gatherEvidence(ctx context.Context, c *checkpoint.Checkpoint) (e evidence, err error) {
	info := r.Stream.Info()
	e = evidence{first: info.State.FirstSeq, last: info.State.LastSeq}
	if c == nil {
		e.checkpointLost = r.Checkpoints.KeyExisted() || r.FirstSight.lostCheckpoint()
		e.hasRecords, err = r.hasRecords(ctx)
		return e, err
	}
	e.hasCheckpoint = true
	e.recreated = !c.StreamCreated.Equal(info.Created)
	e.latest, err = r.probe(ctx, c.Mark)
	if err != nil || e.stateOf(e.latest) == intact {
		return e, err
	}

	for _, fallback := range c.Fallbacks {
		p, err := r.probe(ctx, fallback.Mark)
		if err != nil {
			return e, err
		}
		if p.resumable, err = r.isResumable(ctx, fallback); err != nil {
			return e, err
		}
		e.fallbacks = append(e.fallbacks, p)
	}
	// A record that was not found may have expired since the stream was opened.
	current, err := r.Stream.Reopen(ctx)
	if err != nil {
		return e, err
	}
	e.first = current.Info().State.FirstSeq
	return e, nil
}

func (r Recovery) probe(ctx context.Context, mark stream.Mark) (probe, error) {
	if mark.Sequence == 0 {
		return probe{mark: mark}, nil
	}
	found, err := r.Stream.At(ctx, mark.Sequence)
	return probe{mark: mark, found: found, erased: r.Erased(mark)}, err
}

// survives reports whether the stream has lost nothing that a mark covers.
func (r Recovery) survives(ctx context.Context, mark stream.Mark) (bool, error) {
	p, err := r.probe(ctx, mark)
	e := evidence{first: r.Stream.Info().State.FirstSeq, last: r.end()}
	return e.stateOf(p) == intact, err
}

// isResumable reports whether a snapshot has a position, or a later record survives to give it one.
func (r Recovery) isResumable(ctx context.Context, snapshot checkpoint.Snapshot) (bool, error) {
	if snapshot.Position != "" {
		return true, nil
	}
	return r.Index.has(ctx, r.Stream, r.source(), stream.Range{First: snapshot.Through + 1, Last: r.end()})
}

func (r Recovery) load(ctx context.Context, c checkpoint.Checkpoint, state ingest.State) error {
	parts, err := r.Checkpoints.ReadParts(ctx, c.Snapshot)
	if err != nil {
		return err
	}
	err = state.Load(ingest.Checkpoint{Position: c.Position, State: c.State, Parts: parts})
	_, explained := errors.AsType[ingest.StopError](err)
	if err != nil && !explained {
		return r.Checkpoints.Unreadable(err)
	}
	return err
}

// eachRecordAfter visits the source's records after a sequence.
func (r Recovery) eachRecordAfter(ctx context.Context, sequence uint64, visit func(stream.Message) error) error {
	rest := stream.Range{First: sequence + 1, Last: r.end()}
	source := r.source()
	if !r.Alone {
		return r.Index.scan(ctx, r.Stream, source, rest, visit)
	}
	return r.Stream.Scan(ctx, rest, stream.OnlyFrom(source, visit))
}

// replay applies the source's records beyond the checkpoint.
func (r Recovery) replay(ctx context.Context, c checkpoint.Checkpoint, state ingest.State) (Result, error) {
	source := r.source()
	result := Result{Start: c, Mark: c.Mark}
	gapIsDue := c.DueGap != ""
	err := r.eachRecordAfter(ctx, c.Through, func(m stream.Message) error {
		if gapIsDue && strings.HasPrefix(m.ID, schema.MsgID(source, c.DueGap)) {
			gapIsDue = false
		}
		result.Mark.Sequence = m.Sequence
		result.Mark.ID = m.ID
		if err := state.Apply(m.Body); err != nil {
			return ingest.Stopf("cannot read this source's record %d in stream %s: %w. If feedgate did not write it, "+
				"remove it with `nats stream rmm %[2]s %[1]d` and restart", m.Sequence, m.Stream, err)
		}
		return nil
	})
	if err != nil {
		return Result{}, fmt.Errorf("read stream %s: %w", r.Stream.Name(), err)
	}
	result.Mark.Through = r.end()
	if gapIsDue {
		result.Gap = new(r.Monitor.Origin.Gap(c.DueGap, schema.GapData{Reason: reasonOfGap(c.DueGap), Before: c.Position}))
	}
	return result, nil
}
