package tracker

import (
	"slices"
)

const (
	// changeMemory is how many changed posts lastFetches remembers at least.
	changeMemory = 1024
	// replyMemory is how many replies it remembers the unchanged posts of.
	replyMemory = 64
)

// lastFetches remembers which request last showed a post, for the posts that were
// seen most recently. The loops fetch side by side, and a sweep may hold a page
// for minutes, so an older reply can reach the tracker after a newer one.
type lastFetches struct {
	newer, older map[int64]uint64
	// unchanged matters if a change is undone: the older reply then differs from
	// the ledger, although the newer one did not.
	unchanged []reply
}

type reply struct {
	fetch uint64
	ids   []int64 // ascending
}

func (f *lastFetches) noteChange(id int64, fetch uint64) {
	if f.newer == nil || len(f.newer) == changeMemory {
		f.older = f.newer
		f.newer = map[int64]uint64{}
	}
	f.newer[id] = fetch
}

// noteUnchanged keeps ids. An idle forum shows the same page each time, which is kept once.
func (f *lastFetches) noteUnchanged(ids []int64, fetch uint64) {
	if len(ids) == 0 {
		return
	}
	f.unchanged = slices.DeleteFunc(f.unchanged, func(r reply) bool { return r.fetch <= fetch && slices.Equal(r.ids, ids) })
	if len(f.unchanged) == replyMemory {
		f.unchanged = slices.Delete(f.unchanged, 0, 1)
	}
	f.unchanged = append(f.unchanged, reply{fetch: fetch, ids: ids})
}

// seenSince reports whether a later request than fetch has shown how the post is.
func (f *lastFetches) seenSince(id int64, fetch uint64) bool {
	for _, r := range f.unchanged {
		if r.fetch <= fetch {
			continue
		}
		if _, found := slices.BinarySearch(r.ids, id); found {
			return true
		}
	}
	return max(f.newer[id], f.older[id]) > fetch
}
