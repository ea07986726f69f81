package recovery

import "github.com/feedgate/feedgate/publish/internal/stream"

// evidence is what the broker says about a checkpoint and its stream.
type evidence struct {
	hasCheckpoint bool
	// hasRecords says that the stream has records of a source with no checkpoint.
	hasRecords bool
	// checkpointLost says that a source with no checkpoint probably had one.
	checkpointLost bool
	// recreated says that the stream is not the one that the checkpoint was written for.
	recreated bool
	// first and last are the stream's first and last sequence.
	first, last uint64
	// latest is the checkpoint's own state.
	latest probe
	// fallbacks are its earlier states, newest first. They matter only if the stream has lost its tail.
	fallbacks []probe
}

// A probe compares one saved state with the stream.
type probe struct {
	mark stream.Mark
	// found is the message that now has the mark's sequence, or nil.
	found *stream.Message
	// erased says that an erasure has removed the mark's record.
	erased bool
	// resumable says that the source can ask its upstream for what followed this state.
	resumable bool
}

// A recordState is what became of the last record that a saved state covers.
type recordState int

const (
	// intact: the record is there, or was erased, or retention or a purge removed it from the stream's head.
	intact recordState = iota
	// truncated: the stream lost its tail, and the record with it.
	truncated
	// deleted: the record left a hole, or went with the whole stream.
	deleted
)

func (e evidence) stateOf(p probe) recordState {
	switch {
	case p.mark.Sequence == 0: // the source had no record yet
		return intact
	case p.found != nil && p.found.ID == p.mark.ID:
		return intact
	case e.recreated:
		return deleted
	case p.found != nil, p.mark.Sequence > e.last:
		return truncated
	case p.mark.Sequence < e.first, p.erased:
		return intact
	}
	return deleted
}

// An action is what a source does to recover.
type action int

const (
	// carryOn loads the checkpoint.
	carryOn action = iota
	// fallBack loads a fallback, so that the source fetches the lost records again.
	fallBack
	// announceLoss loads the checkpoint, and stores a stream_lost gap.
	announceLoss
	// rebuild starts with no state, and applies all records that the stream has of the source.
	rebuild
	// announceStateLost rebuilds from the records that are left, and stores a state_lost gap.
	announceStateLost
	// startNew starts with no state, at the stream's end.
	startNew
)

type decision struct {
	action action
	// fallback is the index of the fallback to load, for fallBack.
	fallback int
}

// decide is the recovery table of docs/architecture.md.
func decide(e evidence) decision {
	if !e.hasCheckpoint {
		switch headRemoved := e.first > 1; {
		case headRemoved && (e.hasRecords || e.checkpointLost):
			return decision{action: announceStateLost}
		case e.hasRecords:
			return decision{action: rebuild}
		}
		return decision{action: startNew}
	}
	switch e.stateOf(e.latest) {
	case intact:
		return decision{action: carryOn}
	case truncated:
		for i, fallback := range e.fallbacks {
			if fallback.resumable && e.stateOf(fallback) == intact {
				return decision{action: fallBack, fallback: i}
			}
		}
	}
	return decision{action: announceLoss}
}
