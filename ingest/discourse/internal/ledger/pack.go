package ledger

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

// A packed shard is a zlib stream of two varints per entry. The first holds the
// version, above two bits of status and one of rejection. The second counts the changes.
const (
	shardSize   = 1 << 14
	maxRawShard = shardSize * (3 + 5)
)

// ErrDamaged is the error for saved state that cannot be decoded.
var ErrDamaged = errors.New("it does not have the expected form")

// compressors are shared by all forums, as each takes about a megabyte.
var compressors = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}

func pack(entries []Entry) []byte {
	raw := make([]byte, 0, 2*len(entries))
	for _, e := range entries {
		head := uint64(e.Version)<<3 | uint64(e.Status)<<1
		if e.Rejected {
			head |= 1
		}
		raw = binary.AppendUvarint(raw, head)
		raw = binary.AppendUvarint(raw, uint64(e.Changes))
	}
	var out bytes.Buffer
	w := compressors.Get().(*zlib.Writer)
	defer compressors.Put(w)
	w.Reset(&out)
	_, _ = w.Write(raw) // a bytes.Buffer cannot fail
	_ = w.Close()
	return bytes.Clone(out.Bytes())
}

func unpack(packed []byte) ([]Entry, error) {
	r, err := zlib.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	raw, err := io.ReadAll(io.LimitReader(r, maxRawShard+1))
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(raw)/2)
	for len(raw) > 0 {
		head, n := binary.Uvarint(raw)
		changes, m := binary.Uvarint(raw[max(n, 0):])
		if n <= 0 || m <= 0 || len(entries) == shardSize {
			return nil, ErrDamaged
		}
		entries = append(entries, Entry{
			Changes: uint32(changes), Version: uint16(head >> 3), Status: Status(head >> 1 & 3), Rejected: head&1 == 1,
		})
		raw = raw[n+m:]
	}
	return entries, nil
}
