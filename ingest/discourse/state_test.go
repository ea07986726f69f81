package discourse

import (
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest"
	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
)

func TestRecoveryWithoutACheckpoint(t *testing.T) {
	t.Parallel()
	playAll(t, sim.Options{History: 200}, Config{Backfill: Backfill{On: true, After: 150}}, func(r *rig) {
		r.start()
		r.pass(time.Minute)
		r.add(60)
		r.pass(time.Minute)
		r.Edit(160)
		r.pass(aSweep)
		before := r.above(150)
		r.kill()
		r.stream.LoseCheckpoints()
		r.add(120)
		r.Edit(160)
		r.config.Backfill.On = false
		r.start()
		r.pass(aSweep)
		r.want(before, "160:edit:1", r.above(260), "160:edit:2")
	})
}

func TestSeek(t *testing.T) {
	t.Parallel()
	playAll(t, sim.Options{History: 100}, Config{}, func(r *rig) {
		seek := func(position string) {
			if err := r.source().Seek(r.stream.Open(), position); err != nil {
				r.t.Fatalf("Seek: %v", err)
			}
			r.start()
			r.pass(2 * aSweep)
			r.stop()
		}
		seek("98")
		r.add(100)
		seek("198")
		r.want(99, 100, 199, 200)
		r.Edit(99)
		seek("196")
		r.want(99, 100, 199, 200, 197, 198, "99:edit:1")
		if err := r.source().Seek(r.stream.Open(), "-1"); err == nil {
			r.t.Fatalf("Seek took -1")
		}
	})
}

func TestUnreadableStateStopsTheSource(t *testing.T) {
	t.Parallel()
	const sound = `{"format":1,"position":"5"}`
	for name, c := range map[string]struct {
		state string
		parts map[int64][]byte
		want  string
	}{
		"newer":        {`{"format":99,"position":{}}`, nil, "newer feedgate"},
		"not JSON":     {`{"format":1,"posi`, nil, "corrupt"},
		"no format":    {`{}`, nil, "corrupt"},
		"shard":        {sound, map[int64][]byte{2: {0x78, 0x9c, 0x62}}, "part 2"},
		"fingerprints": {sound, map[int64][]byte{0: {2, 0x80}}, "part 0"},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, sim.Options{History: 10}, Config{}, func(r *rig) {
				if err := r.stream.Open().Save(ingest.Checkpoint{State: []byte(c.state), Parts: c.parts}); err != nil {
					t.Fatal(err)
				}
				saved := r.stream.SavedBytes()
				r.start()
				contains(r.t, r.stopped(), c.want)
				if r.stream.SavedBytes() != saved {
					t.Fatal("the checkpoint was overwritten")
				}
			})
		})
	}
}

func TestAPositionPastTheEndIsNotSilent(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 100}, Config{}, func(r *rig) {
		if err := r.source().Seek(r.stream.Open(), "1000"); err != nil {
			t.Fatal(err)
		}
		r.start()
		contains(t, r.logged(), "past the forum's newest post")
	})
}

// A checkpoint has the changed shard, and may have the recent posts and the watched topics.
func TestOneChangeSavesLittle(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{SignalChanges: true}, Config{RequestsPerMinute: fast, Backfill: Backfill{On: true}}, func(r *rig) {
		r.Skip(20_000_000)
		r.add(4864) // to the end of a shard
		r.start()
		r.pass(time.Minute)
		before := r.stream.SavedBytes()
		r.Edit(r.LastID() - 5)
		r.pass(time.Minute)
		saved := r.stream.SavedBytes() - before
		t.Logf("one edit saved %d bytes", saved)
		if r.stream.Len() != 4865 || saved == 0 || saved > 32_000 {
			t.Fatalf("%d records, and %d bytes saved for the last", r.stream.Len(), saved)
		}
	})
}
