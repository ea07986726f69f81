package recovery

import (
	"testing"

	"github.com/feedgate/feedgate/publish/internal/stream"
)

func TestRecoveryTable(t *testing.T) {
	t.Parallel()
	missing := func(sequence uint64) probe {
		return probe{mark: stream.Mark{Sequence: sequence, ID: "ours"}, resumable: true}
	}
	holding := func(sequence uint64, id string) probe {
		p := missing(sequence)
		p.found = &stream.Message{ID: id}
		return p
	}
	erased := func(p probe) probe {
		p.erased = true
		return p
	}
	// The stream has the sequences 10 to 20.
	checkpointAt := func(latest probe, fallbacks ...probe) evidence {
		return evidence{hasCheckpoint: true, first: 10, last: 20, latest: latest, fallbacks: fallbacks}
	}
	recreated := func(e evidence) evidence {
		e.recreated = true
		return e
	}
	withoutPosition := probe{}

	for row, tc := range map[string]struct {
		given evidence
		want  decision
	}{
		"the record is there":             {checkpointAt(holding(15, "ours")), decision{action: carryOn}},
		"it is below the first sequence":  {checkpointAt(missing(9)), decision{action: carryOn}},
		"the source has no record yet":    {checkpointAt(missing(0)), decision{action: carryOn}},
		"it is there in a restored copy":  {recreated(checkpointAt(holding(15, "ours"))), decision{action: carryOn}},
		"it is past the end":              {checkpointAt(missing(21), holding(12, "ours")), decision{action: fallBack}},
		"another record has its sequence": {checkpointAt(holding(15, "theirs"), missing(5)), decision{action: fallBack}},
		"the newer fallback is lost too": {
			checkpointAt(missing(30), missing(25), holding(12, "ours")), decision{action: fallBack, fallback: 1},
		},
		"no fallback's record is left":         {checkpointAt(missing(30), missing(25), missing(12)), decision{action: announceLoss}},
		"the fallback has no position":         {checkpointAt(missing(30), withoutPosition), decision{action: announceLoss}},
		"it was erased":                        {checkpointAt(erased(missing(15))), decision{action: carryOn}},
		"it was erased, and the tail was lost": {checkpointAt(erased(missing(21)), erased(missing(12))), decision{action: fallBack}},
		"it is a hole":                         {checkpointAt(missing(15), holding(12, "ours")), decision{action: announceLoss}},
		"the stream was recreated":             {recreated(checkpointAt(missing(30), missing(0))), decision{action: announceLoss}},

		"no checkpoint and no records":            {evidence{first: 10, last: 20}, decision{action: startNew}},
		"no checkpoint, and all records":          {evidence{first: 1, last: 20, hasRecords: true}, decision{action: rebuild}},
		"no checkpoint, and records expired":      {evidence{first: 10, last: 20, hasRecords: true}, decision{action: announceStateLost}},
		"a lost bucket, and records expired":      {evidence{first: 21, last: 20, checkpointLost: true}, decision{action: announceStateLost}},
		"a lost bucket, and it never had records": {evidence{first: 1, last: 20, checkpointLost: true}, decision{action: startNew}},
	} {
		if got := decide(tc.given); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", row, got, tc.want)
		}
	}
}
