package tracker

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/ledger"
)

const (
	// maxRecent is how many of the newest posts are remembered.
	maxRecent = 1000
	// reusedIDsToStop stops the source once so many of their ids have come back as other posts.
	reusedIDsToStop = 3
)

// A ReplacedError says that the forum's ids now mean other posts than before.
type ReplacedError struct{ IDs []int64 }

func (e *ReplacedError) Error() string {
	return fmt.Sprintf("posts %v have other creation times and texts than before: the forum was restored from a backup or replaced", e.IDs)
}

// identity tells whether the forum is still the same one. A forum that is restored
// from a backup hands out its last ids again, and a wrong url brings another
// forum's ids. Either would turn into false edits and removals.
type identity struct {
	// recent holds the newest posts that were seen, published or not, by id.
	recent []recentPost
	// reused is the set of recent ids that came back as other posts.
	reused  map[int64]bool
	unsaved bool
}

type recentPost struct {
	id        int64
	createdAt int64 // Unix milliseconds
	textHash  uint32
}

// matches reports whether p may be the same post. Staff can change a post's time,
// and an author its text, so only both together make it another post.
func (r *recentPost) matches(p *api.Post) bool {
	noTime := p.CreatedAt.IsZero() || r.createdAt == (time.Time{}).UnixMilli()
	return noTime || r.createdAt == p.CreatedAt.UnixMilli() || r.textHash == p.TextHash
}

func (d *identity) search(id int64) (int, bool) {
	return slices.BinarySearchFunc(d.recent, id, func(p recentPost, id int64) int { return cmp.Compare(p.id, id) })
}

// find returns nil for a post that is not recent.
func (d *identity) find(id int64) *recentPost {
	if i, ok := d.search(id); ok {
		return &d.recent[i]
	}
	return nil
}

// remember notes p as it is now, if it is among the newest.
func (d *identity) remember(p *api.Post) {
	next := recentPost{id: p.ID, createdAt: p.CreatedAt.UnixMilli(), textHash: p.TextHash}
	i, known := d.search(p.ID)
	switch {
	case !p.IsSound(), known && d.recent[i] == next, !known && i == 0 && len(d.recent) >= maxRecent:
		return
	case known:
		d.recent[i] = next
	default:
		d.recent = slices.Insert(d.recent, i, next)
		d.recent = d.recent[max(len(d.recent)-maxRecent, 0):]
	}
	d.unsaved = true
}

// check notes the ids that now mean other posts, and fails once there are too many.
func (d *identity) check(posts []api.Post, newest ...api.Post) error {
	var highestSame int64
	if len(newest) > 0 {
		posts = slices.Concat(posts, newest)
	}
	for i := range posts {
		p := &posts[i]
		known := d.find(p.ID)
		switch {
		case known == nil || !p.IsSound() || p.Withdrawn:
		case known.matches(p):
			highestSame = max(highestSame, p.ID)
		default:
			d.reused[p.ID] = true
		}
	}
	// A backup lacks only the last ids, so none below an unchanged post was reused.
	maps.DeleteFunc(d.reused, func(id int64, _ bool) bool { return id <= highestSame })
	if len(d.reused) >= reusedIDsToStop {
		return &ReplacedError{slices.Sorted(maps.Keys(d.reused))[:reusedIDsToStop]}
	}
	return nil
}

// checkNewest is check for the newest page. It also reports whether the forum's
// posts end below all the recent ones.
func (d *identity) checkNewest(newest api.Page) (recentGone bool, err error) {
	if len(d.recent) == 0 || newest.Highest >= d.recent[0].id {
		return false, d.check(newest.Posts)
	}
	youngest := slices.MaxFunc(d.recent, func(a, b recentPost) int { return cmp.Compare(a.createdAt, b.createdAt) })
	var younger []int64 // than posts with higher ids
	for _, p := range newest.Posts {
		if p.ID > 0 && p.CreatedAt.UnixMilli() > youngest.createdAt {
			younger = append(younger, p.ID)
		}
	}
	if len(younger) >= reusedIDsToStop {
		return false, &ReplacedError{younger[:reusedIDsToStop]}
	}
	return newest.Highest > 0 && len(d.recent) >= maxVanished, nil
}

// firstToSweep is the lowest recent id above any large jump in the ids. On some
// releases unused ids cost requests too, so every sweep cannot cross a jump.
func (d *identity) firstToSweep() (int64, bool) {
	const largeJump = 10_000
	if len(d.recent) == 0 {
		return 0, false
	}
	first := len(d.recent) - 1
	for first > 0 && d.recent[first].id-d.recent[first-1].id <= largeJump {
		first--
	}
	return d.recent[first].id, true
}

// marshal writes three varints per recent post: its id and its creation time,
// both as differences from the post before, and its hash.
func (d *identity) marshal() (part []byte) {
	var previous recentPost
	for _, p := range d.recent {
		part = binary.AppendVarint(part, p.id-previous.id)
		part = binary.AppendVarint(part, p.createdAt-previous.createdAt)
		part = binary.AppendVarint(part, int64(p.textHash))
		previous = p
	}
	return part
}

func (d *identity) unmarshal(part []byte) error {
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
		d.recent = append(d.recent, p)
	}
	return nil
}

// LooksReplaced reports whether one of posts has another time and another text than
// before. Only a later post can tell whether it is still the same one.
func (t *Tracker) LooksReplaced(posts []api.Post) bool {
	return slices.ContainsFunc(posts, func(p api.Post) bool {
		known := t.identity.find(p.ID)
		return known != nil && p.IsSound() && !p.Withdrawn && !known.matches(&p)
	})
}

// A Mismatch is a way in which the forum's newest page does not fit what is known.
type Mismatch int

// The mismatches.
const (
	NoMismatch Mismatch = iota
	// FloorPastEnd means that the position was set above the forum's newest post.
	FloorPastEnd
	// RecentPostsGone means that the forum's posts end below all the recent ones.
	RecentPostsGone
)

// CheckNewest compares the forum's newest page with what is known. Its error is
// a [ReplacedError].
func (t *Tracker) CheckNewest(newest api.Page) (Mismatch, error) {
	gone, err := t.identity.checkNewest(newest)
	floor := t.cursors.Floor
	switch {
	case gone:
		return RecentPostsGone, err
	case newest.Highest > 0 && floor > newest.Highest && t.identity.find(floor) == nil:
		return FloorPastEnd, err
	}
	return NoMismatch, err
}
