package publish

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"
)

// partWorkers is how many parts are read or written at once.
const partWorkers = 8

// A manifest says which of its slots holds each part of a snapshot.
//
// A changed part goes to a slot that the saved checkpoint and its fallbacks do
// not use. Writing the checkpoint then switches all parts at once, and a crash
// before that changes nothing.
type manifest map[int64]byte

// MarshalText takes two bytes a part: the step from the part before, and the slot.
func (m manifest) MarshalText() ([]byte, error) {
	var packed []byte
	var previous int64
	for _, part := range slices.Sorted(maps.Keys(m)) {
		packed = append(binary.AppendVarint(packed, part-previous), m[part])
		previous = part
	}
	return base64.StdEncoding.AppendEncode(nil, packed), nil
}

func (m *manifest) UnmarshalText(text []byte) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	*m = manifest{}
	for part := int64(0); len(packed) > 0; {
		step, n := binary.Varint(packed)
		if n <= 0 || n == len(packed) {
			return errors.New("the list of parts is cut short")
		}
		part += step
		(*m)[part], packed = packed[n], packed[n+1:]
	}
	return nil
}

func (s *session) partKey(part int64, slot byte) string {
	return fmt.Sprintf("%s.part.%d.%d", s.monitor.Origin.Name, part, slot)
}

// partSum depends on the part's number, so that parts cannot swap unnoticed.
func partSum(part int64, data []byte) uint64 { return xxhash.Sum64(data) * (2*uint64(part) + 1) }

// readParts returns the parts of the saved snapshot.
func (s *session) readParts() (map[int64][]byte, error) {
	numbers := slices.Collect(maps.Keys(s.saved.Parts))
	values := make([][]byte, len(numbers))
	group, ctx := errgroup.WithContext(s.ctx)
	group.SetLimit(partWorkers)
	for i, part := range numbers {
		group.Go(func() (err error) {
			values[i], _, err = s.cursors.read(ctx, s.partKey(part, s.saved.Parts[part]))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("read the checkpoint's parts: %w", err)
	}
	parts, total := map[int64][]byte{}, uint64(0)
	s.partSums = map[int64]uint64{}
	for i, part := range numbers {
		parts[part], s.partSums[part] = values[i], partSum(part, values[i])
		total += s.partSums[part]
	}
	if total != s.saved.PartsSum {
		return nil, s.unreadable(errors.New("a part of it is missing or corrupt"))
	}
	return parts, nil
}

// writeParts stores the changed parts, and lists all parts in next.
func (s *session) writeParts(next *snapshot, changed map[int64][]byte) error {
	next.Parts, next.PartsSum = manifest{}, s.saved.PartsSum
	maps.Copy(next.Parts, s.saved.Parts)
	group, ctx := errgroup.WithContext(s.ctx)
	group.SetLimit(partWorkers)
	for part, data := range changed {
		next.PartsSum -= s.partSums[part]
		if len(data) == 0 {
			delete(next.Parts, part)
			delete(s.partSums, part)
			continue
		}
		next.Parts[part], s.partSums[part] = s.saved.freeSlot(part), partSum(part, data)
		next.PartsSum += s.partSums[part]
		key := s.partKey(part, next.Parts[part])
		group.Go(func() error {
			// The revision is from while the lease held, so this write cannot
			// replace a later owner's, however late it arrives.
			_, revision, err := s.cursors.read(ctx, key)
			if err == nil {
				err = s.lease.valid()
			}
			if err == nil {
				_, err = s.cursors.Update(ctx, key, data, revision)
			}
			return err
		})
	}
	return group.Wait()
}

func (c checkpoint) freeSlot(part int64) byte {
	snapshots := append([]snapshot{c.snapshot}, c.Fallbacks...)
	for slot := byte(0); ; slot++ {
		if !slices.ContainsFunc(snapshots, func(s snapshot) bool {
			used, ok := s.Parts[part]
			return ok && used == slot
		}) {
			return slot
		}
	}
}
