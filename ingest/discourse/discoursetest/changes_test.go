package discoursetest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var withKey = []string{"Api-Key", "a"}

// pollOnce returns all that a chunked poll delivers in its 25 s.
func pollOnce(f *Forum, positions string) string {
	req := httptest.NewRequest(http.MethodPost, "/message-bus/1/poll", strings.NewReader(positions))
	req.Header.Set("Content-Type", "application/json")
	reply := httptest.NewRecorder()
	f.ServeHTTP(reply, req)
	return reply.Body.String()
}

func TestWhatEachChangeShows(t *testing.T) {
	// Post 5 is the second of topic 1, by user 6.
	for name, c := range map[string]struct {
		change func(*Forum)
		listed bool
		// byID is the status without a key. Staff are served a post with staffSee in it.
		byID          int
		staffSee, bus string
	}{
		"edit":           {func(f *Forum) { f.Edit(5) }, true, 200, `"version":2`, `"type":"revised","version":2`},
		"redaction":      {func(f *Forum) { f.Redact(5) }, true, 200, `"version":2`, `"type":"revised"`},
		"like":           {func(f *Forum) { f.Like(5) }, true, 200, `"version":1`, `"id":1,"type":"stats"`},
		"deletion":       {func(f *Forum) { f.Set(5, Deleted) }, false, 404, `"deleted_by"`, `"type":"deleted"`},
		"by the author":  {func(f *Forum) { f.Set(5, DeletedByAuthor) }, true, 200, Placeholder, `"type":"revised"`},
		"whisper":        {func(f *Forum) { f.Set(5, Whisper) }, false, 403, `"post_type":4`, `"data":{"/topic/1":1}`},
		"hidden":         {func(f *Forum) { f.Set(5, Hidden) }, false, 403, `"hidden":true`, "[]\r\n|\r\n[]"},
		"flagged":        {func(f *Forum) { f.Flag(5) }, false, 403, `"hidden":true`, `"type":"acted"`},
		"deleted topic":  {func(f *Forum) { f.SetTopic(1, Deleted) }, false, 404, `"deleted_at":null`, `"channel":"/delete"`},
		"private topic":  {func(f *Forum) { f.SetTopic(1, Private) }, false, 403, `"post_type":1`, "[]\r\n|\r\n[]"},
		"unlisted topic": {func(f *Forum) { f.SetTopic(1, Unlisted) }, false, 200, `"hidden":false`, "[]\r\n|\r\n[]"},
		"renamed topic":  {func(f *Forum) { f.RenameTopic(1) }, true, 200, `-part-2"`, `"reload_topic":true`},
		"restricted":     {func(f *Forum) { f.MoveTopic(1, RestrictedCategory) }, false, 403, BookmarkName, `"data":{"/topic/1":1}`},
		"merge":          {func(f *Forum) { f.Merge(5, 2) }, true, 200, `"post_number":9`, "[]\r\n|\r\n[]"},
		"answer":         {func(f *Forum) { f.Accept(5) }, true, 200, `"accepted_answer":true`, "[]\r\n|\r\n[]"},
		"anonymised":     {func(f *Forum) { f.Anonymise(6) }, true, 200, `"name":null,"username":"anon6"`, "[]\r\n|\r\n[]"},
		"unrenderable":   {func(f *Forum) { f.Spoil(5, Unrenderable) }, false, 500, `"status":500`, "[]\r\n|\r\n[]"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := New(Options{History: 8, APIKey: "a", Staff: true, SignalChanges: true})
				c.change(f)
				if got := strings.Contains(get(f, "/posts.json").Body.String(), `{"id":5,`); got != c.listed {
					t.Errorf("listed: %t", got)
				}
				if got := get(f, "/posts/5.json").Code; got != c.byID {
					t.Errorf("by id: status %d, want %d", got, c.byID)
				}
				if got := get(f, "/posts/5.json", withKey...).Body.String(); !strings.Contains(got, c.staffSee) {
					t.Errorf("staff are served %s, want %s", got, c.staffSee)
				}
				if got := pollOnce(f, `{"/topic/1":0,"/delete":0,"__seq":1}`); !strings.Contains(got, c.bus) {
					t.Errorf("the bus has %q, want %q", got, c.bus)
				}
			})
		})
	}
}

func TestOnlyStaffCountHiddenRevisions(t *testing.T) {
	f := New(Options{History: 1, Staff: true})
	f.Redact(1)
	if public, staff := f.Visible(false)[0].Version, f.Visible(true)[0].Version; public != 1 || staff != 2 {
		t.Errorf("the version is %d, and %d for staff", public, staff)
	}
}

func TestAHeldPollIsNotToldOfWithheldMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := New(Options{History: 8, SignalChanges: true})
		time.AfterFunc(time.Second, func() {
			f.Set(5, Whisper)
			f.Edit(1)
		})
		got := pollOnce(f, `{"/topic/1":0}`)
		if strings.Count(got, chunkEnd) != 3 || !strings.Contains(got, `"message_id":2,`) || strings.Contains(got, "__status") {
			t.Errorf("the poll delivered %q", got)
		}
	})
}

func TestCategoryLists(t *testing.T) {
	f := New(Options{APIKey: "a", LazyCategories: true, ListOnly: true, ListCategories: true})
	for id := 10; id < 30; id++ {
		f.SetCategory(Category{ID: id})
		f.SetCategory(Category{ID: id + 100, Parent: 1})
	}
	for _, c := range []struct {
		target             string
		header             []string
		status, categories int
	}{
		{"/site.json", nil, 200, 0},
		{"/site.json", withKey, 403, 0},
		{"/categories.json", nil, 200, 20},
		{"/categories.json?page=2", nil, 200, 5},
		{"/categories.json?page=2", withKey, 200, 6},
		{"/categories.json?include_subcategories=true", nil, 200, 25},
		{"/categories.json?parent_category_id=1", nil, 200, 20},
		{"/categories/find.json?ids[]=9&ids[]=129", nil, 200, 1},
		{"/categories/find.json?ids[]=9", nil, 404, 0},
	} {
		reply := get(f, c.target, c.header...)
		if n := strings.Count(reply.Body.String(), "read_restricted"); reply.Code != c.status || n != c.categories {
			t.Errorf("%s %v: status %d and %d categories, want %d and %d", c.target, c.header, reply.Code, n, c.status, c.categories)
		}
	}
}

func TestWebhooksAreSigned(t *testing.T) {
	f := New(Options{History: 8, WebhookSecret: "secret"})
	f.Set(5, DeletedByAuthor)
	f.SetTopic(2, Deleted)
	f.Ping()
	var events []string
	for _, call := range f.Webhooks() {
		mac := hmac.New(sha256.New, []byte("secret"))
		mac.Write(call.Body)
		if got := call.Header.Get("X-Discourse-Event-Signature"); got != "sha256="+hex.EncodeToString(mac.Sum(nil)) {
			t.Errorf("%s is signed %s", call.Event, got)
		}
		events = append(events, fmt.Sprintf("%s %.15s", call.Event, call.Body))
	}
	want := `post_destroyed {"post":{"id":5 | topic_destroyed {"topic":{"id": | ping {"ping":"OK"}`
	if got := strings.Join(events, " | "); got != want {
		t.Errorf("the calls are %s", got)
	}
}

func TestLoadServesPostsAsGiven(t *testing.T) {
	const first = `{"id":3,"topic_id":1,"category_id":4,"raw":"one","plugin":[1.0]}`
	f := New(Options{})
	for _, lines := range []string{first + "\n" + `{"id":7,"topic_id":1,"category_id":4}`, first} {
		if err := f.Load([]byte(lines)); err != nil {
			t.Fatal(err)
		}
	}
	if got := get(f, "/posts.json").Body.String(); got != `{"latest_posts":[`+first+`]}` {
		t.Errorf("the page is %s", got)
	}
	if got := f.Visible(false); len(got) != 1 || got[0].Raw != "one" || got[0].CategoryName != "Themes" {
		t.Errorf("visible: %+v", got)
	}
}
