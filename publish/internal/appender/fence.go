package appender

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

var (
	// ErrLateWrite means that the stream has records of the source that this appender did not store.
	ErrLateWrite = errors.New("an earlier owner's write arrived late")
	// ErrTailLost means that the stream no longer has records that it acknowledged.
	ErrTailLost = errors.New("the stream has lost records")
)

// A fence tells the writes of other sources from those of this source's earlier owner.
//
// Every message names the sequence that it expects to follow, and an earlier
// owner knew no sequence beyond mark.Through. So its late write can land only at
// mark.Through+1. Once another source has taken that sequence, no late write can land at all.
type fence struct {
	stream *stream.Stream
	source string
	// resyncs is the writer's count when this source last knew the stream's end.
	resyncs uint64
	// nextTaken says that another source has the sequence mark.Through+1.
	nextTaken bool
}

// reset notes that the source's mark is at the stream's end.
func (f *fence) reset(w *Writer) {
	f.resyncs = w.resyncs
	f.nextTaken = false
}

// check returns an error if the source must recover before it writes again. It
// reads nothing while only this process writes. The caller has the writer's turn.
func (f *fence) check(ctx context.Context, w *Writer, mark stream.Mark) error {
	switch {
	case f.resyncs == w.resyncs:
		return nil
	case w.last < mark.Through:
		return ErrTailLost
	case f.nextTaken:
		return nil
	}
	// The stream is long enough, but other writers may have refilled a lost tail.
	if mark.Sequence != 0 {
		msg, err := f.stream.At(ctx, mark.Sequence)
		if err != nil {
			return err
		}
		if msg != nil && msg.ID != mark.ID {
			return ErrTailLost
		}
	}
	if w.last == mark.Through {
		f.reset(w)
		return nil
	}
	next, err := f.firstAfter(ctx, mark.Through)
	if err != nil {
		return err
	}
	if next != nil && next.IsFrom(f.source) {
		return ErrLateWrite
	}
	f.nextTaken = true
	return nil
}

// firstAfter returns the first message after a sequence that the stream is
// known to have passed, or nil if all later messages were deleted.
func (f *fence) firstAfter(ctx context.Context, sequence uint64) (*stream.Message, error) {
	deadline := time.Now().Add(conn.RequestTimeout)
	for time.Now().Before(deadline) {
		msg, err := f.stream.AtOrAfter(ctx, sequence+1)
		if err != nil || msg != nil {
			return msg, err
		}
		// A cluster numbers a message before it stores it. The stream's state counts only stored ones.
		current, err := f.stream.Reopen(ctx)
		if err != nil {
			return nil, err
		}
		if current.Info().State.LastSeq > sequence {
			return f.stream.AtOrAfter(ctx, sequence+1)
		}
		if err := retry.Sleep(ctx, time.Millisecond); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("sequence %d was given out and never stored", sequence+1)
}
