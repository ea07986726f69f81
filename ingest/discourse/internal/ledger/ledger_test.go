package ledger

import (
	"slices"
	"testing"
)

func TestACheckpointCarriesOnlyChangedShards(t *testing.T) {
	l := New()
	want := map[int64]Entry{}
	for i := range int64(3 * maxUnpacked) {
		id := i*shardSize*1000 + i
		want[id] = Entry{Changes: 1<<32 - 1 - uint32(i), Version: 1<<16 - 1, Status: Status(i % 3), Rejected: i%2 == 0}
		l.Set(id, want[id])
	}
	loaded := New()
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
	l := New()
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
