package ledger

// A shard of format 1 is a zlib stream of two varints per id. The first holds the
// version, above two bits of status and one of rejection. The second counts the changes.
const (
	format1ShardSize = 1 << 14
	format1MaxRaw    = format1ShardSize*(3+5) + 1
)

// LoadFormat1 takes a shard from a checkpoint of format 1. Its entries have no
// hashes, topic or category, and count as changes to be saved.
func (l *Ledger) LoadFormat1(number int64, packed []byte) error {
	r, err := decompress(packed, format1MaxRaw)
	if err != nil {
		return err
	}
	for i := int64(0); len(r.rest) > 0; i++ {
		head := r.uvarint()
		e := Entry{Version: uint16(head >> 3), Status: Status(head >> 1 & statusMask), Rejected: head&1 == 1}
		e.Changes = uint32(r.uvarint())
		if r.damaged || i == format1ShardSize {
			return ErrDamaged
		}
		if e != (Entry{}) {
			l.Set(number*format1ShardSize+i, e)
		}
	}
	return nil
}
