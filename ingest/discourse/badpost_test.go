package discourse

import (
	"bytes"
	stdjson "encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/record"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/schema"
	"github.com/feedgate/feedgate/schema/schematest"
)

// creation returns the record of a new post.
func creation(p *api.Post, now time.Time) []byte {
	encoder := record.Encoder{Origin: origin, Forum: &url.URL{Scheme: "https", Host: "forum.test"}}
	return encoder.Encode([]tracker.Change{{Kind: tracker.Created, Post: p}}, category.Flags{}, now)[0].Body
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
		post := api.ParsePost([]byte(c.post))
		got := string(post.Flaw)
		if got == "" {
			got = string(creation(&post, time.Now()))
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
	f.Add([]byte(`{"latest_posts":[{"id":3,"raw":"\ud83d","hidden":true,"user_id":-1},[[]],{"x":1}, "s" ]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		page, err := api.ParsePage(body, 0)
		if err != nil {
			return
		}
		for i := range page.Posts {
			p := &page.Posts[i]
			if p.Flaw != "" {
				if p.Flaw == schema.RejectInvalidJSON && stdjson.Valid(p.Original) {
					t.Fatalf("valid JSON was rejected: %s", p.Original)
				}
				continue
			}
			out := creation(p, time.Now())
			var got schema.Post
			if err := stdjson.Unmarshal(out, &got); err != nil || !utf8.Valid(out) || !bytes.Equal(got.Data.Original, p.Original) {
				t.Fatalf("%v in %s", err, out)
			}
			if err := schematest.Validate(out); err != nil {
				t.Fatal(err)
			}
			change, ok, err := record.Decode(out)
			if !ok || change.Post.ID != p.ID || change.Post.TextHash != p.TextHash {
				t.Fatalf("recovery differs for %s: %v", out, err)
			}
		}
	})
}

func TestAGiantPostStopsNothing(t *testing.T) {
	t.Parallel()
	play(t, sim.Options{History: 3}, Config{}, func(r *rig) {
		r.start()
		r.stop()
		r.Post()
		r.Add(sim.Draft{Flaw: sim.Giant})
		r.Post()
		r.Inject(sim.BusDown, sim.Always) // so that the page is read once
		r.start()
		r.await(3, time.Minute)
		r.want(4, "5:reject:1", 6)
		record := r.stream.Records()[1]
		d := decode[schema.Rejected](t, record.Body).Data
		if kept := len(record.Attachment.Bytes); d.Reason != schema.RejectTooLarge || !d.Truncated || d.Size < 20<<20 || kept > api.MaxReply {
			t.Fatalf("rejected as %+v, with %d bytes", d, kept)
		}
	})
}
