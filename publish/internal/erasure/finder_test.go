package erasure

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// An event describes a stored record.
type event struct {
	post, author, key string
	// quotes is a post of the author 9 that the record quotes.
	quotes  string
	deletes bool
	// reposts is a post that the record reposts, by the author repostsAuthor.
	reposts, repostsAuthor string
	handle, original       string
}

func (e event) record(origin ingest.Origin, id string) ingest.Record {
	envelope := schema.Envelope{Source: origin.String(), ID: id, Type: "x.tweet.create"}
	common := schema.Common{Op: schema.OpCreate, PostID: e.post, Author: schema.Account{ID: e.author, Handle: e.handle}}
	common.Original = []byte(cmp.Or(e.original, `{}`))
	if e.deletes {
		common.Op = schema.OpDelete
	}
	if origin == forum {
		envelope.Type = schema.TypePost
		if e.deletes {
			common.Original = nil
		}
		post := schema.Post{Envelope: envelope, Data: schema.PostData{Common: common, CategoryID: e.key}}
		return ingest.Record{Type: post.Type, ID: id, Body: post.AppendJSON(nil)}
	}
	tweet := schema.XEvent{Envelope: envelope, Data: schema.XData{Common: common, Target: schema.Account{ID: e.key}}}
	if e.quotes != "" {
		tweet.Data.Refs = []schema.Ref{{Kind: schema.RefQuote, PostID: e.quotes, Author: schema.Account{ID: "9"}}}
	}
	if e.reposts != "" {
		tweet.Data.Refs = append(tweet.Data.Refs, schema.Ref{Kind: schema.RefRepost, PostID: e.reposts, Author: schema.Account{ID: e.repostsAuthor}})
	}
	return ingest.Record{Type: tweet.Type, ID: id, Body: tweet.AppendJSON(nil)}
}

// A memoryStream holds the message with sequence n at n-1. A deleted one is nil.
type memoryStream []*stream.Message

func (s *memoryStream) add(origin ingest.Origin, r ingest.Record) {
	*s = append(*s, &stream.Message{
		Sequence: uint64(len(*s) + 1), Subject: r.Type, ID: schema.MsgID(origin.String(), r.ID), Body: r.Body,
	})
}

func streamOf(origin ingest.Origin, events []event) (s memoryStream) {
	for i, e := range events {
		s.add(origin, e.record(origin, strconv.Itoa(i)))
	}
	return s
}

func (s memoryStream) plan(rules planRules, listed Set) plan {
	f := newFinder(rules.origin, rules.target, listed)
	for _, m := range s {
		if m != nil {
			f.observe(*m)
		}
	}
	_ = f.complete(func(sequences []uint64) error {
		for _, sequence := range sequences {
			f.examine(*s[sequence-1])
		}
		return nil
	})
	return rules.plan(f.findings())
}

func sequences(refs []ref) (all []uint64) {
	for _, r := range refs {
		all = append(all, r.sequence)
	}
	return all
}

func TestPlan(t *testing.T) {
	t.Parallel()
	nine, one := Target{AuthorID: "9"}, Target{PostID: "1"}
	twoAccounts := []event{{post: "1", key: "a"}, {post: "1", key: "b"}, {post: "1"}}
	for name, tc := range map[string]struct {
		rules   planRules
		events  []event
		deleted []uint64
		notices []Notice
	}{
		"records that do not name the author, before and after one that does": {
			planRules{origin: feed, target: nine}, []event{{post: "1"}, {post: "2", author: "99"}, {post: "1", author: "9"}, {post: "1"}},
			[]uint64{1, 3, 4}, []Notice{{PostID: "1"}},
		},
		"a quote of the author stays": {planRules{origin: feed, target: nine}, []event{{post: "2", author: "8", quotes: "1"}}, nil, nil},
		"a quote of the post stays":   {planRules{origin: feed, target: one}, []event{{author: "8", quotes: "1"}}, nil, nil},
		"an event with no post":       {planRules{origin: feed, target: nine}, []event{{author: "9"}}, []uint64{1}, nil},
		"an id that JSON escapes": {
			planRules{origin: feed, target: Target{PostID: `a"\`}}, []event{{post: `a"\`}, {post: "a"}}, []uint64{1}, []Notice{{PostID: `a"\`}},
		},
		"a forum's removal stays, and is notice enough": {
			planRules{origin: forum, target: nine}, []event{{post: "1", author: "9"}, {post: "1", deletes: true}}, []uint64{1}, nil,
		},
		"a post that came back in another category": {
			planRules{origin: forum, target: one, keyed: true},
			[]event{{post: "1", key: "4"}, {post: "1", key: "4", deletes: true}, {post: "1", key: "5"}},
			[]uint64{1, 3}, []Notice{{PostID: "1", Key: "5"}},
		},
		"reposts of the post go, with their other records": {
			planRules{origin: feed, target: one}, []event{{post: "2"}, {post: "2", quotes: "5", reposts: "1"}, {post: "3", reposts: "4"}},
			[]uint64{1, 2}, []Notice{{PostID: "2"}},
		},
		"reposts of the author go": {
			planRules{origin: feed, target: nine},
			[]event{{post: "2", reposts: "1"}, {post: "1", author: "9"}, {post: "3", reposts: "4", repostsAuthor: "9"}, {post: "5", reposts: "9"}},
			[]uint64{1, 2, 3}, []Notice{{PostID: "2"}, {PostID: "1"}, {PostID: "3"}},
		},
		"a watched account's own events go, and others' posts under it stay": {
			planRules{origin: feed, target: nine}, []event{{key: "9"}, {key: "9", author: "8"}, {key: "9", post: "1"}, {key: "8"}}, []uint64{1}, nil,
		},
		"a handle matches where there is no id": {
			planRules{origin: feed, target: Target{AuthorID: "@ada"}},
			[]event{{post: "1", handle: "Ada"}, {post: "2", handle: "adam"}, {post: "3", author: "8", handle: "ada"}}, []uint64{1}, []Notice{{PostID: "1"}},
		},
		"a provider's deletion stays, and is notice enough": {
			planRules{origin: feed, target: one},
			[]event{{post: "1"}, {post: "1", deletes: true, original: `{"type": "tweet.delete", "id": 1}`}}, []uint64{1}, nil,
		},
		"a provider's deletion that repeats the text is replaced": {
			planRules{origin: feed, target: one}, []event{{post: "1", key: "a"}, {post: "1", deletes: true, original: `{"was":"two words"}`}},
			[]uint64{1, 2}, []Notice{{PostID: "1", Key: "a"}},
		},
		"two accounts, plain": {planRules{origin: feed, target: one}, twoAccounts, []uint64{1, 2, 3}, []Notice{{PostID: "1", Key: "b"}}},
		"two accounts, keyed": {
			planRules{origin: feed, target: one, keyed: true}, twoAccounts,
			[]uint64{1, 2, 3}, []Notice{{PostID: "1", Key: "b"}, {PostID: "1", Key: "a", Extra: true}},
		},
		"a post that was never published": {planRules{origin: feed, target: one}, nil, nil, nil},
		"a post that may have expired":    {planRules{origin: feed, target: one, headRemoved: true}, nil, nil, []Notice{{PostID: "1"}}},
	} {
		p := streamOf(tc.rules.origin, tc.events).plan(tc.rules, nil)
		if got := sequences(p.records); !slices.Equal(got, tc.deleted) || !slices.Equal(p.notices, tc.notices) {
			t.Errorf("%s: deletes %v with the notices %v, want %v with %v", name, got, p.notices, tc.deleted, tc.notices)
		}
	}
}

func TestAnAuthorsRejectedPostGoesWithItsOtherFrames(t *testing.T) {
	t.Parallel()
	s := streamOf(feed, []event{{post: "1", author: "8"}})
	for i, input := range []string{`{"tweetId":"1","text":"an update"}`, `{"tweetId":"1","author":{"id":"9"}}`, `{"tweetId":"2"}`} {
		data := schema.RejectedData{Reason: schema.RejectInvalidJSON, Bytes: []byte(input)}
		s.add(feed, feed.Rejected(fmt.Sprint("r", i), data, ingest.Limits{MaxRecord: 1 << 20}))
	}
	p := s.plan(planRules{origin: feed, target: Target{AuthorID: "9"}}, nil)
	if got := sequences(p.records); !slices.Equal(got, []uint64{2, 3}) || p.notices != nil {
		t.Errorf("deletes %v with the notices %v, want the two frames of post 1 and no notice", got, p.notices)
	}
}

// However often an erasure is interrupted, it deletes exactly the records of
// the author's posts, and gives each post one notice.
func TestAnInterruptedErasureEndsLikeAWholeOne(t *testing.T) {
	t.Parallel()
	events := rapid.Custom(func(t *rapid.T) event {
		ids := rapid.SampledFrom([]string{"", "1", "2", "9", "19"})
		return event{post: ids.Draw(t, "post"), author: ids.Draw(t, "author"), quotes: ids.Draw(t, "quotes"), key: ids.Draw(t, "key")}
	})
	rapid.Check(t, func(t *rapid.T) {
		given := rapid.SliceOf(events).Draw(t, "events")
		s := streamOf(feed, given)
		rules := planRules{origin: feed, target: Target{AuthorID: "9"}}
		listed := Set{}
		for _, steps := range append(rapid.SliceOfN(rapid.IntRange(0, 6), 0, 3).Draw(t, "steps before each interruption"), 1<<20) {
			p := s.plan(rules, listed)
			for _, n := range p.notices[:min(steps, len(p.notices))] {
				s.add(feed, n.Record(feed, time.Now()))
			}
			for i, r := range p.records {
				if steps > len(p.notices) {
					listed[r.digest] = true
				}
				if steps > len(p.notices)+i+1 {
					s[r.sequence-1] = nil
				}
			}
		}

		var wantNotices, gotNotices []string
		for i, e := range given {
			isAuthors := e.post != "" && slices.ContainsFunc(given, func(o event) bool { return o.post == e.post && o.author == "9" })
			if isAuthors {
				wantNotices = append(wantNotices, fmt.Sprintf("/x/main/%s:erase", e.post))
			}
			if deleted := s[i] == nil; deleted != (isAuthors || e.author == "9" || e.post+e.author == "" && e.key == "9") {
				t.Fatalf("record %d: deleted is %t", i+1, deleted)
			}
		}
		for _, m := range s[len(given):] {
			gotNotices = append(gotNotices, m.ID)
		}
		slices.Sort(wantNotices)
		slices.Sort(gotNotices)
		if !slices.Equal(gotNotices, slices.Compact(wantNotices)) {
			t.Fatalf("got the notices %v, want %v", gotNotices, slices.Compact(wantNotices))
		}
	})
}
