// Package erasure removes a post or an author from a source's records, and keeps it out.
//
// A tool runs the [Job]: it finds the messages, has the source's owner carry out
// a few [Step]s, and then deletes the messages. The owner keeps the [List] of what
// was erased, and drops every later record that the list covers.
package erasure

import (
	"github.com/cespare/xxhash/v2"

	"github.com/feedgate/feedgate/publish/internal/stream"
)

// A Digest stands for a post, an author or a stored message, so that the broker
// need not keep an erased author's id. Digests are stored, so they may never change.
type Digest uint64

// The salts keep a post apart from an author or an object with the same id.
const (
	postSalt    = 0x706f737400000000
	authorSalt  = 0x617574686f720000
	objectSalt  = 0x6f626a6563740000
	messageSalt = 0x9e3779b97f4a7c15
)

func postDigest(id string) Digest { return Digest(xxhash.Sum64String(id) ^ postSalt) }

func authorDigest(id string) Digest { return Digest(xxhash.Sum64String(id) ^ authorSalt) }

func objectDigest(name string) Digest { return Digest(xxhash.Sum64String(name) ^ objectSalt) }

// messageDigest covers the message's name too, because a stream that lost its tail reuses sequences.
func messageDigest(sequence uint64, name string) Digest {
	return Digest(xxhash.Sum64String(name) + sequence*messageSalt)
}

// A ref names one stored message.
type ref struct {
	sequence uint64
	digest   Digest
}

func refOf(m stream.Message) ref {
	name := m.ID
	if name == "" { // a message of the object store
		name = m.Subject
	}
	return ref{sequence: m.Sequence, digest: messageDigest(m.Sequence, name)}
}

// A Set is a set of digests.
type Set map[Digest]bool

func (s Set) hasAny(digests []Digest) bool {
	for _, d := range digests {
		if s[d] {
			return true
		}
	}
	return false
}

// Covers reports whether the mark's record was erased, or is about to be.
func (s Set) Covers(mark stream.Mark) bool { return s[messageDigest(mark.Sequence, mark.ID)] }
