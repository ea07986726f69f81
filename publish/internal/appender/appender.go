// Package appender stores a source's records in a stream: in order, once each,
// and never behind the late write of an earlier owner.
package appender

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nuid"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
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
	movedAt uint64
	sizer   batchSizer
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
	for len(records) > 0 {
		var r result
		err := a.opts.Writer.inTurn(ctx, func() (err error) {
			r, err = a.sendNext(ctx, records, sent)
			return err
		})
		if err != nil {
			return records, fmt.Errorf("append to stream %s: %w", a.stream.Name(), err)
		}
		a.opts.Monitor.Stored(records[:r.stored], start) // outside the turn, so that the next source need not wait for it
		records = records[r.stored+r.duplicates:]
	}
	return nil, nil
}

// A result says what one exchange did with the first records. If both counts are zero, they are sent again.
type result struct{ stored, duplicates int }

// sendNext sends one message or one batch. The caller has the writer's turn.
func (a *Appender) sendNext(ctx context.Context, records []ingest.Record, sent func()) (result, error) {
	w := a.opts.Writer
	if err := a.fence.check(ctx, w, a.mark); err != nil {
		return result{}, err
	}
	b := a.nextBatch(records)
	if err := a.opts.CheckLease(); err != nil {
		return result{}, err
	}
	answer, err := w.wire.send(ctx, a.stream, b, sent)
	if err != nil {
		answer, err = a.ackFromStream(ctx, b, err)
	}
	if err != nil {
		return result{}, a.stream.ExplainWrite(ctx, err)
	}
	stored := int(max(answer.Sequence, b.after) - b.after)
	switch {
	case answer.Error != nil, answer.Duplicate:
		return a.onRefusal(ctx, b, answer)
	case stored > len(b.records):
		return result{}, fmt.Errorf("sequence %d was acknowledged, with %d records sent after %d", answer.Sequence, len(b.records), b.after)
	}

	a.sizer.onStored(stored, len(b.records))
	if stored > 0 {
		w.last = answer.Sequence
		a.mark = stream.Mark{Sequence: w.last, ID: b.id(stored - 1), Through: w.last}
		a.fence.reset(w)
		a.renameNext = false
	}
	return result{stored: stored}, nil
}

// ackFromStream makes up for the ack that a batch does not get when the broker's
// storage fills in the middle of it. It looks in the stream for the last record
// that was stored. If it finds none, it returns sendErr.
func (a *Appender) ackFromStream(ctx context.Context, b batch, sendErr error) (ack, error) {
	var sequence uint64
	if cut, ok := errors.AsType[cutShortError](sendErr); ok && cut.before > 0 {
		sequence = b.after + uint64(cut.before)
	} else if b.atomic && errors.Is(sendErr, context.DeadlineExceeded) {
		// A single server then stores a part of an atomic batch, and says nothing.
		if current, err := a.stream.Reopen(ctx); err == nil {
			sequence = current.Info().State.LastSeq
		}
	}
	if sequence <= b.after || sequence > b.after+uint64(len(b.records)) {
		return ack{}, sendErr
	}
	last, err := a.fence.firstAfter(ctx, sequence-1)
	if err != nil || last == nil || last.Sequence != sequence || last.ID != b.id(int(sequence-b.after-1)) {
		return ack{}, sendErr
	}
	return ack{Sequence: sequence}, nil
}

func (a *Appender) nextBatch(pending []ingest.Record) batch {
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
	suffix := ""
	if a.renameNext {
		suffix = "#" + nuid.Next()
	}
	return batch{
		records: records,
		atomic:  atomic && len(records) > 1,
		after:   a.opts.Writer.last,
		subject: a.opts.Subject,
		id:      func(i int) string { return schema.MsgID(a.source, records[i].ID) + suffix },
	}
}

// onRefusal handles a message or a batch of which the stream stored nothing.
func (a *Appender) onRefusal(ctx context.Context, b batch, answer ack) (result, error) {
	a.sizer.onRefused()
	if last, ok := answer.actualLast(); ok {
		a.opts.Writer.setLast(last) // somebody else has written, and the fence finds out who
		return result{}, nil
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
	return result{duplicates: 1}, nil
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
