package paging

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
)

// listing is the page that lists count ids, from highest down in steps.
func listing(before, highest, step int64, count int) api.Page {
	page := api.Page{Before: before}
	for id := highest; len(page.IDs) < count; id -= step {
		page.IDs = append(page.IDs, id)
		page.Posts = append(page.Posts, api.Post{ID: id})
		page.Lowest = id
		page.Highest = highest
	}
	return page
}

func TestWhatAPageProves(t *testing.T) {
	for name, c := range map[string]struct {
		mode         Mode
		page         api.Page
		want         Mode
		completeFrom int64
	}{
		"an empty page covers one range":         {Unknown, listing(500, 0, 0, 0), Unknown, 451},
		"an empty page ends a newer release":     {ByTime, listing(500, 0, 0, 0), ByTime, 0},
		"an empty newest page covers nothing":    {ByRange, listing(0, 0, 0, 0), ByRange, 0},
		"a short page covers its whole range":    {ByRange, listing(500, 499, 1, 3), ByRange, 451},
		"a dense page fits every release":        {Unknown, listing(500, 499, 1, 50), Unknown, 450},
		"a post below the range proves 3.3 on":   {ByRange, listing(500, 499, 100, 3), ByTime, 299},
		"half of a full page by time is trusted": {Unknown, listing(500, 499, 2, 50), ByTime, 449},
		"all of a full page by id is trusted":    {ByID, listing(500, 499, 2, 50), ByID, 401},
	} {
		mode := c.mode.after(c.page)
		if from := mode.completeFrom(c.page); mode != c.want || from != c.completeFrom {
			t.Errorf("%s: mode %d, complete from %d; want %d and %d", name, mode, from, c.want, c.completeFrom)
		}
	}
}

func TestThePageBeforeAPostShowsTheOrder(t *testing.T) {
	with, without := listing(500, 500, 2, 50), listing(500, 498, 2, 50)
	for _, c := range []struct {
		mode Mode
		page api.Page
		want Mode
	}{
		{ByTime, without, ByID},
		{ByID, with, ByTime},
		{Unknown, without, Unknown}, // the post may just have been deleted
	} {
		if got := c.mode.afterPageBeforePost(c.page); got != c.want {
			t.Errorf("mode %d became %d, want %d", c.mode, got, c.want)
		}
	}
}

func TestScanReadsEachPostOnceInOrder(t *testing.T) {
	for _, release := range discoursetest.Releases() {
		for _, density := range []float64{0.02, 0.6, 1} {
			forum := discoursetest.New(discoursetest.Options{Release: release, History: 1500, Density: density, Terse: true})
			pager := Pager{Detector: new(Detector), Fetch: func(_ context.Context, _, before int64) (api.Page, error) {
				reply := httptest.NewRecorder()
				forum.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, fmt.Sprint("/posts.json?before=", before), nil))
				return api.ParsePage(reply.Body.Bytes(), before)
			}}
			var got, want []int64
			for _, p := range forum.Visible(false) {
				if p.ID > 100 && p.ID <= 1400 {
					want = append(want, p.ID)
				}
			}
			err := pager.Scan(t.Context(), 100, 1400, func(w Window) (bool, error) {
				for _, p := range w.Inside() {
					got = append(got, p.ID)
				}
				return true, nil
			})
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("release %s, density %v: %d posts, %v; want %d", release, density, len(got), err, len(want))
			}
		}
	}
}
