package discourse

import (
	stdjson "encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/schema"
)

var recorded = flag.String("recorded", "", "a directory of real replies to check as well: posts_*.json")

// recordings returns the files that match in the directory of real replies, if one was given.
func recordings(t *testing.T, pattern string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	if *recorded == "" {
		return files
	}
	names, err := filepath.Glob(filepath.Join(*recorded, pattern))
	if len(names) == 0 {
		t.Fatalf("no %s in %s: %v", pattern, *recorded, err)
	}
	for _, name := range names {
		if files[filepath.Base(name)], err = os.ReadFile(name); err != nil {
			t.Fatal(err)
		}
	}
	return files
}

// The expected fields come from another JSON decoder.
func TestPostsComeOutWithTheirFields(t *testing.T) {
	t.Parallel()
	pages, simulated := recordings(t, "posts_*.json"), httptest.NewRecorder()
	sim.New(sim.Options{History: 5}).ServeHTTP(simulated, httptest.NewRequest(http.MethodGet, "/posts.json", nil))
	pages["simulated"] = simulated.Body.Bytes()
	for name, body := range pages {
		var reply struct {
			Posts []stdjson.RawMessage `json:"latest_posts"`
		}
		if err := stdjson.Unmarshal(body, &reply); err != nil {
			t.Fatal(err)
		}
		slices.Reverse(reply.Posts)
		page, err := api.ParsePage(body, 0)
		if err != nil || len(page.Posts) != len(reply.Posts) {
			t.Fatalf("%s: %d posts, %v", name, len(page.Posts), err)
		}
		for i, original := range reply.Posts {
			if got, want := decode[schema.Post](t, creation(&page.Posts[i], time.Time{})), expected(t, original); !reflect.DeepEqual(got, want) {
				t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
			}
		}
		t.Logf("%s: %d posts", name, len(reply.Posts))
	}
}

func expected(t *testing.T, original []byte) (r schema.Post) {
	var p struct {
		ID                  stdjson.Number
		Name, Username, Raw string
		Version             int
		User                stdjson.Number `json:"user_id"`
		Topic               stdjson.Number `json:"topic_id"`
		Category            stdjson.Number `json:"category_id"`
		Title               string         `json:"topic_title"`
		Slug                string         `json:"topic_slug"`
		Number              int            `json:"post_number"`
		ReplyTo             int            `json:"reply_to_post_number"`
		Accepted            *bool          `json:"accepted_answer"`
		Created             time.Time      `json:"created_at"`
	}
	if err := stdjson.Unmarshal(original, &p); err != nil {
		t.Fatal(err)
	}
	id, d := p.ID.String(), &r.Data
	r.Envelope = schema.Envelope{Source: "/discourse/meta", ID: id + ":create", Type: "discourse.post", Subject: id, Time: p.Created}
	d.Op, d.First, d.Position, d.PostID, d.Text, d.Original = "create", true, id, id, p.Raw, original
	d.Author = schema.Account{ID: p.User.String(), Handle: p.Username, Name: p.Name}
	d.Topic, d.CategoryID = schema.Topic{ID: p.Topic.String(), Title: p.Title}, p.Category.String()
	d.PostNumber, d.Version, d.URL = p.Number, p.Version, fmt.Sprintf("https://forum.test/t/%s/%s/%d", p.Slug, p.Topic, p.Number)
	d.ReplyToPostNumber = p.ReplyTo
	d.AcceptedAnswer = p.Accepted
	return r
}
