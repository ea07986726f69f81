package tracker

// fetchMemory is how many posts lastFetches remembers at least.
const fetchMemory = 1024

// lastFetches remembers which request last changed a post, for the posts that
// changed most recently. The loops fetch side by side, and a sweep may hold a
// page for minutes, so an older reply can reach the tracker after a newer one.
type lastFetches struct{ newer, older map[int64]uint64 }

func (f *lastFetches) note(id int64, fetch uint64) {
	if f.newer == nil || len(f.newer) == fetchMemory {
		f.older = f.newer
		f.newer = map[int64]uint64{}
	}
	f.newer[id] = fetch
}

// supersede reports whether a later request than fetch has changed the post.
func (f *lastFetches) supersede(id int64, fetch uint64) bool {
	return max(f.newer[id], f.older[id]) > fetch
}
