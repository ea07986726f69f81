package discourse

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/schema"
)

var testNormaliser = normaliser{source: origin.String(), base: "https://forum.test"}

func sample(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("../../../shared/samples/discourse/" + name)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the recorded replies are not here")
	} else if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestRecordedPosts(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"posts_latest_2020.json", "posts_before14_2020.json"} {
		body := sample(t, name)
		var reply struct {
			Posts []map[string]any `json:"latest_posts"`
		}
		if err := stdjson.Unmarshal(body, &reply); err != nil {
			t.Fatal(err)
		}
		slices.Reverse(reply.Posts)
		page, err := parsePage(body, 0)
		if err != nil || len(page.posts) != len(reply.Posts) {
			t.Fatalf("%s: %d posts, %v", name, len(page.posts), err)
		}
		for i, p := range reply.Posts {
			record := testNormaliser.record(&page.posts[i], created, 0, time.Now())
			r := decode[schema.Post](t, record.AppendJSON(nil))
			d := r.Data
			fullName, _ := p["name"].(string)
			got := fmt.Sprintln(r.ID, r.Subject, d.Position, d.PostID, r.Time.Format("2006-01-02T15:04:05.000Z"), d.Author.ID, d.Author.Handle,
				d.Author.Name, d.Text, d.Topic.ID, d.Topic.Title, d.CategoryID, d.PostNumber, d.Version, d.URL, r.Type, d.Op, d.First)
			want := fmt.Sprintln(fmt.Sprint(p["id"], ":create"), p["id"], p["id"], p["id"], p["created_at"], p["user_id"], p["username"],
				fullName, p["raw"], p["topic_id"], p["topic_title"], p["category_id"], p["post_number"], p["version"],
				fmt.Sprintf("https://forum.test/t/%v/%v/%v", p["topic_slug"], p["topic_id"], p["post_number"]), "discourse.post create true")
			if got != want || len(d.Original) < 500 || !bytes.Contains(body, d.Original) {
				t.Errorf("%s:\n got %s\nwant %s", name, got, want)
			}
		}
	}
}

func TestRecordedBusReplies(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		from, to int64
		messages int
	}{
		"01-first-subscription-empty-channel": {-1, 0, 0},
		"04-long-poll-dont-chunk-message":     {4, 5, 1},
		"05-long-poll-dont-chunk-timeout":     {5, 5, 0},
		"08-ahead-of-server-dont-chunk":       {9999, 5, 0},
		"11-backlog-trimmed-silently":         {1, 10, 5},
		"12-restricted-message-gives-status":  {10, 12, 1},
	} {
		reply := sample(t, "message-bus/"+name+".response")
		to, messages, err := parseBus(reply[bytes.IndexByte(reply, '['):], c.from)
		if to != c.to || messages != c.messages || err != nil {
			t.Errorf("%s: position %d after %d messages, %v; want %+v", name, to, messages, err, c)
		}
	}
}

func TestOddPosts(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ post, want string }{
		{`{"id":9007199254740993,"topic_id":123456789012345678901234567890}`, `"topic":{"id":"123456789012345678901234567890"}`},
		{`{"id":"7","category_id":"3"}`, `"category_id":"3"`},
		{`{"\u0069d":7,"raw":"a","raw":"b\\"}`, `"text":"b\\"`},
		{`{"id":7,"raw":"\ud83d!"}`, "\"text\":\"\ufffd!\""},
		{`{"id":7,"topic_id":1,"post_number":2,"topic_slug":"caf%C3%A9/é"}`, `/t/caf%C3%A9%2F%C3%A9/1/2"`},
		{`{"id":7,"name":{},"version":"x","created_at":5}`, `"post_id":"7","url":"https://forum.test/p/7","backfill":false`},
		{`{"id":7,"a":` + strings.Repeat("[", 99) + strings.Repeat("]", 99) + `}`, `"post_id":"7"`},
		{`{"id":7,"a":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + `}`, "too_deep"},
		{`{"id":1.5}`, "missing_id"},
		{`{"id":-4}`, "missing_id"},
		{`{"id":99999999999999999999}`, "missing_id"},
		{`null`, "missing_id"},
		{`{"id":7,}`, "invalid_json"},
		{`{"id":7} x`, "invalid_json"},
	} {
		page, err := parsePage([]byte(`{"other":[1],"latest_posts": [ `+c.post+" ]}"), 0)
		if err != nil || len(page.posts) != 1 {
			t.Fatalf("%s: %d posts, %v", c.post, len(page.posts), err)
		}
		got := string(page.posts[0].flaw)
		if got == "" {
			r := testNormaliser.record(&page.posts[0], created, 0, time.Now())
			got = string(r.AppendJSON(nil))
		}
		contains(t, got, c.want)
	}
}

func TestABadPostIsRejectedOnce(t *testing.T) {
	t.Parallel()
	for flaw, reason := range map[sim.Flaw]schema.RejectReason{
		sim.InvalidUTF8: schema.RejectInvalidUTF8, sim.InvalidJSON: schema.RejectInvalidJSON, sim.TooDeep: schema.RejectTooDeep,
		sim.NoID: schema.RejectMissingID, sim.Huge: schema.RejectTooLarge, sim.OddTypes: "", sim.LoneSurrogate: "",
	} {
		t.Run(fmt.Sprint(flaw, reason), func(t *testing.T) {
			play(t, sim.Options{History: 3}, Config{PollInterval: time.Hour}, func(r *rig) {
				r.start()
				r.stop()
				r.Post()
				bad := r.Add(sim.Draft{Flaw: flaw})
				r.Post()
				r.start()
				r.pass(aSweep)
				r.kill()
				r.start()
				r.kill()
				r.stream.LoseCheckpoints()
				r.start()
				r.pass(time.Second)
				if reason == "" {
					r.want(4, 5, 6)
					return
				}
				records := r.stream.Records()
				i := slices.IndexFunc(r.ids(), func(id string) bool { return strings.Contains(id, "reject") })
				if len(records) != 3 || i < 0 {
					t.Fatalf("records: %v", r.ids())
				}
				d := decode[schema.Rejected](t, records[i].Body).Data
				if records[i].Attachment != nil {
					d.Bytes = records[i].Attachment.Bytes
				}
				if post, _ := r.Get(bad); d.Reason != reason || int64(len(d.Bytes)) != d.Size || !bytes.Contains(d.Bytes, []byte(post.Raw)) {
					t.Fatalf("rejected for %s with %d of %d bytes", d.Reason, len(d.Bytes), d.Size)
				}
				r.Spoil(bad, sim.Sound)
				r.pass(aSweep)
				r.want(records[0].ID, records[1].ID, 6, bad)
			})
		})
	}
}

func FuzzNormalise(f *testing.F) {
	f.Add([]byte(`{"latest_posts":[{"id":2,"raw":"a\"\\","created_at":"2020-01-25T02:10:07.971Z","topic_id":1,"post_number":1,"topic_slug":"a"},{"id":1}]}`))
	f.Add([]byte(`{"latest_posts":[{"id":3,"raw":"\ud83d","hidden":true,"user_id":-1},[[]],{"x":NaN}, "s" ]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		page, err := parsePage(body, 0)
		if err != nil {
			return
		}
		for i := range page.posts {
			p := &page.posts[i]
			if p.flaw != "" {
				if p.flaw == schema.RejectInvalidJSON && stdjson.Valid(p.original) {
					t.Fatalf("valid JSON was rejected: %s", p.original)
				}
				continue
			}
			record := testNormaliser.record(p, created, 0, time.Now())
			out := record.AppendJSON(nil)
			var got schema.Post
			if err := stdjson.Unmarshal(out, &got); err != nil || !utf8.Valid(out) || !bytes.Equal(got.Data.Original, p.original) {
				t.Fatalf("%v in %s", err, out)
			}
			s := newState()
			if err := s.Apply(out); err != nil || s.Position != p.id || s.recent.find(p.id).hash != p.hash {
				t.Fatalf("recovery differs for %s: %v", out, err)
			}
		}
	})
}
