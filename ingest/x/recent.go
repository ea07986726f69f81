package x

import (
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"
	"github.com/kamstrup/intmap"

	"github.com/feedgate/feedgate/ingest"
)

const (
	chunks = 32
	// minRecent leaves a late update time to find its create, whatever the replay limit.
	minRecent    = 16_000
	keySize      = 8
	keysPerFrame = 2
)

// frameKey stands for one frame: a record id at one position.
func frameKey(id, sid string) uint64 {
	return xxhash.Sum64String(id)*0x9e3779b97f4a7c15 + xxhash.Sum64String(sid)
}

// subjectKey stands for an event's id, whatever its frames.
func subjectKey(id string) uint64 { return xxhash.Sum64String(id) }

// recent is a set of the newest keys, in a ring of chunks. Each chunk is one
// part of the checkpoint, so a save writes only those that changed.
type recent struct {
	ring       [chunks][]byte
	head       uint8
	chunkBytes int
	changed    [chunks]bool
	// chunkOf names the newest chunk with each key. It is one flat table, where a
	// Go map costs three cache misses a lookup.
	chunkOf *intmap.Map[uint64, uint8]
}

// newRecent remembers at least this many frames.
func newRecent(frames int) *recent {
	perChunk := min(max(frames, minRecent)/(chunks-1)+1, ingest.MaxPart/keySize/keysPerFrame)
	return &recent{chunkBytes: perChunk * keysPerFrame * keySize, chunkOf: intmap.New[uint64, uint8](1024)}
}

func (r *recent) has(key uint64) bool { return r.chunkOf.Has(key) }

// add makes key the newest, also if it is there already.
func (r *recent) add(key uint64) {
	if len(r.ring[r.head]) >= r.chunkBytes {
		r.head = (r.head + 1) % chunks
		for b := r.ring[r.head]; len(b) > 0; b = b[keySize:] {
			old := binary.LittleEndian.Uint64(b)
			if chunk, _ := r.chunkOf.Get(old); chunk == r.head {
				r.chunkOf.Del(old)
			}
		}
		r.ring[r.head] = r.ring[r.head][:0]
	}
	r.ring[r.head] = binary.LittleEndian.AppendUint64(r.ring[r.head], key)
	r.chunkOf.Put(key, r.head)
	r.changed[r.head] = true
}

// takeChanges returns copies of the chunks that changed since the last call.
func (r *recent) takeChanges() map[int64][]byte {
	parts := map[int64][]byte{}
	for i, changed := range r.changed {
		if changed {
			parts[int64(i)] = append([]byte(nil), r.ring[i]...)
		}
	}
	clear(r.changed[:])
	return parts
}

func (r *recent) load(parts map[int64][]byte, head uint8) error {
	r.head = head % chunks
	for age := range uint8(chunks) { // oldest first
		i := (r.head + 1 + age) % chunks
		part := parts[int64(i)]
		if len(part)%keySize != 0 {
			return fmt.Errorf("part %d has %d bytes, which is no whole number of keys", i, len(part))
		}
		r.ring[i] = append([]byte(nil), part...)
		for ; len(part) > 0; part = part[keySize:] {
			r.chunkOf.Put(binary.LittleEndian.Uint64(part), i)
		}
	}
	return nil
}
