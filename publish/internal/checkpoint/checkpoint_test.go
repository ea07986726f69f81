package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// Version 1 is released: this value must open in every later release.
func TestVersion1Opens(t *testing.T) {
	t.Parallel()
	c, err := Parse([]byte(`{"version":1,"kind":"x","stream_created":"2027-01-02T10:00:00Z","sequence":7,"id":"/x/a/7",
		"through":9,"saved_at":"2027-01-02T10:00:02Z","position":"7","state":{"v":1},"parts":"AQIMAA==","parts_sum":"18446744073709551615",
		"lost":"gap:stream_lost:a","fallbacks":[{"sequence":0,"through":0,"saved_at":"2027-01-02T10:00:00Z"}]}`))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(c.Mark, c.Position, " ", string(c.State), c.Parts, c.PartsSum, c.DueGap, len(c.Fallbacks), partSum(5, []byte("a")))
	if want := `{7 /x/a/7 9}7 {"v":1}map[-1:2 5:0] 18446744073709551615gap:stream_lost:a1 676233058563177961`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestManifestRoundTrips(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		want := Manifest(rapid.MapOf(rapid.Int64(), rapid.ByteMax(3)).Draw(t, "parts"))
		text, err := json.Marshal(want)
		var got Manifest
		err = errors.Join(err, json.Unmarshal(text, &got))
		if err != nil || !maps.Equal(got, want) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func TestFallbacksAfterASave(t *testing.T) {
	t.Parallel()
	at := func(minute int, sequence uint64) Snapshot {
		return Snapshot{Sequence: sequence, SavedAt: time.Date(2027, 1, 1, 0, minute, 0, 0, time.UTC)}
	}
	for name, tc := range map[string]struct {
		before      []Snapshot
		next        Snapshot
		wantMinutes []int
	}{
		"the first state is kept":              {nil, at(0, 0), []int{0}},
		"a young fallback stays":               {[]Snapshot{at(0, 1)}, at(5, 2), []int{0}},
		"an old one moves to second place":     {[]Snapshot{at(6, 2), at(0, 1)}, at(12, 3), []int{12, 6}},
		"one with the same record is replaced": {[]Snapshot{at(6, 2), at(0, 1)}, at(20, 2), []int{20, 0}},
	} {
		var minutes []int
		for _, fallback := range (Checkpoint{Fallbacks: tc.before}).advance(tc.next).Fallbacks {
			minutes = append(minutes, fallback.SavedAt.Minute())
		}
		if !slices.Equal(minutes, tc.wantMinutes) {
			t.Errorf("%s: the fallbacks are from minutes %v, want %v", name, minutes, tc.wantMinutes)
		}
	}
}

func TestLongManifestStaysSmall(t *testing.T) {
	t.Parallel()
	want := Manifest{}
	for part := range int64(10_000) {
		want[part] = 0
	}
	want[77] = 2
	text, err := json.Marshal(want)
	var got Manifest
	err = errors.Join(err, json.Unmarshal(text, &got))
	if err != nil || !maps.Equal(got, want) || len(text) > 500 {
		t.Errorf("%d parts came back from %d bytes: %v", len(got), len(text), err)
	}
}
