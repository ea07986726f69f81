package publish

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

func (s *session) Recover(state ingest.State) error {
	return s.guard(func() error {
		var info *jetstream.StreamInfo
		err := s.writer.inTurn(s.ctx, func() (err error) {
			info, err = s.writer.inspect(s.ctx)
			s.fence = fence{surprises: s.writer.surprises}
			return err
		})
		if err != nil {
			return err
		}
		start, err := s.chooseCheckpoint(info)
		if err != nil {
			return err
		}
		if err := s.load(start, state); err != nil {
			return err
		}
		if err := s.replay(info.State.LastSeq, state); err != nil {
			return err
		}
		s.recovered = true
		s.monitor.Recovered()
		return nil
	})
}

// A fate is what became of a snapshot's record.
type fate int

const (
	intact fate = iota // or expired, or purged
	cutOff             // with the stream's tail
	erased             // leaving a hole, or with the whole stream
)

func (s *session) fateOf(m mark, info *jetstream.StreamInfo, recreated bool) (fate, error) {
	if m.Sequence == 0 {
		return intact, nil
	}
	msg, err := s.stream.at(s.ctx, m.Sequence)
	switch {
	case err != nil:
		return 0, fmt.Errorf("read the checkpoint's record: %w", err)
	case msg != nil && msgID(msg) == m.ID:
		return intact, nil
	case recreated:
		return erased, nil
	case msg != nil, m.Sequence > info.State.LastSeq:
		return cutOff, nil
	case m.Sequence < info.State.FirstSeq:
		return intact, nil
	}
	// It may have expired since info was read.
	now, err := openStream(s.ctx, s.writer.link, info.Config.Name)
	if err != nil || m.Sequence < now.CachedInfo().State.FirstSeq {
		return intact, err
	}
	return erased, nil
}

// chooseCheckpoint reads the checkpoint and squares it with the stream.
func (s *session) chooseCheckpoint(info *jetstream.StreamInfo) (checkpoint, error) {
	origin, end := s.monitor.Origin, info.State.LastSeq
	value, revision, err := s.cursors.read(s.ctx, origin.Name)
	if err != nil {
		return checkpoint{}, fmt.Errorf("read the checkpoint: %w", err)
	}
	s.revision = revision
	c := checkpoint{Version: checkpointVersion, Kind: origin.Kind, snapshot: snapshot{SavedAt: time.Now().UTC()}}
	if value != nil {
		if c, err = parseCheckpoint(value); err != nil {
			return c, s.unreadable(err)
		}
		if c.Kind != origin.Kind {
			return c, s.unreadable(fmt.Errorf("it belongs to a source of kind %s, so this one needs another name", c.Kind))
		}
	}
	recreated := !c.StreamCreated.Equal(info.Created) // or there is no checkpoint
	c.StreamCreated = info.Created

	fate, err := s.fateOf(c.mark, info, recreated)
	if err == nil && fate == cutOff {
		fate, err = s.fallBack(&c, info)
	}
	if err != nil {
		return c, err
	}
	if fate != intact {
		c.Sequence, c.ID, c.Fallbacks = 0, "", nil
		c.Lost = "gap:stream_lost:" + nuid.Next()
	}
	if recreated && c.Sequence == 0 {
		c.Fallbacks = nil
		if c.Through, err = s.beforeFirstRecord(end); err != nil {
			return c, err
		}
	}
	// New records will reuse the sequences of a lost tail.
	c.Through = min(c.Through, end)
	for i := range c.Fallbacks {
		c.Fallbacks[i].Through = min(c.Fallbacks[i].Through, end)
	}
	return c, nil
}

// fallBack moves c to the newest fallback from which the source can fetch a
// lost tail again. With none, the tail stays cut off.
func (s *session) fallBack(c *checkpoint, info *jetstream.StreamInfo) (fate, error) {
	for i, older := range c.Fallbacks {
		fate, err := s.fateOf(older.mark, info, false)
		if err != nil {
			return 0, err
		}
		if fate != intact {
			continue
		}
		if older.Position == "" { // then only a surviving record can give one
			rest := span{from: older.Through + 1, to: info.State.LastSeq, headersOnly: true}
			if survives, err := s.hasRecordIn(rest); !survives {
				return cutOff, err
			}
		}
		s.monitor.Log.Warn("the stream has lost its tail; fetching it again",
			"checkpoint", c.Sequence, "stream_end", info.State.LastSeq)
		c.snapshot, c.Fallbacks = older, c.Fallbacks[i:]
		return intact, nil
	}
	return cutOff, nil
}

func (s *session) hasRecordIn(r span) (has bool, err error) {
	err = s.stream.scan(s.ctx, s.writer.link, r, func(_ Message, id string) error {
		has = has || s.owns(id)
		return nil
	})
	return has && err == nil, err
}

// load gives the checkpoint to the source, and then writes it back, so that an
// earlier owner's late checkpoint fails its compare-and-swap.
func (s *session) load(c checkpoint, state ingest.State) error {
	s.saved, s.mark = c, c.mark
	parts, err := s.readParts()
	if err != nil {
		return err
	}
	if err := state.Load(ingest.Checkpoint{Position: c.Position, State: c.State, Parts: parts}); err != nil {
		if _, stop := errors.AsType[ingest.StopError](err); stop {
			return err
		}
		return s.unreadable(err)
	}
	return s.writeCheckpoint(c)
}

// replay applies the source's records beyond the checkpoint, and stores the
// gap that it owes.
func (s *session) replay(end uint64, state ingest.State) error {
	owed := s.saved.Lost
	owedID := schema.MsgID(s.source, owed)
	err := s.stream.scan(s.ctx, s.writer.link, span{from: s.mark.Through + 1, to: end}, func(m Message, id string) error {
		if !s.owns(id) {
			return nil
		}
		if owed != "" && strings.HasPrefix(id, owedID) {
			owed = ""
		}
		s.mark.Sequence, s.mark.ID = m.Sequence, id
		if err := state.Apply(m.Body); err != nil {
			return ingest.Stopf("cannot read this source's record %d in stream %s: %w. If feedgate did not write it, "+
				"remove it with `nats stream rmm %[2]s %[1]d` and restart", m.Sequence, m.Stream, err)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read stream %s: %w", s.writer.wire.stream, err)
	}
	s.mark.Through = end
	if owed == "" {
		return nil
	}
	gap := s.monitor.Origin.Gap(owed, schema.GapData{Reason: schema.GapStreamLost, Before: s.saved.Position})
	if err := s.append([]ingest.Record{gap}, nil); err != nil {
		return err
	}
	return state.Apply(gap.Body)
}

// A census has the first sequence of each source in a stream, up to end.
type census struct {
	first map[string]uint64
	end   uint64
}

// beforeFirstRecord returns a sequence up to which the stream has no record of
// the source. Sources that start together share one pass over the headers.
func (s *session) beforeFirstRecord(end uint64) (uint64, error) {
	shared, err, _ := s.writer.census.Do("", func() (any, error) {
		c := census{first: map[string]uint64{}, end: end}
		return c, s.stream.scan(s.ctx, s.writer.link, span{from: 1, to: end, headersOnly: true}, func(m Message, id string) error {
			if cut := strings.LastIndexByte(id, '/'); cut > 0 && id[0] == '/' && c.first[id[:cut]] == 0 {
				c.first[id[:cut]] = m.Sequence
			}
			return nil
		})
	})
	if err != nil {
		return 0, fmt.Errorf("look for the source's records in stream %s: %w", s.writer.wire.stream, err)
	}
	c := shared.(census)
	if first := c.first[s.source]; first != 0 {
		return first - 1, nil
	}
	return c.end, nil
}
