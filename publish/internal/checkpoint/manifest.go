package checkpoint

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// A Manifest says which slot holds each part of a snapshot.
//
// A changed part goes to a slot that the saved checkpoint and its fallbacks do
// not use. Writing the checkpoint then switches all parts at once, and a crash
// before that changes nothing.
type Manifest map[int64]byte

// MarshalText packs each part into about two bytes: the difference from the
// previous part's number, and the slot.
func (m Manifest) MarshalText() ([]byte, error) {
	var packed []byte
	var previous int64
	for _, part := range slices.Sorted(maps.Keys(m)) {
		packed = binary.AppendVarint(packed, part-previous)
		packed = append(packed, m[part])
		previous = part
	}
	return base64.StdEncoding.AppendEncode(nil, packed), nil
}

// UnmarshalText reverses MarshalText.
func (m *Manifest) UnmarshalText(text []byte) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	*m = Manifest{}
	var part int64
	for len(packed) > 0 {
		step, n := binary.Varint(packed)
		if n <= 0 || n == len(packed) {
			return errors.New("the list of parts is cut short")
		}
		part += step
		(*m)[part] = packed[n]
		packed = packed[n+1:]
	}
	return nil
}

// partSum depends on the part's number, so that two parts cannot swap unnoticed.
func partSum(part int64, data []byte) uint64 { return xxhash.Sum64(data) * (2*uint64(part) + 1) }
