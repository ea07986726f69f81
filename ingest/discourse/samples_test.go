package discourse

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
)

// Each folder of testdata/changes has invented posts: all that a forum lists
// before a change, and after it.
func TestSampleChanges(t *testing.T) {
	t.Parallel()
	for folder, c := range map[string]struct {
		history int
		// want has each record's type and post, sorted. The records hold all of holds.
		want  string
		holds []string
	}{
		"author-deleted":    {2, "removed 2", nil},
		"hidden-revision":   {2, "edited 1, edited 2", []string{"Call me on [removed]", "Mail [removed]"}},
		"moved-post":        {3, "updated 2", []string{`"topic":{"id":"9"`, `"category_id":"5"`, `"category_name":"Site feedback"`, `/9/1"`}},
		"anonymised-author": {3, "edited 2, updated 1", []string{`"author":{"id":"7","handle":"anon1234"}`}},
		"retimed-topics":    {6, "post 7", nil},
		"upload-link": {1, "post 2", []string{`"text":"![shed|100x100](upload://abc123.png)`, `"media":[` +
			`{"type":"image","url":"https://cdn.example/uploads/default/original/1X/0123456789abcdef0123456789abcdef01234567.png"},` +
			`{"type":"file","url":"http://forum.test/uploads/short-url/def456.pdf"}]`}},
	} {
		t.Run(folder, func(t *testing.T) {
			playAll(t, sim.Options{}, Config{Backfill: Backfill{On: true}}, func(r *rig) {
				time.Sleep(time.Until(time.Date(2026, 2, 1, 8, 0, 0, 0, time.UTC))) // between the two lists
				r.load(folder, "before.jsonl")
				r.start()
				r.pass(aSweep)
				if r.stream.Len() != c.history {
					r.t.Fatalf("the history is %v, want %d posts", r.ids(), c.history)
				}
				r.load(folder, "after.jsonl")
				r.pass(2 * aSweep)
				r.kill()
				r.start()
				r.pass(aSweep)

				var changes []string
				var bodies strings.Builder
				for _, record := range r.stream.Records()[c.history:] {
					changes = append(changes, fmt.Sprint(record.Type[strings.LastIndex(record.Type, ".")+1:], " ", record.PostID))
					bodies.Write(record.Body)
				}
				slices.Sort(changes)
				if got := strings.Join(changes, ", "); got != c.want {
					r.t.Fatalf("the records are %q, want %q\n%s", got, c.want, r.logged())
				}
				contains(r.t, bodies.String(), c.holds...)
			})
		})
	}
}

func (r *rig) load(folder, file string) {
	r.t.Helper()
	lines, err := os.ReadFile(filepath.Join("testdata", "changes", folder, file))
	if err == nil {
		err = r.Load(lines)
	}
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}
