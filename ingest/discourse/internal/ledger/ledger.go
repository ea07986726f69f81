// Package ledger remembers, for every post id, what subscribers were last told.
//
// The ids are split into shards. A shard stays compressed in memory, in the form
// that it has in the checkpoint, and is unpacked only while it is in use.
package ledger

import (
	"iter"
	"slices"
)

// maxUnpacked bounds the shards that are kept unpacked.
const maxUnpacked = 4

// A Status is what subscribers were last told of a post.
type Status uint8

// The statuses.
const (
	Unpublished Status = iota
	Published
	Removed
)

// An Entry is what the ledger knows of one id. An unknown id has the zero Entry.
type Entry struct {
	// Changes counts the post's records other than its creation.
	Changes uint32
	Version uint16
	Status  Status
	// Rejected is set until the post is next seen without a flaw.
	Rejected bool
}

// A Ledger holds an [Entry] for every id. It is for one goroutine.
type Ledger struct {
	numbers []int64 // of all shards, ascending
	packed  map[int64][]byte
	// unsaved has the packed shards that changed since [Ledger.TakeChanges].
	unsaved  map[int64][]byte
	unpacked []*shard // the one used last comes last
}

type shard struct {
	number  int64
	entries []Entry // up to the last one that was set
	changed bool
}

// New returns an empty ledger.
func New() *Ledger {
	return &Ledger{packed: map[int64][]byte{}, unsaved: map[int64][]byte{}}
}

// Load takes a shard from a checkpoint. It checks the shard, so that unpacking
// cannot fail later.
func (l *Ledger) Load(number int64, packed []byte) error {
	if _, err := unpack(packed); err != nil {
		return err
	}
	l.packed[number] = packed
	l.addNumber(number)
	return nil
}

// Get returns an id's entry.
func (l *Ledger) Get(id int64) Entry {
	entries := l.shard(id / shardSize).entries
	if i := int(id % shardSize); i < len(entries) {
		return entries[i]
	}
	return Entry{}
}

// Set replaces an id's entry.
func (l *Ledger) Set(id int64, e Entry) {
	s := l.shard(id / shardSize)
	if len(s.entries) == 0 {
		l.addNumber(s.number)
	}
	i := int(id % shardSize)
	if i >= len(s.entries) {
		s.entries = append(s.entries, make([]Entry, i+1-len(s.entries))...)
	}
	s.entries[i] = e
	s.changed = true
}

// Published yields the ids in (after, through] whose posts are published, ascending.
func (l *Ledger) Published(after, through int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		first, _ := slices.BinarySearch(l.numbers, after/shardSize)
		for _, number := range l.numbers[first:] {
			if number > through/shardSize {
				return
			}
			for i, e := range l.shard(number).entries {
				id := number*shardSize + int64(i)
				if e.Status == Published && id > after && id <= through && !yield(id) {
					return
				}
			}
		}
	}
}

// TakeChanges returns, by number, the packed shards that changed since the last call.
func (l *Ledger) TakeChanges() map[int64][]byte {
	for _, s := range l.unpacked {
		l.repack(s)
	}
	l.unpacked = nil
	changes := l.unsaved
	l.unsaved = map[int64][]byte{}
	return changes
}

func (l *Ledger) addNumber(number int64) {
	if i, found := slices.BinarySearch(l.numbers, number); !found {
		l.numbers = slices.Insert(l.numbers, i, number)
	}
}

// shard unpacks a shard unless it is unpacked, in place of the one used longest ago.
func (l *Ledger) shard(number int64) *shard {
	for i, s := range slices.Backward(l.unpacked) {
		if s.number == number {
			l.unpacked = append(slices.Delete(l.unpacked, i, i+1), s)
			return s
		}
	}
	if len(l.unpacked) == maxUnpacked {
		l.repack(l.unpacked[0])
		l.unpacked = slices.Delete(l.unpacked, 0, 1)
	}
	s := &shard{number: number}
	if packed, ok := l.packed[number]; ok {
		s.entries, _ = unpack(packed) // Load has checked it
	}
	l.unpacked = append(l.unpacked, s)
	return s
}

func (l *Ledger) repack(s *shard) {
	if s.changed {
		packed := pack(s.entries)
		l.packed[s.number] = packed
		l.unsaved[s.number] = packed
	}
}
