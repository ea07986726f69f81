package tracker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
)

// With these flags, category 1 and 4 are allowed, 2 is restricted, and 3 is unknown.
var flags = category.NewFlags(category.Rule{HasKey: true}, map[int64]category.Category{1: {ID: 1}, 2: {ID: 2, Restricted: true}, 4: {ID: 4}})

func observe(t *Tracker, posts ...api.Post) ([]Change, error) {
	outcome, err := t.Observe(Sighting{Posts: posts, Flags: flags})
	return outcome.Changes, err
}

// post is a plain post, with other values for some fields.
func post(id int64, fields string) api.Post {
	return api.ParsePost(fmt.Appendf(nil, `{"id":%d,"raw":"text","version":1,"category_id":1,"topic_id":%[1]d,`+
		`"created_at":"2026-01-01T00:00:00Z"%s}`, id, strings.TrimSuffix(","+fields, ",")))
}

// started returns a tracker whose history ends at 10.
func started() *Tracker {
	t := New(time.Time{}, false)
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
		"unchanged":               {[]string{``, `"reads":7`}, "create:0"},
		"new version":             {[]string{``, `"version":2`, `"version":2`}, "create:0 edit:1"},
		"new text, same version":  {[]string{``, `"raw":"spam"`}, "create:0 edit:1"},
		"hidden and shown":        {[]string{``, `"hidden":true`, `"hidden":true`, ``}, "create:0 remove:1 restore:2"},
		"deleted from the start":  {[]string{`"deleted_at":"2026-01-02T00:00:00Z"`}, ""},
		"moved out and back":      {[]string{``, `"category_id":2`, ``}, "create:0 remove:1 restore:2"},
		"lower version":           {[]string{`"version":2`, ``}, "create:0 edit:1"},
		"deleted by its author":   {[]string{``, `"user_deleted":true,"raw":"(deleted)","version":2`, ``}, "create:0 remove:1 restore:2"},
		"made a whisper":          {[]string{``, `"post_type":4`}, "create:0 remove:1"},
		"other topic":             {[]string{``, `"topic_id":99`, `"topic_id":99`}, "create:0 update:1"},
		"other title":             {[]string{``, `"topic_title":"New"`}, "create:0 update:1"},
		"other number":            {[]string{``, `"post_number":3`}, "create:0 update:1"},
		"other category":          {[]string{``, `"category_id":4`}, "create:0 update:1"},
		"other author":            {[]string{``, `"username":"anon"`}, "create:0 update:1"},
		"accepted":                {[]string{``, `"accepted_answer":false`, `"accepted_answer":true`}, "create:0 update:1"},
		"edited and moved":        {[]string{``, `"raw":"new","topic_id":99`}, "create:0 edit:1"},
		"retimed":                 {[]string{``, `"created_at":"2026-02-02T00:00:00Z"`}, "create:0"},
		"in an unknown category":  {[]string{`"category_id":3`}, ""},
		"moved to an unknown one": {[]string{``, `"category_id":3,"raw":"secret"`}, "create:0"},
		"moved in":                {[]string{`"category_id":2`, ``}, "create:0"},
		"flawed, then sound":      {[]string{flawed, flawed, ``}, "reject:1 create:0"},
		"flawed twice":            {[]string{``, flawed, ``, flawed}, "create:0 reject:1 reject:2"},
	} {
		tracker := started()
		var all []Change
		for _, fields := range c.sightings {
			changes, err := observe(tracker, post(11, fields))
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
		sighting := Sighting{Posts: []api.Post{post(c.id, "")}, Flags: flags}
		if c.backfill {
			sighting.BackfillThrough = 10
		}
		outcome, err := tracker.Observe(sighting)
		if got := describe(outcome.Changes); got != c.want || err != nil {
			t.Errorf("%+v: %q, %v", c, got, err)
		}
	}
}

func TestAnOlderFetchUndoesNothing(t *testing.T) {
	tracker := started()
	old, edited := post(11, ""), post(11, `"version":2`)
	old.Fetch = 1
	edited.Fetch = 2
	if changes, _ := observe(tracker, edited); describe(changes) != "create:0" {
		t.Fatal(describe(changes))
	}
	changes, _ := observe(tracker, old)
	if got := describe(append(changes, tracker.Remove([]int64{11}, 1, nil)...)); got != "" {
		t.Fatalf("the older fetch gave %q", got)
	}
	if got := describe(tracker.Remove([]int64{11}, 3, nil)); got != "remove:1" {
		t.Fatalf("a later fetch gave %q", got)
	}
}

// A change was made and undone, and the reply from in between arrives last.
func TestAnOlderFetchDoesNotRedoWhatWasUndone(t *testing.T) {
	show := func(fields string) func(*Tracker, uint64) []Change {
		return func(tracker *Tracker, fetch uint64) []Change {
			p := post(11, fields)
			p.Fetch = fetch
			changes, _ := observe(tracker, p)
			return changes
		}
	}
	omit := func(tracker *Tracker, fetch uint64) []Change {
		tracker.NoteGone([]int64{11}, fetch)
		return tracker.Remove([]int64{11}, fetch, nil)
	}
	for name, c := range map[string]struct {
		beforeAndAfter, between func(*Tracker, uint64) []Change
	}{
		"an edit":     {show(``), show(`"raw":"spam"`)},
		"a removal":   {show(``), omit},
		"a recovery":  {omit, show(``)},
		"an undelete": {show(`"user_deleted":true`), show(``)},
	} {
		tracker := started()
		show(``)(tracker, 1)
		c.beforeAndAfter(tracker, 2)
		c.beforeAndAfter(tracker, 4)
		if got := describe(c.between(tracker, 3)); got != "" {
			t.Errorf("%s: the older fetch gave %q", name, got)
		}
		if len(c.between(tracker, 5)) != 1 {
			t.Errorf("%s: a later fetch gave no change", name)
		}
	}
}

func TestReusedIDs(t *testing.T) {
	const retimed = `"created_at":"2026-02-02T00:00:00Z"`
	const other = retimed + `,"raw":"another post"`
	for name, c := range map[string]struct {
		now  [4]string
		stop bool
	}{
		"the last three are other posts": {[4]string{``, other, other, other}, true},
		"the last two are other posts":   {[4]string{``, ``, other, other}, false},
		"all are retimed":                {[4]string{retimed, retimed, retimed, retimed}, false},
	} {
		tracker := started()
		var before, now []api.Post
		for i, fields := range c.now {
			before = append(before, post(int64(11+i), ""))
			now = append(now, post(int64(11+i), fields))
		}
		if _, err := observe(tracker, before...); err != nil {
			t.Fatal(err)
		}
		if changes, err := observe(tracker, now...); (err != nil) != c.stop || len(changes) > 0 {
			t.Errorf("%s: %q, %v", name, describe(changes), err)
		}
	}
}

func TestUnderKeyedSubjectsAMovedPostLeavesItsOldCategory(t *testing.T) {
	tracker := New(time.Time{}, true)
	tracker.MoveTo(10)
	_, _ = observe(tracker, post(11, ""))
	changes, _ := observe(tracker, post(11, `"category_id":4`))
	if describe(changes) != "remove:1 update:2" || changes[0].Post.Category != 1 || changes[1].Post.Category != 4 {
		t.Fatalf("%q: %+v", describe(changes), changes)
	}
}

func TestUnreadableIDsMakeOneGap(t *testing.T) {
	tracker := started()
	posts := []api.Post{{ID: 11, Unreadable: true}, {ID: 12, Unreadable: true}, post(13, ""), {ID: 14, Unreadable: true}}
	changes, _ := observe(tracker, posts...)
	if describe(changes) != "unreadable:0 create:0 unreadable:0" || changes[0].Through != 12 || changes[2].Through != 14 {
		t.Fatalf("%q: %+v", describe(changes), changes)
	}
	recovered := started()
	for _, c := range changes {
		recovered.Replay(c)
	}
	posts[1] = post(12, "")
	for _, tracker := range []*Tracker{tracker, recovered} {
		if again, _ := observe(tracker, posts...); describe(again) != "create:0" || again[0].Post.ID != 12 {
			t.Fatalf("once 12 is served: %q", describe(again))
		}
	}
}

func TestATrimmedPageKeepsOnlyWhatMayNeedARecord(t *testing.T) {
	tracker := started()
	if _, err := observe(tracker, post(11, ``), post(12, ``), post(13, `"category_id":2`)); err != nil {
		t.Fatal(err)
	}
	page := api.Page{Posts: []api.Post{post(10, ``), post(11, ``), post(12, `"raw":"new"`), post(13, `"category_id":2`), post(14, ``)}}
	for i := range page.Posts {
		page.Posts[i].Fetch = 5
	}
	tracker.Trim(page)
	for _, p := range page.Posts {
		if kept := p.Original != nil; kept != (p.ID >= 12) {
			t.Errorf("post %d kept its content: %t", p.ID, kept)
		}
	}
	older := post(11, `"raw":"undone since"`)
	older.Fetch = 4
	if changes, _ := observe(tracker, older); len(changes) > 0 {
		t.Errorf("an older reply made %s", describe(changes))
	}
	tracker.MoveTo(9) // post 10 is now wanted, but has no content
	if changes, _ := observe(tracker, page.Posts...); describe(changes) != "edit:1 create:0" {
		t.Errorf("got %s", describe(changes))
	}
}
