package discoursetest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func get(f *Forum, target string, header ...string) *httptest.ResponseRecorder {
	req, reply := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	if len(header) > 0 {
		req.Header.Set(header[0], header[1])
	}
	f.ServeHTTP(reply, req)
	return reply
}

// span returns a page's first id, last id and length.
func span(t *testing.T, reply *httptest.ResponseRecorder) [3]int {
	t.Helper()
	var page struct {
		Posts []struct{ ID int } `json:"latest_posts"`
	}
	if err := json.Unmarshal(reply.Body.Bytes(), &page); err != nil {
		t.Fatal(err)
	}
	if n := len(page.Posts); n > 0 {
		return [3]int{page.Posts[0].ID, page.Posts[n-1].ID, n}
	}
	return [3]int{}
}

func TestPagesFollowTheRelease(t *testing.T) {
	// Ids 1 to 100 are posts, of which 90 is backdated; 101 to 200 are private.
	for query, want := range map[string][3][3]int{
		"before=60":  {Current: {59, 10, 50}, V33: {60, 11, 50}, V32: {60, 11, 50}},
		"before=120": {Current: {100, 51, 50}, V33: {100, 50, 50}, V32: {100, 90, 30}},
		"before=-1":  {Current: {100, 51, 50}, V33: {100, 50, 50}, V32: {}},
	} {
		for _, release := range Releases() {
			f := New(Options{History: 100, Release: release})
			f.Backdate(90)
			f.Skip(100)
			if got := span(t, get(f, "/posts.json?"+query)); got != want[release] {
				t.Errorf("%s on %s: first, last and length are %v, want %v", query, release, got, want[release])
			}
		}
	}
}

func TestTheAnonymousCacheHoldsTheSecondReplyForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := New(Options{})
		for i, want := range []int{1, 2, 2, 4} {
			f.Post()
			if got := span(t, get(f, "/posts.json"))[0]; got != want {
				t.Errorf("request %d shows post %d, want %d", i+1, got, want)
			}
			time.Sleep(40 * time.Second)
		}
		if n := f.Fired(Cached); n != 1 {
			t.Errorf("the cache answered %d times, want once", n)
		}
	})
}

func TestDefaultLimits(t *testing.T) {
	for _, c := range []struct {
		header []string
		gap    time.Duration
		want   int
	}{
		{nil, 0, 50},
		{nil, 250 * time.Millisecond, 200},
		{[]string{"Api-Key", "a"}, 500 * time.Millisecond, 60},
		{[]string{"User-Api-Key", "u"}, time.Second, 20},
		{[]string{"User-Api-Key", "u"}, 4 * time.Second, 2880},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, n := New(Options{APIKey: "a", UserAPIKey: "u", RateLimits: true}), 0
			for ; n <= c.want && get(f, "/posts.json", c.header...).Code == http.StatusOK; n++ {
				time.Sleep(c.gap)
			}
			if n != c.want || f.Fired(RateLimited) != 1 {
				t.Errorf("%v every %v: %d requests passed, want %d", c.header, c.gap, n, c.want)
			}
		})
	}
}

func TestTheBusWaitsForNews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := New(Options{})
		poll := func(position, want string, wait time.Duration) {
			req, reply := httptest.NewRequest(http.MethodPost, "/message-bus/1/poll", strings.NewReader("%2Flatest="+position)), httptest.NewRecorder()
			req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			req.Header.Set("Dont-Chunk", "true")
			start := time.Now()
			f.ServeHTTP(reply, req)
			if got := reply.Body.String(); !strings.Contains(got, want) || time.Since(start) != wait {
				t.Errorf("from %s: %s after %v, want %s after %v", position, got, time.Since(start), want, wait)
			}
		}
		poll("-1", `{"/latest":0}`, 0)
		poll("0", `[]`, longPoll)
		time.AfterFunc(time.Second, func() { f.Post() })
		poll("0", `"message_id":1,"channel":"/latest"`, time.Second)
		poll("99", `{"/latest":1}`, 0)
		f.Add(Draft{Category: RestrictedCategory})
		poll("1", `{"/latest":2}`, 0)
	})
}
