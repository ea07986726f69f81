// Package appender stores a source's records in a stream: in order, once each,
// and never behind the late write of an earlier owner.
package appender

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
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
	// AwaitRoom is called when the broker has no room. The write is tried again unless it returns an error.
	AwaitRoom func(cause error) error
}

// An Appender writes one source's records, from one recovery until its first
// error. Use it from one goroutine at a time.
type Appender struct {
	opts   Options
	source string
	mark   stream.Mark
	fence  fence
}

// New returns an Appender. Call [Appender.Begin] and [Appender.Resume] before the first append.
func New(opts Options) *Appender {
	source := opts.Monitor.Origin.String()
	return &Appender{opts: opts, source: source, fence: fence{stream: opts.Stream, source: source}}
}

// Begin returns the stream as it is now. The source must recover up to that
// stream's end. The appender notices any record of the source that lands later.
func (a *Appender) Begin(ctx context.Context) (current *stream.Stream, err error) {
	w := a.opts.Writer
	err = w.inTurn(ctx, func() error {
		current, err = w.sync(ctx, a.opts.Stream)
		a.fence.reset(w)
		return err
	})
	return current, err
}

// Resume sets the mark that recovery reached.
func (a *Appender) Resume(mark stream.Mark) { a.mark = mark }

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

// A job is the progress of one call of Append.
type job struct {
	// pending records are not yet in the stream.
	pending []ingest.Record
	sent    func()
	start   time.Time
	// sendAlone sends the next record by itself, because only then does the broker say why it refuses it.
	sendAlone bool
	// renameNext gives the next record a new Nats-Msg-Id.
	renameNext bool
}

// A fullError means that the broker has no room, and stored nothing.
type fullError struct{ error }

// Append implements the method of [ingest.Log].
func (a *Appender) Append(ctx context.Context, records []ingest.Record, sent func()) error {
	j := &job{pending: records, sent: sent, start: time.Now()}
	for len(j.pending) > 0 {
		var stored []ingest.Record
		err := a.opts.Writer.inTurn(ctx, func() (err error) {
			stored, err = a.sendNext(ctx, j)
			return err
		})
		a.opts.Monitor.Stored(stored, j.start) // outside the turn, so that the next source need not wait for it
		if full, ok := errors.AsType[fullError](err); ok {
			err = a.opts.AwaitRoom(fmt.Errorf("stream %s takes no more records (%w): raise its limit, or remove old records",
				a.opts.Stream.Name(), full))
		}
		if err != nil {
			return fmt.Errorf("append to stream %s: %w", a.opts.Stream.Name(), err)
		}
	}
	return nil
}

// sendNext sends one message or one batch, and returns the records that the
// stream stored. The caller has the writer's turn.
func (a *Appender) sendNext(ctx context.Context, j *job) ([]ingest.Record, error) {
	w := a.opts.Writer
	if err := a.fence.check(ctx, w, a.mark); err != nil {
		return nil, err
	}
	b := a.nextBatch(j)
	if err := a.opts.CheckLease(); err != nil {
		return nil, err
	}
	answer, err := w.wire.send(ctx, a.opts.Stream, b, j.sent)
	switch {
	case err != nil:
		return nil, err
	case answer.isDuplicate():
		return nil, a.onDuplicate(ctx, j, answer.Sequence, b.id(0))
	case answer.Error != nil:
		return nil, a.onRefusal(j, answer.Error)
	case answer.Sequence > b.after+uint64(len(b.records)):
		return nil, fmt.Errorf("sequence %d was acknowledged, with %d records sent after %d", answer.Sequence, len(b.records), b.after)
	}

	stored := int(max(answer.Sequence, b.after) - b.after)
	j.sendAlone = stored < len(b.records)
	if stored > 0 {
		w.last = answer.Sequence
		a.mark = stream.Mark{Sequence: w.last, ID: b.id(stored - 1), Through: w.last}
		a.fence.reset(w)
		j.pending = j.pending[stored:]
		j.renameNext = false
	}
	return b.records[:stored], nil
}

func (a *Appender) nextBatch(j *job) batch {
	records := firstBatch(j.pending)
	if j.sendAlone || !a.opts.Stream.Info().Config.AllowBatchPublish {
		records = records[:1]
	}
	suffix := ""
	if j.renameNext {
		suffix = "#" + nuid.Next()
	}
	return batch{
		records: records,
		after:   a.opts.Writer.last,
		subject: a.opts.Subject,
		id:      func(i int) string { return schema.MsgID(a.source, records[i].ID) + suffix },
	}
}

// onRefusal handles a message that the stream did not store.
func (a *Appender) onRefusal(j *job, cause *jetstream.APIError) error {
	switch cause.ErrorCode {
	case jetstream.JSErrCodeStreamWrongLastSequence:
		// Somebody else has written. The fence finds out who, before the next try.
		var last uint64
		if _, err := fmt.Sscanf(cause.Description, "wrong last sequence: %d", &last); err == nil {
			a.opts.Writer.setLast(last)
			j.sendAlone = true // a busy writer may win again, and a whole batch would be sent in vain
			return nil
		}
	case conn.CodeStoreFailed, conn.CodeAccountFull, conn.CodeServerFull:
		j.sendAlone = true
		return fullError{cause}
	}
	return cause
}

// onDuplicate handles a message whose id the broker remembers. It believes the
// broker only if the record is there: a 2.10 cluster also remembers the ids of
// messages that it refused.
func (a *Appender) onDuplicate(ctx context.Context, j *job, sequence uint64, id string) error {
	var msg *stream.Message
	if sequence != 0 {
		var err error
		if msg, err = a.opts.Stream.At(ctx, sequence); err != nil {
			return err
		}
	}
	switch {
	case msg == nil || msg.ID != id:
		j.sendAlone = true
		j.renameNext = true
	case sequence > a.mark.Through:
		return ErrLateWrite
	default:
		a.opts.Monitor.Duplicates(1)
		j.pending = j.pending[1:]
	}
	return nil
}
