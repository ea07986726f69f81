// Package ledger remembers, for every post id, what subscribers were last told.
//
// The ids are split into shards. A shard stays compressed in memory, in the form
// that it has in the checkpoint, and is unpacked only while it is in use.
package ledger

import (
	"cmp"
	"iter"
	"slices"
)

// maxUnpacked bounds the shards that are kept unpacked.
const maxUnpacked = 4

// A Ledger holds an [Entry] for every id. The zero value is empty. It is for one goroutine.
type Ledger struct {
	shards   []*shard // by number
	unpacked []*shard // the one used last comes last
	unsaved  []*shard
}

type shard struct {
	number int64
	packed []byte
	topics topicFilter
	// entries is set while the shard is unpacked. It ends with the last one that was set.
	entries []Entry
	// stale is set while packed lacks a change, and unsaved until TakeChanges has returned it.
	stale, unsaved bool
}

// A topicFilter tells most of the topics that a shard has no post of, so that
// a search for a topic need not unpack every shard.
type topicFilter struct {
	bits [64]uint64
	// highest rules out every shard from before a topic began.
	highest int64
}

func (f *topicFilter) add(topic int64) {
	f.bits[uint64(topic)/64%64] |= 1 << (uint64(topic) % 64)
	f.highest = max(f.highest, topic)
}

func (f *topicFilter) mayHave(topic int64) bool {
	return topic <= f.highest && f.bits[uint64(topic)/64%64]>>(uint64(topic)%64)&1 == 1
}

// Load takes a shard from a checkpoint. It checks the shard, so that unpacking
// cannot fail later.
func (l *Ledger) Load(number int64, packed []byte) error {
	entries, err := unpack(packed)
	if err != nil {
		return err
	}
	s := l.findOrAdd(number)
	s.packed = packed
	for _, e := range entries {
		s.topics.add(e.Topic)
	}
	return nil
}

// Get returns an id's entry.
func (l *Ledger) Get(id int64) Entry {
	if at, found := l.search(id / shardSize); found {
		if entries := l.open(l.shards[at]); int(id%shardSize) < len(entries) {
			return entries[id%shardSize]
		}
	}
	return Entry{}
}

// Set replaces an id's entry.
func (l *Ledger) Set(id int64, e Entry) {
	s := l.findOrAdd(id / shardSize)
	i := int(id % shardSize)
	if have := len(l.open(s)); i >= have {
		s.entries = append(s.entries, make([]Entry, i+1-have)...)
	}
	s.entries[i] = e
	s.topics.add(e.Topic)
	s.stale = true
	if !s.unsaved {
		s.unsaved = true
		l.unsaved = append(l.unsaved, s)
	}
}

// Published yields the ids in (after, through] whose posts are published, ascending.
func (l *Ledger) Published(after, through int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		first, _ := l.search(after / shardSize)
		for _, s := range l.shards[first:] {
			if s.number > through/shardSize {
				return
			}
			for i, e := range l.open(s) {
				id := s.number*shardSize + int64(i)
				if e.Status == Published && id > after && id <= through && !yield(id) {
					return
				}
			}
		}
	}
}

// InTopics yields, ascending, the posts that were last published in one of the
// topics. Those that were removed since are included.
func (l *Ledger) InTopics(topics []int64) iter.Seq2[int64, Entry] {
	topics = slices.Sorted(slices.Values(topics))
	return func(yield func(int64, Entry) bool) {
		for _, s := range l.shards {
			if !slices.ContainsFunc(topics, s.topics.mayHave) {
				continue
			}
			for i, e := range l.open(s) {
				_, found := slices.BinarySearch(topics, e.Topic)
				if found && e.Topic != 0 && !yield(s.number*shardSize+int64(i), e) {
					return
				}
			}
		}
	}
}

// Compact packs every shard, which is how an idle forum keeps its ledger.
func (l *Ledger) Compact() {
	for _, s := range l.unpacked {
		s.close()
	}
	l.unpacked = nil
}

// TakeChanges returns, by number, the packed shards that changed since the last call.
func (l *Ledger) TakeChanges() map[int64][]byte {
	l.Compact()
	changes := map[int64][]byte{}
	for _, s := range l.unsaved {
		changes[s.number] = s.packed
		s.unsaved = false
	}
	l.unsaved = nil
	return changes
}

func (l *Ledger) search(number int64) (int, bool) {
	return slices.BinarySearchFunc(l.shards, number, func(s *shard, number int64) int { return cmp.Compare(s.number, number) })
}

func (l *Ledger) findOrAdd(number int64) *shard {
	at, found := l.search(number)
	if !found {
		l.shards = slices.Insert(l.shards, at, &shard{number: number})
	}
	return l.shards[at]
}

// open returns a shard's entries. It unpacks them if it must, in place of the shard used longest ago.
func (l *Ledger) open(s *shard) []Entry {
	if i := slices.Index(l.unpacked, s); i >= 0 {
		l.unpacked = slices.Delete(l.unpacked, i, i+1)
	} else if s.packed != nil {
		s.entries, _ = unpack(s.packed) // Load has checked it
	}
	if len(l.unpacked) == maxUnpacked {
		l.unpacked[0].close()
		l.unpacked = slices.Delete(l.unpacked, 0, 1)
	}
	l.unpacked = append(l.unpacked, s)
	return s.entries
}

func (s *shard) close() {
	if s.stale {
		s.packed = pack(s.entries)
		s.stale = false
	}
	s.entries = nil
}
