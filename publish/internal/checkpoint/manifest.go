package checkpoint

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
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

const (
	maxPlainParts  = 1024
	deflatedPrefix = "deflate:"
	// maxPackedBytes bounds what a corrupt value can inflate to.
	maxPackedBytes = 8 << 20
)

// MarshalText packs each part into about two bytes: the difference from the
// previous part's number, and the slot. A long list is mostly repeats, and is deflated.
func (m Manifest) MarshalText() ([]byte, error) {
	var packed []byte
	var previous int64
	for _, part := range slices.Sorted(maps.Keys(m)) {
		packed = binary.AppendVarint(packed, part-previous)
		packed = append(packed, m[part])
		previous = part
	}
	if len(m) <= maxPlainParts {
		return base64.StdEncoding.AppendEncode(nil, packed), nil
	}
	var deflated bytes.Buffer
	w, err := flate.NewWriter(&deflated, flate.BestSpeed)
	if err != nil {
		return nil, err
	}
	if _, err := w.Write(packed); err != nil {
		return nil, err
	}
	err = w.Close()
	return base64.StdEncoding.AppendEncode([]byte(deflatedPrefix), deflated.Bytes()), err
}

// UnmarshalText reverses MarshalText.
func (m *Manifest) UnmarshalText(text []byte) error {
	text, deflated := bytes.CutPrefix(text, []byte(deflatedPrefix))
	packed, err := base64.StdEncoding.AppendDecode(nil, text)
	if err == nil && deflated {
		packed, err = io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(packed)), maxPackedBytes))
	}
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
