package tracker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
)

const excluded = 2

// post is a plain post, with other values for some fields.
func post(id int64, fields string) api.Post {
	return api.ParsePost(fmt.Appendf(nil, `{"id":%d,"raw":"text","version":1,"category_id":1,"topic_id":%[1]d,`+
		`"created_at":"2026-01-01T00:00:00Z"%s}`, id, strings.TrimSuffix(","+fields, ",")))
}

// started returns a tracker whose history ends at 10.
func started() *Tracker {
	t := New(time.Time{}, func(category int64) bool { return category != excluded })
	t.MoveTo(10)
	return t
}

func describe(changes []Change) string {
	var words []string
	for _, c := range changes {
		words = append(words, fmt.Sprintf("%s:%d", c.Kind, c.Number))
	}
	return strings.Join(words, " ")
}

func TestOnePostSeenSeveralTimes(t *testing.T) {
	const flawed = "\"name\":\"caf\xe9\""
	for name, c := range map[string]struct {
		sightings []string
		want      string
	}{
		"unchanged":              {[]string{``, `"reads":7`}, "create:0"},
		"new version":            {[]string{``, `"version":2`, `"version":2`}, "create:0 edit:1"},
		"new text, same version": {[]string{``, `"raw":"spam"`}, "create:0 edit:1"},
		"hidden and shown":       {[]string{``, `"hidden":true`, `"hidden":true`, ``}, "create:0 remove:1 restore:2"},
		"deleted from the start": {[]string{`"deleted_at":"2026-01-02T00:00:00Z"`}, ""},
		"moved out and back":     {[]string{``, `"category_id":2`, ``}, "create:0 remove:1 restore:2"},
		"moved in":               {[]string{`"category_id":2`, ``}, "create:0"},
		"flawed, then sound":     {[]string{flawed, flawed, ``}, "reject:1 create:0"},
		"flawed twice":           {[]string{``, flawed, ``, flawed}, "create:0 reject:1 reject:2"},
	} {
		tracker := started()
		var all []Change
		for _, fields := range c.sightings {
			changes, err := tracker.Observe([]api.Post{post(11, fields)})
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, changes...)
		}
		if got := describe(all); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestWhoMayPublishAnID(t *testing.T) {
	for _, c := range []struct {
		id       int64
		backfill bool
		want     string
	}{
		{5, false, ""}, {5, true, ""}, // at the floor
		{6, false, ""}, {6, true, "create:0"}, // left to the backfill
		{11, false, "create:0"},
	} {
		tracker := started()
		tracker.PlanBackfill(5)
		changes, err := tracker.observe([]api.Post{post(c.id, "")}, c.backfill)
		if got := describe(changes); got != c.want || err != nil {
			t.Errorf("%+v: %q, %v", c, got, err)
		}
	}
}

func TestAnOlderFetchUndoesNothing(t *testing.T) {
	tracker := started()
	old, edited := post(11, ""), post(11, `"version":2`)
	old.Fetch = 1
	edited.Fetch = 2
	if changes, _ := tracker.Observe([]api.Post{edited}); describe(changes) != "create:0" {
		t.Fatal(describe(changes))
	}
	changes, _ := tracker.Observe([]api.Post{old})
	if got := describe(append(changes, tracker.Remove([]int64{11}, 1)...)); got != "" {
		t.Fatalf("the older fetch gave %q", got)
	}
	if got := describe(tracker.Remove([]int64{11}, 3)); got != "remove:1" {
		t.Fatalf("a later fetch gave %q", got)
	}
}

func TestReusedIDs(t *testing.T) {
	const retimed = `"created_at":"2026-02-02T00:00:00Z"`
	const other = retimed + `,"raw":"another post"`
	for name, c := range map[string]struct {
		now  [4]string
		stop bool
	}{
		"the last three are other posts":  {[4]string{``, other, other, other}, true},
		"the last two are other posts":    {[4]string{``, ``, other, other}, false},
		"retimed below an unchanged post": {[4]string{retimed, retimed, retimed, ``}, false},
	} {
		tracker := started()
		var before, now []api.Post
		for i, fields := range c.now {
			before = append(before, post(int64(11+i), ""))
			now = append(now, post(int64(11+i), fields))
		}
		if _, err := tracker.Observe(before); err != nil {
			t.Fatal(err)
		}
		if changes, err := tracker.Observe(now); (err != nil) != c.stop || len(changes) > 0 {
			t.Errorf("%s: %q, %v", name, describe(changes), err)
		}
	}
}
