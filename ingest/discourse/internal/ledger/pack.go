package ledger

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

// A packed shard is one zlib stream. It holds the number of entries, and then
// one column per field, because like values compress better side by side:
//
//	flags     a byte per id: the status in two bits, then the four booleans
//	changes   a varint per id
//	version   a varint per post that is published or removed
//	topic     the same, as the difference from the post before
//	category  the same as version
//	hashes    six bytes per published post
const (
	// shardSize keeps a packed shard, which one change rewrites, under 20 kB.
	shardSize = 1 << 11
	// maxRawShard is more than any shard holds before compression.
	maxRawShard = 64 * shardSize
)

// The bits of the flags column.
const (
	statusMask   = 0b11
	rejectedFlag = 1 << (iota + 1)
	unreadableFlag
	lookedUpFlag
	excludedFlag
)

// ErrDamaged is the error for saved state that cannot be decoded.
var ErrDamaged = errors.New("it does not have the expected form")

// compressors are shared by all forums, as each takes about a megabyte.
var compressors = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}

func pack(entries []Entry) []byte {
	flags := binary.AppendUvarint(nil, uint64(len(entries)))
	var changes, versions, topics, categories, hashes []byte
	var previousTopic int64
	for _, e := range entries {
		flags = append(flags, byte(e.Status)|flag(e.Rejected, rejectedFlag)|flag(e.Unreadable, unreadableFlag)|
			flag(e.LookedUp, lookedUpFlag)|flag(e.Excluded, excludedFlag))
		changes = binary.AppendUvarint(changes, uint64(e.Changes))
		if e.Status == Unpublished {
			continue
		}
		versions = binary.AppendUvarint(versions, uint64(e.Version))
		topics = binary.AppendVarint(topics, e.Topic-previousTopic)
		previousTopic = e.Topic
		categories = binary.AppendUvarint(categories, uint64(e.Category))
		if e.Status == Published {
			hashes = appendHash(appendHash(hashes, e.Text), e.Details)
		}
	}
	return compress(flags, changes, versions, topics, categories, hashes)
}

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

func appendHash(b []byte, h Hash) []byte { return append(b, byte(h), byte(h>>8), byte(h>>16)) }

// compress gives each column a block, and so a code table, of its own.
func compress(columns ...[]byte) []byte {
	var out bytes.Buffer
	w := compressors.Get().(*zlib.Writer)
	defer compressors.Put(w)
	w.Reset(&out)
	for _, column := range columns {
		_, _ = w.Write(column) // a bytes.Buffer cannot fail
		_ = w.Flush()
	}
	_ = w.Close()
	return bytes.Clone(out.Bytes())
}

func unpack(packed []byte) ([]Entry, error) {
	r, err := decompress(packed, maxRawShard)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, min(r.uvarint(), shardSize))
	posts := make([]*Entry, 0, len(entries)) // those that are published or removed
	for i, flags := range r.bytes(len(entries)) {
		entries[i] = Entry{
			Status: Status(flags & statusMask), Rejected: flags&rejectedFlag != 0, Unreadable: flags&unreadableFlag != 0,
			LookedUp: flags&lookedUpFlag != 0, Excluded: flags&excludedFlag != 0,
		}
		if entries[i].Status != Unpublished {
			posts = append(posts, &entries[i])
		}
	}
	for i := range entries {
		entries[i].Changes = uint32(r.uvarint())
	}
	for _, e := range posts {
		e.Version = uint16(r.uvarint())
	}
	var topic int64
	for _, e := range posts {
		topic += r.varint()
		e.Topic = topic
	}
	for _, e := range posts {
		e.Category = int64(r.uvarint())
	}
	for _, e := range posts {
		if e.Status == Published {
			e.Text = r.hash()
			e.Details = r.hash()
		}
	}
	if r.damaged || len(r.rest) > 0 {
		return nil, ErrDamaged
	}
	return entries, nil
}

// A rawReader reads a decompressed shard. Past the end it gives zeros, and is damaged.
type rawReader struct {
	rest    []byte
	damaged bool
}

func decompress(packed []byte, limit int64) (*rawReader, error) {
	r, err := zlib.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	raw, err := io.ReadAll(io.LimitReader(r, limit))
	return &rawReader{rest: raw}, err
}

func (r *rawReader) bytes(n int) []byte {
	if n > len(r.rest) {
		r.damaged = true
		return make([]byte, n)
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func (r *rawReader) uvarint() uint64 {
	value, n := binary.Uvarint(r.rest)
	r.skipVarint(n)
	return value
}

func (r *rawReader) varint() int64 {
	value, n := binary.Varint(r.rest)
	r.skipVarint(n)
	return value
}

func (r *rawReader) skipVarint(length int) {
	if length <= 0 {
		r.damaged = true
		return
	}
	r.rest = r.rest[length:]
}

func (r *rawReader) hash() Hash {
	b := r.bytes(hashSize)
	return Hash(b[0]) | Hash(b[1])<<8 | Hash(b[2])<<16
}
