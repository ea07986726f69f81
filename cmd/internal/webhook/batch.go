package webhook

import (
	"maps"
	"slices"

	"github.com/feedgate/feedgate/ingest"
)

// maxBatch is how many ids may wait for one source's owner.
const maxBatch = 10_000

// A batch is the union of many requests to read things again.
type batch struct {
	posts, topics idSet
	categories    bool
}

func newBatch() *batch { return &batch{posts: idSet{}, topics: idSet{}} }

func (b *batch) add(request ingest.Refetch) {
	b.posts.add(request.PostIDs)
	b.topics.add(request.TopicIDs)
	b.categories = b.categories || request.Categories
}

func (b *batch) size() int   { return len(b.posts) + len(b.topics) }
func (b *batch) full() bool  { return b.size() >= maxBatch }
func (b *batch) empty() bool { return b.size() == 0 && !b.categories }

func (b *batch) refetch() ingest.Refetch {
	return ingest.Refetch{
		PostIDs:    b.posts.sorted(),
		TopicIDs:   b.topics.sorted(),
		Categories: b.categories,
		Background: true,
	}
}

type idSet map[int64]struct{}

func (s idSet) add(ids []int64) {
	for _, id := range ids {
		s[id] = struct{}{}
	}
}

func (s idSet) sorted() []int64 { return slices.Sorted(maps.Keys(s)) }
