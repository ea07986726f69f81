package recovery

import (
	"testing"

	"pgregory.net/rapid"
)

func TestGroupsCoverAllAndWasteLittle(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var sequences []uint64
		next := uint64(1)
		for range rapid.IntRange(1, 8).Draw(t, "runs") {
			step := rapid.Uint64Range(1, 3).Draw(t, "step")
			for range rapid.IntRange(1, 3*minScan).Draw(t, "length") {
				sequences = append(sequences, next)
				next += step
			}
			next += rapid.Uint64Range(0, 500).Draw(t, "others")
		}
		own := uint64(len(sequences))
		var read uint64
		for len(sequences) > 0 {
			n, dense := nextGroup(sequences)
			if n < 1 || dense && n < minScan {
				t.Fatalf("a group of %d, dense: %v", n, dense)
			}
			if dense {
				read += sequences[n-1] - sequences[0] + 1
			} else {
				read += uint64(n)
			}
			sequences = sequences[n:]
		}
		if read < own || 2*read > 3*own {
			t.Fatalf("read %d messages for %d records", read, own)
		}
	})
}
