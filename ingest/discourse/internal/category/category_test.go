package category

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/task"
)

func TestVerdicts(t *testing.T) {
	// 1 has the child 2, which has the restricted child 3. 4 is restricted, and
	// its child 5 is not. 6 is missing from the public list, and 7 is unknown.
	known := map[int64]Category{
		1: {ID: 1}, 2: {ID: 2, Parent: 1}, 3: {ID: 3, Parent: 2, Restricted: true},
		4: {ID: 4, Restricted: true}, 5: {ID: 5, Parent: 4}, 6: {ID: 6, Restricted: true, Unlisted: true},
	}
	all := Restricted{All: true}
	for _, c := range []struct {
		rule Rule
		want string // the verdicts for 1 to 7, by their first letters
	}{
		{Rule{}, "aaaaaaa"},
		{Rule{Exclude: []int64{1}}, "dddaaaa"},
		{Rule{Include: []int64{2}}, "daadddd"},
		{Rule{HasKey: true}, "aaddadu"},
		{Rule{HasKey: true, Restricted: all}, "aaaaaaa"},
		{Rule{HasKey: true, Restricted: Restricted{IDs: []int64{3, 6, 7}}}, "aaadaaa"},
		{Rule{HasKey: true, Restricted: Restricted{IDs: []int64{2}}}, "aaddadu"},
		{Rule{HasKey: true, Include: []int64{1}}, "aaddddu"},
		{Rule{HasKey: true, Include: []int64{4, 7}}, "dddaada"},
		{Rule{HasKey: true, Include: []int64{1}, Restricted: all}, "aaadduu"},
		{Rule{HasKey: true, Exclude: []int64{2}, Restricted: all}, "addaauu"},
		{Rule{HasKey: true, Exclude: []int64{1}, Include: []int64{3, 6, 7}}, "dddddau"},
	} {
		var letters []byte
		for id := range int64(7) {
			letters = append(letters, NewFlags(c.rule, known).Verdict(id + 1).String()[0])
		}
		if got := string(letters); got != c.want {
			t.Errorf("%+v gives %s, want %s", c.rule, got, c.want)
		}
	}
}

func TestParentsInACircleEnd(t *testing.T) {
	flags := NewFlags(Rule{HasKey: true, Exclude: []int64{2}}, map[int64]Category{1: {ID: 1, Parent: 2}, 2: {ID: 2, Parent: 1}})
	if got := flags.Verdict(1); got != Denied {
		t.Errorf("the verdict is %s", got)
	}
}

// forum is a simulator behind the Getter interface.
type forum struct{ *sim.Forum }

func (f forum) Get(ctx context.Context, path string, keyless bool) (int, []byte, error) {
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	req := httptest.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint(path, separator, "_=", f.Requests().Categories), nil)
	if !keyless {
		req.Header.Set("Api-Key", "key")
	}
	reply := httptest.NewRecorder()
	f.ServeHTTP(reply, req)
	return reply.Code, reply.Body.Bytes(), ctx.Err()
}

// largeForum has 30 more top categories. The last has 30 children, of which 230 is restricted.
func largeForum(opts sim.Options) forum {
	opts.APIKey = "key"
	f := sim.New(opts)
	for n := 1; n <= 30; n++ {
		f.SetCategory(sim.Category{ID: 100 + n})
		f.SetCategory(sim.Category{ID: 200 + n, Parent: 130, Restricted: n == 30})
	}
	return forum{f}
}

func TestEachScopeLearnsTheFlags(t *testing.T) {
	for name, c := range map[string]struct {
		opts sim.Options
		// listed is the size of a full listing, and again the requests that a second listing of two ids takes.
		listed, again int
	}{
		"global":                {sim.Options{}, 66, 1},
		"global, lazy":          {sim.Options{LazyCategories: true}, 66, 2},
		"categories:list":       {sim.Options{ListOnly: true, ListCategories: true}, 66, 1},
		"categories:list, lazy": {sim.Options{ListOnly: true, ListCategories: true, LazyCategories: true}, 66, 4},
		"posts:list":            {sim.Options{ListOnly: true}, 64, 1},
		"posts:list, lazy":      {sim.Options{ListOnly: true, LazyCategories: true}, 64, 2},
	} {
		t.Run(name, func(t *testing.T) {
			f := largeForum(c.opts)
			lister := NewLister(f, true)
			if all, err := lister.List(t.Context(), nil); err != nil || len(all.Categories) != c.listed {
				t.Fatalf("%d categories, want %d: %v", len(all.Categories), c.listed, err)
			}
			var requests int
			for range 2 {
				before := f.Requests().Categories
				listing, err := lister.List(t.Context(), []int64{229, 230})
				requests = f.Requests().Categories - before
				open := NewFlags(Rule{HasKey: true}, listing.Categories)
				narrow := NewFlags(Rule{HasKey: true, Exclude: []int64{130}}, listing.Categories)
				if got := fmt.Sprint(open.Verdict(229), open.Verdict(230), narrow.Verdict(229), err); got != "allowed denied denied <nil>" {
					t.Fatal(got)
				}
			}
			if requests != c.again {
				t.Errorf("the second listing took %d requests, want %d", requests, c.again)
			}
		})
	}
}

// withDirectory runs a scenario in a bubble. Its check asks for one category's verdict.
func withDirectory(t *testing.T, opts sim.Options, rule Rule, scenario func(f forum, d *Directory, check func(id int64, want Verdict) error)) {
	synctest.Test(t, func(t *testing.T) {
		f := largeForum(opts)
		d := NewDirectory(f, rule, time.Minute, task.NewGroup(t.Context()))
		scenario(f, d, func(id int64, want Verdict) error {
			t.Helper()
			flags, err := d.Flags(t.Context(), []int64{id})
			if got := flags.Verdict(id); got != want || (err != nil) != (want == Unknown) {
				t.Fatalf("category %d is %s, want %s: %v", id, got, want, err)
			}
			return err
		})
	})
}

func TestFlagsAreNeverOld(t *testing.T) {
	for _, opts := range []sim.Options{{}, {LazyCategories: true}, {ListOnly: true}} {
		withDirectory(t, opts, Rule{HasKey: true}, func(f forum, d *Directory, check func(int64, Verdict) error) {
			_ = check(1, Allowed)
			before := f.Requests()
			time.Sleep(time.Minute)
			_ = check(1, Allowed)
			if f.Requests() != before {
				t.Fatal("fresh flags cost a request")
			}
			f.SetCategory(sim.Category{ID: 1, Restricted: true})
			time.Sleep(time.Second)
			_ = check(1, Denied)

			f.SetCategory(sim.Category{ID: 1})
			d.Expire()
			_ = check(1, Allowed)

			f.SetCategory(sim.Category{ID: 50, Restricted: true})
			_ = check(50, Denied)
		})
	}
}

func TestPostsAreHeldBackWhileFlagsCannotBeLearned(t *testing.T) {
	withDirectory(t, sim.Options{}, Rule{HasKey: true}, func(f forum, _ *Directory, check func(int64, Verdict) error) {
		_ = check(1, Allowed)
		_ = check(77, Unknown)
		f.Inject(sim.CategoriesDown, sim.Always)
		time.Sleep(2 * time.Minute)
		for range 100 {
			if err := check(1, Unknown); !strings.Contains(err.Error(), "status 500") {
				t.Fatal(err)
			}
		}
		if n := f.Fired(sim.CategoriesDown); n != 6 {
			t.Fatalf("%d requests failed, want one for each endpoint with and without the key", n)
		}
		f.Inject(sim.CategoriesDown, 0)
		time.Sleep(time.Minute)
		_ = check(1, Allowed)
	})
}

func TestASourceWithoutAKeyDoesNotWait(t *testing.T) {
	withDirectory(t, sim.Options{}, Rule{}, func(f forum, _ *Directory, check func(int64, Verdict) error) {
		f.Inject(sim.Hang, sim.Always)
		began := time.Now()
		_ = check(1, Allowed)
		if waited := time.Since(began); waited > namePatience || f.Fired(sim.Hang) != 1 {
			t.Fatalf("waited %v for %d requests", waited, f.Fired(sim.Hang))
		}
	})
}
