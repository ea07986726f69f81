package discourse

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"hash/crc32"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest"
	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
)

// format1Checkpoint says, as format 1 did, that all these posts are published.
// Only those from firstRecent on have a hash of their text.
func format1Checkpoint(posts []sim.Post, firstRecent int64) ingest.Checkpoint {
	const shardSize, published = 1 << 14, 1 << 1
	shards := map[int64][]byte{}
	var recent []byte
	previous := sim.Post{CreatedAt: time.UnixMilli(0)}
	for _, p := range posts {
		raw := shards[p.ID/shardSize]
		raw = append(raw, make([]byte, 2*int(p.ID%shardSize)-len(raw))...)
		shards[p.ID/shardSize] = append(raw, byte(p.Version<<3|published), 0)
		if p.ID >= firstRecent {
			recent = binary.AppendVarint(recent, p.ID-previous.ID)
			recent = binary.AppendVarint(recent, p.CreatedAt.Sub(previous.CreatedAt).Milliseconds())
			recent = binary.AppendVarint(recent, int64(crc32.ChecksumIEEE([]byte(p.Raw))))
			previous = p
		}
	}
	parts := map[int64][]byte{0: recent, 1: []byte("8 bytes.")}
	for number, raw := range shards {
		var packed bytes.Buffer
		w := zlib.NewWriter(&packed)
		_, _ = w.Write(raw)
		_ = w.Close()
		parts[2+number] = packed.Bytes()
	}
	position := decimal(previous.ID)
	state := `{"format":1,"position":"` + position + `","floor":"0","swept_at":"2000-01-01T00:00:00Z","budget":{"full":[]}}`
	return ingest.Checkpoint{Position: position, State: []byte(state), Parts: parts}
}

func TestFormat1Migrates(t *testing.T) {
	t.Parallel()
	for _, crashAfter := range []int{0, 1, 2, 1 << 30} {
		play(t, sim.Options{History: 60}, Config{}, func(r *rig) {
			r.Skip(40_000) // so that a part's number means another shard in each format
			r.add(60)
			r.Edit(5)
			if err := r.stream.Open().Save(format1Checkpoint(r.above(0), 40_100)); err != nil {
				t.Fatal(err)
			}
			// What format 1 could notice is still noticed across the upgrade.
			r.Edit(7)
			r.Set(8, sim.DeletedByAuthor)
			r.EditQuietly(40_110)
			r.stream.CrashAfter(crashAfter)
			r.start()
			r.pass(aSweep)
			r.want("40110:edit:1", "7:edit:1", "8:remove:1")

			// From its first sight on, an old post has all that format 2 keeps.
			r.kill()
			r.EditQuietly(9)
			r.Accept(10)
			r.start()
			r.pass(2 * aSweep)
			r.want("40110:edit:1", "7:edit:1", "8:remove:1", "9:edit:1", "10:update:1")
		})
	}
}
