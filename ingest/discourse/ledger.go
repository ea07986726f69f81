package discourse

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"slices"
	"sync"
)

const (
	shardSize = 1 << 14
	// maxOpen bounds the shards that are kept inflated.
	maxOpen = 4
)

// A standing is what subscribers were last told of a post.
type standing uint8

const (
	unpublished standing = iota
	present
	absent
)

// An entry is what the ledger knows of one id.
type entry struct {
	// changes counts the post's records other than its creation.
	changes  uint32
	version  uint16
	standing standing
	// rejected is set until the post is next seen in a sound form.
	rejected bool
}

// A ledger holds an entry for every id. Its shards stay deflated in memory, as
// they are in the checkpoint, but for the few that were used last.
type ledger struct {
	numbers []int64 // of all shards, ascending
	packed  map[int64][]byte
	unsaved map[int64][]byte
	open    []*shard // the one used last comes last
}

type shard struct {
	number  int64
	entries []entry // up to the last one that was set
	changed bool
}

func newLedger() *ledger {
	return &ledger{packed: map[int64][]byte{}, unsaved: map[int64][]byte{}}
}

// load takes a shard from a checkpoint, and checks it so that unpack never fails later.
func (l *ledger) load(number int64, part []byte) error {
	if _, err := unpack(part); err != nil {
		return err
	}
	l.packed[number] = part
	l.list(number)
	return nil
}

func (l *ledger) list(number int64) {
	if i, found := slices.BinarySearch(l.numbers, number); !found {
		l.numbers = slices.Insert(l.numbers, i, number)
	}
}

func (l *ledger) shard(number int64) *shard {
	for i, s := range slices.Backward(l.open) {
		if s.number == number {
			l.open = append(slices.Delete(l.open, i, i+1), s)
			return s
		}
	}
	if len(l.open) == maxOpen {
		l.flush(l.open[0])
		l.open = slices.Delete(l.open, 0, 1)
	}
	s := &shard{number: number}
	if part, ok := l.packed[number]; ok {
		s.entries, _ = unpack(part)
	}
	l.open = append(l.open, s)
	return s
}

func (l *ledger) get(id int64) entry {
	if s, i := l.shard(id/shardSize), int(id%shardSize); i < len(s.entries) {
		return s.entries[i]
	}
	return entry{}
}

func (l *ledger) set(id int64, e entry) {
	s, i := l.shard(id/shardSize), int(id%shardSize)
	if len(s.entries) == 0 {
		l.list(s.number)
	}
	if i >= len(s.entries) {
		s.entries = append(s.entries, make([]entry, i+1-len(s.entries))...)
	}
	s.entries[i], s.changed = e, true
}

// present yields the ids in (lo, hi] whose posts stand as present, ascending.
func (l *ledger) present(lo, hi int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		first, _ := slices.BinarySearch(l.numbers, lo/shardSize)
		for _, number := range l.numbers[first:] {
			if number > hi/shardSize {
				return
			}
			for i, e := range l.shard(number).entries {
				if id := number*shardSize + int64(i); e.standing == present && id > lo && id <= hi && !yield(id) {
					return
				}
			}
		}
	}
}

// next is the first id in (lo, hi] that is present, or else hi.
func (l *ledger) next(lo, hi int64) int64 {
	for id := range l.present(lo, hi) {
		return id
	}
	return hi
}

func (l *ledger) flush(s *shard) {
	if s.changed {
		part := pack(s.entries)
		l.packed[s.number], l.unsaved[s.number], s.changed = part, part, false
	}
}

// changes returns the shards that changed since the last call.
func (l *ledger) changes() map[int64][]byte {
	for _, s := range l.open {
		l.flush(s)
	}
	parts := l.unsaved
	l.unsaved, l.open = map[int64][]byte{}, nil // an idle forum keeps one shard open at most
	return parts
}

// A shard is a zlib stream of two varints per entry: the version above three
// bits of standing and rejection, then the count of changes.
const maxPacked = shardSize * (3 + 5)

var (
	errDamaged = errors.New("it does not have the expected form")
	// A deflater's tables take about a megabyte.
	deflaters = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}
)

func pack(entries []entry) []byte {
	raw := make([]byte, 0, 2*len(entries))
	for _, e := range entries {
		head := uint64(e.version)<<3 | uint64(e.standing)<<1
		if e.rejected {
			head |= 1
		}
		raw = binary.AppendUvarint(binary.AppendUvarint(raw, head), uint64(e.changes))
	}
	var out bytes.Buffer
	w := deflaters.Get().(*zlib.Writer)
	defer deflaters.Put(w)
	w.Reset(&out)
	_, _ = w.Write(raw) // a bytes.Buffer cannot fail
	_ = w.Close()
	return bytes.Clone(out.Bytes())
}

func unpack(part []byte) ([]entry, error) {
	r, err := zlib.NewReader(bytes.NewReader(part))
	if err != nil {
		return nil, err
	}
	raw, err := io.ReadAll(io.LimitReader(r, maxPacked+1))
	if err != nil {
		return nil, err
	}
	entries := make([]entry, 0, len(raw)/2)
	for len(raw) > 0 {
		head, n := binary.Uvarint(raw)
		changes, m := binary.Uvarint(raw[max(n, 0):])
		if n <= 0 || m <= 0 || len(entries) == shardSize {
			return nil, errDamaged
		}
		entries = append(entries, entry{uint32(changes), uint16(head >> 3), standing(head >> 1 & 3), head&1 == 1})
		raw = raw[n+m:]
	}
	return entries, nil
}
