package ledger

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestACheckpointCarriesOnlyChangedShards(t *testing.T) {
	l := new(Ledger)
	want := map[int64]Entry{}
	for i := range int64(3 * maxUnpacked) {
		id := i*shardSize*1000 + i
		e := Entry{Changes: 1<<32 - 1 - uint32(i), Status: Status(i % 3), Rejected: i&1 > 0, Unreadable: i&2 > 0, LookedUp: i&4 > 0, Excluded: i&8 > 0}
		if e.Status == Published {
			e.Version = 1<<16 - 1
			e.Text = NewHash(1<<32 - 1)
			e.Details = NewHash(uint32(i))
			e.Topic = 1 << 60
			e.Category = i
		}
		want[id] = e
		l.Set(id, want[id])
	}
	loaded := new(Ledger)
	for number, part := range l.TakeChanges() {
		if err := loaded.Load(number, part); err != nil {
			t.Fatal(err)
		}
	}
	for id, e := range want {
		if got := loaded.Get(id); got != e {
			t.Fatalf("entry %d is %+v, want %+v", id, got, e)
		}
	}
	loaded.Set(1, Entry{Status: Published})
	if parts := loaded.TakeChanges(); len(parts) != 1 || len(loaded.TakeChanges()) != 0 {
		t.Fatalf("%d shards changed, want one, once", len(parts))
	}
}

func TestPublished(t *testing.T) {
	const far = 1000 * shardSize
	l := new(Ledger)
	for _, id := range []int64{far, 1, shardSize - 1, shardSize} {
		l.Set(id, Entry{Status: Published})
	}
	l.Set(2, Entry{Status: Removed})
	for _, c := range []struct {
		after, through int64
		want           []int64
	}{
		{0, far, []int64{1, shardSize - 1, shardSize, far}},
		{1, shardSize - 1, []int64{shardSize - 1}},
		{shardSize, far - 1, nil},
	} {
		var got []int64
		for id := range l.Published(c.after, c.through) {
			got = append(got, id)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("Published(%d, %d) = %v, want %v", c.after, c.through, got, c.want)
		}
	}
}

func TestInTopics(t *testing.T) {
	var l Ledger
	l.Set(5, Entry{Status: Published, Topic: 7})
	l.Set(6, Entry{Status: Published, Topic: 7 + 4096}) // the same bit of the filter
	l.Set(9*shardSize, Entry{Status: Removed, Topic: 7})
	var loaded Ledger
	for number, part := range l.TakeChanges() {
		if err := loaded.Load(number, part); err != nil {
			t.Fatal(err)
		}
	}
	if got := slices.Sorted(maps.Keys(maps.Collect(loaded.InTopics([]int64{99, 7})))); !slices.Equal(got, []int64{5, 9 * shardSize}) {
		t.Fatalf("the posts of topic 7 are %v", got)
	}
}

// fill enters a forum with the given share of its ids in use, and returns the
// number of posts. A fifth of them were edited. Nine in ten are in one of the 200
// newest topics, and the others in any topic. There are 40 categories.
func fill(l *Ledger, from, ids int64, density float64) (posts int) {
	dice := rand.New(rand.NewPCG(1, 1))
	for id := from; id < from+ids; id++ {
		if dice.Float64() >= density {
			continue
		}
		topic := 201 + id/10 - dice.Int64N(200)
		if dice.IntN(10) == 0 {
			topic = 1 + dice.Int64N(topic)
		}
		edits := max(dice.IntN(15)-11, 0)
		l.Set(id, Entry{
			Status: Published, Version: uint16(1 + edits), Changes: uint32(edits), Topic: topic, Category: 1 + topic*7919%40,
			Text: NewHash(dice.Uint32()), Details: NewHash(dice.Uint32()),
		})
		posts++
	}
	return posts
}

func size(parts map[int64][]byte) (total, largest int) {
	for _, part := range parts {
		total += len(part)
		largest = max(largest, len(part))
	}
	return total, largest
}

func TestSize(t *testing.T) {
	for _, density := range []float64{0.7, 1} {
		var l Ledger
		posts := fill(&l, 20_000_000, 20*shardSize, density)
		total, largest := size(l.TakeChanges())
		t.Logf("density %v: %.2f bytes a post, and up to %d in a shard", density, float64(total)/float64(posts), largest)
		if total > 10*posts || largest > 20_000 {
			t.Errorf("density %v: %d bytes for %d posts, and %d in one shard", density, total, posts, largest)
		}
	}
}

// BenchmarkLoad loads 20 million ids, of which 70% are posts.
func BenchmarkLoad(b *testing.B) {
	l := new(Ledger)
	posts := fill(l, 1, 20_000_000, 0.7)
	parts := l.TakeChanges()
	for b.Loop() {
		l = new(Ledger)
		for number, part := range parts {
			if err := l.Load(number, part); err != nil {
				b.Fatal(err)
			}
		}
	}
	began := time.Now()
	_ = maps.Collect(l.InTopics([]int64{1_990_000})) // a recent topic
	b.ReportMetric(time.Since(began).Seconds(), "s/topic")
	total, largest := size(parts)
	b.ReportMetric(float64(total)/float64(posts), "B/post")
	b.ReportMetric(float64(total)/(1<<20), "MiB")
	b.ReportMetric(float64(largest), "B/shard")
}
