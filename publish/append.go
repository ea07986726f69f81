package publish

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/schema"
)

// fullRetry is how often a full stream is tried again.
const fullRetry = 500 * time.Millisecond

func (s *session) Append(records []ingest.Record, sent func()) error {
	return s.guard(func() error {
		if !s.recovered {
			return errNotRecovered
		}
		return s.append(records, sent)
	})
}

// An appending is one Append on its way.
type appending struct {
	records []ingest.Record
	sent    func()
	start   time.Time
	// done records are in the stream, and the monitor knows of counted ones.
	done, counted int
	// alone sends the next record by itself, to hear why it is not stored.
	alone bool
	// renamed gives the next record a new Nats-Msg-Id.
	renamed bool
}

func (s *session) append(records []ingest.Record, sent func()) error {
	a := &appending{records: records, sent: sent, start: time.Now()}
	defer s.count(a)
	if err := s.storeAttachments(records); err != nil {
		return err
	}
	for a.done < len(records) {
		err := s.writer.inTurn(s.ctx, func() error { return s.round(a) })
		if full, ok := errors.AsType[fullError](err); ok {
			s.count(a)
			err = s.hold(full)
		}
		if err != nil {
			return fmt.Errorf("append to stream %s: %w", s.writer.wire.stream, err)
		}
	}
	s.monitor.Held(nil)
	return nil
}

// round sends one message or one batch, and acts on the answer.
func (s *session) round(a *appending) error {
	w := s.writer
	if err := s.checkFence(); err != nil {
		return err
	}
	batch := batchOf(a.records[a.done:])
	if a.alone || !s.batched {
		batch = batch[:1]
	}
	suffix := ""
	if a.renamed {
		suffix = "#" + nuid.Next()
	}
	id := func(i int) string { return schema.MsgID(s.source, batch[i].ID) + suffix }
	if err := s.lease.valid(); err != nil {
		return err
	}
	answer, err := w.wire.send(s.ctx, w.link.conn, w.last, batch, id, a.sent)
	switch {
	case err != nil:
		return err
	case answer.Duplicate, answer.Error != nil && answer.Error.ErrorCode == codeDuplicatePending:
		return s.duplicate(a, answer.Sequence, id(0))
	case answer.Error != nil:
		return s.refused(a, answer.Error)
	case answer.Sequence > w.last+uint64(len(batch)):
		return fmt.Errorf("sequence %d was acknowledged, with %d records sent after %d", answer.Sequence, len(batch), w.last)
	}
	stored := int(max(answer.Sequence, w.last) - w.last)
	if stored > 0 {
		w.last = answer.Sequence
		s.mark = mark{Sequence: w.last, ID: id(stored - 1), Through: w.last}
		s.fence = fence{surprises: w.surprises}
		a.done += stored
		a.renamed = false
	}
	a.alone = stored < len(batch)
	return nil
}

// A fullError means that the stream has no room, and stored nothing.
type fullError struct{ error }

// refused handles a message that the stream did not store.
func (s *session) refused(a *appending, cause *jetstream.APIError) error {
	switch cause.ErrorCode {
	case jetstream.JSErrCodeStreamWrongLastSequence:
		// Somebody else has written. The next round finds out who.
		var last uint64
		if _, err := fmt.Sscanf(cause.Description, "wrong last sequence: %d", &last); err == nil {
			s.writer.observe(last)
			a.alone = true // a busy neighbour may win again, and a whole batch would be sent in vain
			return nil
		}
	case codeStoreFailed, codeAccountFull, codeServerFull:
		a.alone = true
		return fullError{cause}
	}
	return cause
}

// duplicate handles a message whose id the broker remembers. The broker is
// believed only if it has the record: a 2.10 cluster also remembers the ids of
// messages that it refused.
func (s *session) duplicate(a *appending, sequence uint64, id string) error {
	if sequence != 0 {
		msg, err := s.stream.at(s.ctx, sequence)
		if err != nil {
			return err
		}
		if msg != nil && msgID(msg) == id {
			if sequence > s.mark.Through {
				return errOtherOwner
			}
			s.count(a)
			s.monitor.Duplicates(1)
			a.done++
			a.counted++
			return nil
		}
	}
	a.alone, a.renamed = true, true
	return nil
}

// hold waits for room, unless the gateway is shutting down.
func (s *session) hold(cause error) error {
	s.monitor.Held(fmt.Errorf("stream %s takes no more records (%w): raise its limit, or remove old records",
		s.writer.wire.stream, cause))
	return retry.Sleep(s.stopping, fullRetry)
}

func (s *session) count(a *appending) {
	s.monitor.Stored(a.records[a.counted:a.done], a.start)
	a.counted = a.done
}
