package publish

import (
	"errors"
	"fmt"
	"time"

	"github.com/feedgate/feedgate/internal/retry"
)

var (
	errOtherOwner = errors.New("an earlier owner's write arrived late")
	errTailLost   = errors.New("the stream has lost records")
)

// A fence tells a neighbour's writes from those of an earlier owner.
//
// Every message names the sequence that it expects, and an earlier owner knew
// none beyond mark.Through. Its late write can therefore land only at the
// sequence after that. Once another source has taken that one, the source's
// past is sealed, and any other writer is a neighbour.
type fence struct {
	// surprises is the writer's count when the session last knew the stream's end.
	surprises uint64
	sealed    bool
}

// checkFence returns an error if the source must recover before it writes
// again. It costs nothing while only this process writes, and needs the turn.
func (s *session) checkFence() error {
	w := s.writer
	switch {
	case s.fence.surprises == w.surprises:
		return nil
	case w.last < s.mark.Through:
		return errTailLost
	case s.fence.sealed:
		return nil
	}
	// Neighbours may have refilled a lost tail.
	if s.mark.Sequence != 0 {
		if msg, err := s.stream.at(s.ctx, s.mark.Sequence); err != nil {
			return err
		} else if msg != nil && msgID(msg) != s.mark.ID {
			return errTailLost
		}
	}
	if w.last == s.mark.Through {
		s.fence.surprises = w.surprises
		return nil
	}
	id, err := s.successor()
	if err != nil {
		return err
	}
	if s.owns(id) {
		return errOtherOwner
	}
	s.fence.sealed = true
	return nil
}

// successor returns the id of the first message after mark.Through.
func (s *session) successor() (string, error) {
	for start := time.Now(); time.Since(start) < requestTimeout; {
		msg, err := s.stream.from(s.ctx, s.mark.Through+1)
		if err != nil {
			return "", err
		}
		if msg != nil {
			return msgID(msg), nil
		}
		// It was erased, or a cluster has numbered it and not yet stored it.
		now, err := openStream(s.ctx, s.writer.link, s.writer.wire.stream)
		if err != nil {
			return "", err
		}
		if now.CachedInfo().State.LastSeq > s.mark.Through {
			if msg, err = s.stream.from(s.ctx, s.mark.Through+1); msg == nil {
				return "", err
			}
			return msgID(msg), nil
		}
		if err := retry.Sleep(s.ctx, time.Millisecond); err != nil {
			return "", err
		}
	}
	return "", fmt.Errorf("sequence %d was given out and never stored", s.mark.Through+1)
}
