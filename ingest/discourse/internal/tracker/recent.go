package tracker

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/ledger"
)

const (
	// The newest minRecent posts are remembered. So are up to maxRecent that were
	// still within gracePeriod at the last sweep.
	minRecent = 1000
	maxRecent = 8000
	// gracePeriod is twice the time in which an author's edit raises no version.
	gracePeriod = 10 * time.Minute
)

// A recentPost tells whether a post has changed, or is another post altogether.
type recentPost struct {
	id        int64
	createdAt int64 // Unix milliseconds
	textHash  uint32
	// fetch is the [api.Post.Fetch] that last brought the post. It is not saved.
	fetch uint64
}

// recentPosts holds the newest posts that were seen, published or not.
type recentPosts struct {
	posts   []recentPost // by id
	unsaved bool
}

func (r *recentPosts) search(id int64) (int, bool) {
	return slices.BinarySearchFunc(r.posts, id, func(p recentPost, id int64) int { return cmp.Compare(p.id, id) })
}

// find returns nil for a post that is not recent.
func (r *recentPosts) find(id int64) *recentPost {
	if i, ok := r.search(id); ok {
		return &r.posts[i]
	}
	return nil
}

// firstToSweep is the lowest id that every sweep reads. It lies above any large
// jump in the ids, because on some releases unused ids cost requests too.
func (r *recentPosts) firstToSweep() int64 {
	const largeJump = 10_000
	first := len(r.posts) - 1
	for first > 0 && r.posts[first].id-r.posts[first-1].id <= largeJump {
		first--
	}
	return r.posts[first].id
}

// remember notes p as it is now, if it is among the newest.
func (r *recentPosts) remember(p *api.Post, sweptAt time.Time) {
	next := recentPost{id: p.ID, createdAt: p.CreatedAt.UnixMilli(), textHash: p.TextHash, fetch: p.Fetch}
	i, known := r.search(p.ID)
	switch {
	case known:
		if r.posts[i].createdAt != next.createdAt || r.posts[i].textHash != next.textHash {
			r.unsaved = true
		}
		r.posts[i] = next
	case i > 0 || len(r.posts) < minRecent:
		r.posts = slices.Insert(r.posts, i, next)
		r.unsaved = true
		r.trim(sweptAt)
	}
}

func (r *recentPosts) trim(sweptAt time.Time) {
	settled := sweptAt.Add(-gracePeriod).UnixMilli()
	for len(r.posts) > maxRecent || len(r.posts) > minRecent && r.posts[0].createdAt < settled {
		r.posts = r.posts[1:]
		r.unsaved = true
	}
}

// marshal writes three varints per post: its id and its creation time, both as
// differences from the post before, and its hash.
func (r *recentPosts) marshal() (part []byte) {
	var previous recentPost
	for _, p := range r.posts {
		part = binary.AppendVarint(part, p.id-previous.id)
		part = binary.AppendVarint(part, p.createdAt-previous.createdAt)
		part = binary.AppendVarint(part, int64(p.textHash))
		previous = p
	}
	return part
}

func (r *recentPosts) unmarshal(part []byte) error {
	var p recentPost
	for len(part) > 0 {
		var fields [3]int64
		for i := range fields {
			value, n := binary.Varint(part)
			if n <= 0 {
				return ledger.ErrDamaged
			}
			fields[i] = value
			part = part[n:]
		}
		if fields[0] <= 0 {
			return ledger.ErrDamaged
		}
		p = recentPost{id: p.id + fields[0], createdAt: p.createdAt + fields[1], textHash: uint32(fields[2])}
		r.posts = append(r.posts, p)
	}
	return nil
}
