package resume

import (
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"
	"github.com/kamstrup/intmap"

	"github.com/feedgate/feedgate/ingest"
)

const (
	chunks = 32
	// MinRecent is the least number of frames to remember, so that a late update finds its create.
	MinRecent    = 16_000
	keySize      = 8
	keysPerFrame = 2
)

// frameKey identifies a record id at one position. Keys are in checkpoints, so they may never change.
func frameKey(id, sid string) uint64 {
	return xxhash.Sum64String(id)*0x9e3779b97f4a7c15 + xxhash.Sum64String(sid)
}

// recordKey identifies a record id, at whatever position.
func recordKey(id string) uint64 { return frameKey(id, "") }

// subjectKey identifies an event, whichever of its frames was seen.
func subjectKey(id string) uint64 { return xxhash.Sum64String(id) }

// recentKeys is a set of the newest keys, in a ring of chunks. Each chunk is one
// part of the checkpoint, so a save writes only those that changed.
type recentKeys struct {
	ring       [chunks][]byte
	newest     uint8
	chunkBytes int
	changed    [chunks]bool
	// keys has every key in the ring. It is one flat table of 8 bytes a slot,
	// where a Go map costs three cache misses a lookup.
	keys *intmap.Set[uint64]
	// extraCopies counts the further places of the few keys that the ring has more than once.
	extraCopies *intmap.Map[uint64, int]
}

// newRecentKeys remembers at least this many frames.
func newRecentKeys(frames int) *recentKeys {
	perChunk := min(max(frames, MinRecent)/(chunks-1)+1, ingest.MaxPart/keySize/keysPerFrame)
	return &recentKeys{
		chunkBytes: perChunk * keysPerFrame * keySize,
		keys:       intmap.NewSet[uint64](0), extraCopies: intmap.New[uint64, int](0),
	}
}

func (r *recentKeys) has(key uint64) bool { return r.keys.Has(key) }

// add makes key the newest, also if it is there already.
func (r *recentKeys) add(key uint64) {
	if len(r.ring[r.newest]) >= r.chunkBytes {
		r.newest = (r.newest + 1) % chunks
		for b := r.ring[r.newest]; len(b) > 0; b = b[keySize:] {
			r.unindex(binary.LittleEndian.Uint64(b))
		}
		r.ring[r.newest] = r.ring[r.newest][:0]
	}
	r.ring[r.newest] = binary.LittleEndian.AppendUint64(r.ring[r.newest], key)
	r.index(key)
	r.changed[r.newest] = true
}

func (r *recentKeys) index(key uint64) {
	isNew := r.keys.Add(key)
	if !isNew {
		copies, _ := r.extraCopies.Get(key)
		r.extraCopies.Put(key, copies+1)
	}
}

func (r *recentKeys) unindex(key uint64) {
	switch copies, _ := r.extraCopies.Get(key); copies {
	case 0:
		r.keys.Del(key)
	case 1:
		r.extraCopies.Del(key)
	default:
		r.extraCopies.Put(key, copies-1)
	}
}

// takeChanges returns copies of the chunks that changed since the last call.
func (r *recentKeys) takeChanges() map[int64][]byte {
	parts := map[int64][]byte{}
	for i, changed := range r.changed {
		if changed {
			parts[int64(i)] = append([]byte(nil), r.ring[i]...)
		}
	}
	clear(r.changed[:])
	return parts
}

func (r *recentKeys) load(parts map[int64][]byte, newest uint8) error {
	r.newest = newest % chunks
	for i := range r.ring {
		part := parts[int64(i)]
		if len(part)%keySize != 0 {
			return fmt.Errorf("part %d has %d bytes, which is no whole number of keys", i, len(part))
		}
		r.ring[i] = append([]byte(nil), part...)
		for ; len(part) > 0; part = part[keySize:] {
			r.index(binary.LittleEndian.Uint64(part))
		}
	}
	return nil
}
