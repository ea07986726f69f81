package discourse

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"slices"
)

// namelessPrefix starts the id of a rejected post that has no id of its own.
const namelessPrefix = "reject:"

// identity tells posts without an id apart, by fields that do not drift.
func (p *post) identity() uint64 {
	h := fnv.New64a()
	if p.created.IsZero() && p.topic.ID == "" && p.text == "" {
		h.Write(p.original)
	} else {
		fmt.Fprintln(h, p.created.UnixMilli(), p.topic.ID, p.number, p.author.ID, p.hash)
	}
	return h.Sum64()
}

// maxNameless bounds the memory of posts that had no id.
const maxNameless = 20000

// nameless holds the identities of the rejected posts that had no id, oldest first.
type nameless struct {
	seen    []uint64
	changed bool
}

// add reports whether the identity is new.
func (n *nameless) add(identity uint64) bool {
	if slices.Contains(n.seen, identity) {
		return false
	}
	n.seen, n.changed = append(n.seen[max(len(n.seen)-maxNameless+1, 0):], identity), true
	return true
}

func (n *nameless) marshal() (part []byte) {
	for _, identity := range n.seen {
		part = binary.BigEndian.AppendUint64(part, identity)
	}
	return part
}

func (n *nameless) unmarshal(part []byte) error {
	n.seen = make([]uint64, (len(part)+7)/8)
	_, err := binary.Decode(part, binary.BigEndian, n.seen)
	return err
}
