package discourse

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"
)

const (
	// The newest minRecent posts are remembered, and up to maxRecent while they
	// may still have been edited without a trace.
	minRecent = 1000
	maxRecent = 8000
	// gracePeriod is twice the time in which an author's edit raises no version.
	gracePeriod = 10 * time.Minute
)

// A fingerprint tells whether a post has changed, or is another post altogether.
type fingerprint struct {
	id      int64
	created int64 // Unix milliseconds
	hash    uint32
	// read is the request that last brought word of the post. It is not saved.
	read uint64
}

// recent holds the fingerprints of the newest posts seen, published or not.
type recent struct {
	prints  []fingerprint // by id
	changed bool
}

func (r *recent) search(id int64) (int, bool) {
	if n := len(r.prints); n == 0 || r.prints[n-1].id < id {
		return n, false
	}
	return slices.BinarySearchFunc(r.prints, id, func(f fingerprint, id int64) int { return cmp.Compare(f.id, id) })
}

// find returns nil for a post that is not recent.
func (r *recent) find(id int64) *fingerprint {
	if i, ok := r.search(id); ok {
		return &r.prints[i]
	}
	return nil
}

// remember notes p as it is now. The last sweep began at swept.
func (r *recent) remember(p *post, swept time.Time) {
	f := fingerprint{p.id, p.created.UnixMilli(), p.hash, p.read}
	i, ok := r.search(p.id)
	switch {
	case ok:
		r.changed = r.changed || r.prints[i].created != f.created || r.prints[i].hash != f.hash
		r.prints[i] = f
	case i > 0 || len(r.prints) < minRecent:
		r.prints, r.changed = slices.Insert(r.prints, i, f), true
		r.trim(swept)
	}
}

func (r *recent) trim(swept time.Time) {
	settled := swept.Add(-gracePeriod).UnixMilli()
	for len(r.prints) > maxRecent || len(r.prints) > minRecent && r.prints[0].created < settled {
		r.prints, r.changed = r.prints[1:], true
	}
}

// marshal writes three varints per post, the first two as steps from the post before.
func (r *recent) marshal() (part []byte) {
	var last fingerprint
	for _, f := range r.prints {
		for _, n := range [...]int64{f.id - last.id, f.created - last.created, int64(f.hash)} {
			part = binary.AppendVarint(part, n)
		}
		last = f
	}
	return part
}

func (r *recent) unmarshal(part []byte) error {
	var last fingerprint
	for len(part) > 0 {
		var fields [3]int64
		for i := range fields {
			value, n := binary.Varint(part)
			if n <= 0 || i == 0 && value <= 0 {
				return errDamaged
			}
			fields[i], part = value, part[n:]
		}
		last = fingerprint{id: last.id + fields[0], created: last.created + fields[1], hash: uint32(fields[2])}
		r.prints = append(r.prints, last)
	}
	return nil
}
