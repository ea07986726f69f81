// Package appender stores a source's records in a stream: in order, once each,
// and never behind the late write of an earlier owner.
package appender

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nuid"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// Each time that two busy deployments change places at the stream's end, one of
// them sends a batch in vain. So the one that loses its place waits for a few of
// the other's batches. Both count as busy from busyRecords on, so a quiet source never waits.
const (
	busyRecords = 500
	yieldTime   = 40 * time.Millisecond
)

// Options tie an [Appender] to its source.
type Options struct {
	Writer  *Writer
	Stream  *stream.Stream
	Monitor *ingest.Monitor
	// Subject returns the subject of a record, with the deployment's prefix.
	Subject func(*ingest.Record) string
	// CheckLease is called before each write, and an error stops the write.
	CheckLease func() error
}

// An Appender writes one source's records, from one recovery until its first
// error. Use it from one goroutine at a time.
type Appender struct {
	opts   Options
	source string
	mark   stream.Mark
	fence  fence
	// stream is the stream as of Begin, or of a later look at its first sequence.
	stream *stream.Stream
	// movedAt is the checkpoint's MovedAt.
	movedAt  uint64
	sizer    batchSizer
	headroom headroom
	// renameNext gives the next record a new Nats-Msg-Id.
	renameNext bool
}

// New returns an Appender. Call [Appender.Begin] and [Appender.Resume] before the first append.
func New(opts Options) *Appender {
	source := opts.Monitor.Origin.String()
	return &Appender{opts: opts, source: source, fence: fence{stream: opts.Stream, source: source}}
}

// Begin returns the stream as it is now. The source must recover up to that
// stream's end. The appender notices any record of the source that lands later.
func (a *Appender) Begin(ctx context.Context) (*stream.Stream, error) {
	w := a.opts.Writer
	asked := time.Now()
	err := w.inTurn(ctx, func() (err error) {
		a.stream, err = w.sync(ctx, a.opts.Stream, asked)
		a.fence.reset(w)
		return err
	})
	return a.stream, err
}

// Resume sets the mark that recovery reached. movedAt is where the stream ended
// when a person last moved the source's position.
func (a *Appender) Resume(mark stream.Mark, movedAt uint64) {
	a.mark = mark
	a.movedAt = movedAt
}

// Mark is the source's place in the stream.
func (a *Appender) Mark() stream.Mark { return a.mark }

// Verify checks that the stream still has the source's last record, and none
// after it. It then moves the mark's Through to the stream's end.
func (a *Appender) Verify(ctx context.Context) error {
	w := a.opts.Writer
	return w.inTurn(ctx, func() error {
		a.fence.nextTaken = false // read the stream again
		if err := a.fence.check(ctx, w, a.mark); err != nil {
			return err
		}
		if err := a.opts.CheckLease(); err != nil {
			return err
		}
		a.mark.Through = w.last
		a.fence.reset(w)
		return nil
	})
}

// Append stores records in order, and returns those that it has not stored. After a
// [conn.FullError] the caller may append those again. sent is as in [ingest.Log].
func (a *Appender) Append(ctx context.Context, records []ingest.Record, sent func()) (rest []ingest.Record, err error) {
	start := time.Now()
	yielded := false
	for len(records) > 0 {
		var r result
		err := a.opts.Writer.inTurn(ctx, func() (err error) {
			r, err = a.sendNext(ctx, records, sent)
			return err
		})
		if err != nil {
			return records, fmt.Errorf("append to stream %s: %w", a.stream.Name(), err)
		}
		a.opts.Monitor.Stored(r.stored, start) // outside the turn, so that the next source need not wait for it
		records = records[r.done:]
		if len(r.again) > 0 {
			records = slices.Concat(r.again, records)
		}
		if !yielded && min(r.overtakenBy, len(records)) >= busyRecords {
			yielded = true
			if err := retry.Sleep(ctx, yieldTime); err != nil {
				return records, err
			}
		}
	}
	return nil, nil
}

// A result says what one exchange did with the first records.
type result struct {
	// done counts the records that it dealt with. It may be zero.
	done int
	// stored are those of them that are new in the stream, and again those that must be sent again.
	stored, again []ingest.Record
	// overtakenBy counts the messages that other processes stored since this one last looked.
	overtakenBy int
}

// sendNext sends one message or one batch. The caller has the writer's turn.
func (a *Appender) sendNext(ctx context.Context, records []ingest.Record, sent func()) (result, error) {
	w := a.opts.Writer
	if err := a.fence.check(ctx, w, a.mark); err != nil {
		return result{}, err
	}
	b := a.nextBatch(ctx, records)
	if err := a.opts.CheckLease(); err != nil {
		return result{}, err
	}
	answer, err := w.wire.send(ctx, a.stream, b, sent)
	if mayBePartial(b, answer, err) {
		r, readErr := a.onPartial(ctx, b, err)
		if r.done > 0 || readErr != nil {
			return r, readErr
		}
		if b.atomic { // the answer to a lone record will say why
			a.sizer.onAtomicRefused(len(b.records))
			return result{}, nil
		}
	}
	stored := int(max(answer.Sequence, b.after) - b.after)
	switch {
	case err != nil:
		return result{}, a.stream.ExplainWrite(ctx, err)
	case answer.Error != nil, answer.Duplicate:
		return a.onRefusal(ctx, b, answer)
	case stored > len(b.records), b.atomic && stored < len(b.records):
		return result{}, fmt.Errorf("sequence %d was acknowledged, with %d records sent after %d", answer.Sequence, len(b.records), b.after)
	}
	a.sizer.onStored(stored, len(b.records))
	if stored > 0 {
		a.advance(answer.Sequence, b.id(stored-1))
	}
	return result{done: stored, stored: b.records[:stored]}, nil
}

// advance moves the mark to a record that this appender has stored.
func (a *Appender) advance(sequence uint64, id string) {
	a.opts.Writer.last = sequence
	a.mark = stream.Mark{Sequence: sequence, ID: id, Through: sequence}
	a.fence.reset(a.opts.Writer)
	a.renameNext = false
}

// onPartial finds out from the stream which records of a batch were stored.
func (a *Appender) onPartial(ctx context.Context, b batch, sendErr error) (result, error) {
	if cut, ok := errors.AsType[cutShortError](sendErr); ok && cut.before > 0 {
		// A cluster may still be storing the messages before the refused one.
		if _, err := a.fence.firstAfter(ctx, b.after+uint64(cut.before)-1); err != nil {
			return result{}, errors.Join(sendErr, err)
		}
	}
	indexes, err := readBack(ctx, a.stream, b)
	if err != nil || len(indexes) == 0 {
		return result{}, err
	}
	a.sizer.onStored(len(indexes), len(b.records))
	a.advance(b.after+uint64(len(indexes)), b.id(indexes[len(indexes)-1]))
	stored, again := separate(b.records, indexes)
	return result{done: len(b.records), stored: stored, again: again}, nil
}

func (a *Appender) nextBatch(ctx context.Context, pending []ingest.Record) batch {
	config := a.stream.Info().Config
	atomic := config.AllowAtomicPublish && (!config.AllowBatchPublish || a.opts.Writer.preferAtomic.Load())
	limit := 1 // plain messages that are in flight together can leave holes
	switch {
	case atomic:
		limit = maxAtomicBatch
	case config.AllowBatchPublish:
		limit = MaxBatch
	}
	records := a.sizer.take(pending, limit)
	if atomic && len(records) > 1 && config.Replicas <= 1 && !a.headroom.take(ctx, a.stream.Conn()) {
		records = records[:1]
	}
	suffix := ""
	if a.renameNext {
		suffix = "#" + nuid.Next()
	}
	return batch{
		records: records,
		atomic:  atomic && len(records) > 1,
		after:   a.opts.Writer.last,
		skew:    a.opts.Writer.skew,
		subject: a.opts.Subject,
		id:      func(i int) string { return schema.MsgID(a.source, records[i].ID) + suffix },
	}
}

// onRefusal handles a message or a batch of which the stream stored nothing.
func (a *Appender) onRefusal(ctx context.Context, b batch, answer ack) (result, error) {
	a.sizer.onRefused()
	if last, ok := answer.actualLast(); ok {
		r := result{overtakenBy: int(max(last, b.after) - b.after)}
		return r, a.opts.Writer.correctLast(ctx, a.stream, last) // the fence then finds out who has written
	}
	switch {
	case b.atomic:
		// Any of its records may be the cause, or the server's limit on batches.
		a.sizer.onAtomicRefused(len(b.records))
		return result{}, nil
	case answer.isDuplicate():
		return a.onDuplicate(ctx, answer.Sequence, b.id(0))
	}
	return result{}, a.stream.ExplainWrite(ctx, answer.Error)
}

// onDuplicate handles a message whose id the broker remembers at this sequence.
func (a *Appender) onDuplicate(ctx context.Context, sequence uint64, id string) (result, error) {
	stored, err := a.wasStored(ctx, sequence, id)
	switch {
	case err != nil:
		return result{}, err
	case !stored:
		a.renameNext = true
		return result{}, nil
	case sequence > a.mark.Through:
		return result{}, ErrLateWrite
	}
	a.opts.Monitor.Duplicates(1)
	return result{done: 1}, nil
}

// wasStored reports whether the record that the broker remembers is in the
// stream, or was purged from its head. A 2.10 cluster also remembers the ids of
// messages that it refused.
func (a *Appender) wasStored(ctx context.Context, sequence uint64, id string) (bool, error) {
	if sequence == 0 {
		return false, nil
	}
	if sequence >= a.stream.Info().State.FirstSeq {
		msg, err := a.stream.At(ctx, sequence)
		if err != nil || msg != nil {
			return msg != nil && msg.ID == id, err
		}
		current, err := a.stream.Reopen(ctx)
		if err != nil {
			return false, err
		}
		a.stream = current
	}
	// A person who purges the stream and moves the position back wants those records again.
	return sequence < a.stream.Info().State.FirstSeq && sequence > a.movedAt, nil
}
