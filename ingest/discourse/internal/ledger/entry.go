package ledger

// A Status is what subscribers were last told of a post.
type Status uint8

// The statuses.
const (
	Unpublished Status = iota
	Published
	Removed
)

// An Entry is what the ledger knows of one id. An unknown id has the zero Entry.
type Entry struct {
	Status Status
	// Rejected is set once the post has been rejected, until it is seen without a flaw.
	Rejected bool
	// Unreadable is set once a gap has named the id, until the post is published.
	Unreadable bool
	// LookedUp is set if no page showed the id, and a lookup found no visible post either.
	LookedUp bool
	// Excluded is set if the post was removed because its category was closed.
	Excluded bool

	Version uint16
	// Changes counts the post's records other than its creation.
	Changes uint32
	// Text and Details are hashes of what was last published. They are kept only
	// while the post is published.
	Text, Details Hash
	// Topic and Category are where the post was last published, or zero if unknown.
	Topic, Category int64
}

// A Hash has 24 bits, which keeps an entry under 10 bytes. So one change in 16
// million goes unnoticed. Zero means unknown.
type Hash uint32

const hashSize = 3

// NewHash shortens a hash. The result is never zero.
func NewHash(long uint32) Hash { return Hash(long%(1<<(8*hashSize)-1) + 1) }

// Differs reports whether h is known, and is not other.
func (h Hash) Differs(other Hash) bool { return h != 0 && h != other }
