package erasure

import (
	"slices"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

var (
	feed  = ingest.Origin{Kind: schema.KindX, Name: "main"}
	forum = ingest.Origin{Kind: schema.KindDiscourse, Name: "meta"}
)

// A changed digest would lift every erasure that users have made.
func TestDigestsAreFixed(t *testing.T) {
	t.Parallel()
	got := []Digest{postDigest("7"), authorDigest("7"), messageDigest(7, "/x/main/7")}
	if want := []Digest{0x682521c2a00d7ab7, 0x793f26decf7f7ab7, 0x2f4515fe7bcdbaac}; !slices.Equal(got, want) {
		t.Errorf("got %#x, want %#x", got, want)
	}
}

func TestFilterFollowsAnAuthorsPosts(t *testing.T) {
	t.Parallel()
	erased := Set{postDigest("1"): true, authorDigest("9"): true}
	records := []ingest.Record{
		{ID: "the erased post", PostID: "1", AuthorID: "8"},
		{ID: "keep: a post with the author's id", PostID: "9", AuthorID: "8"},
		{ID: "keep: an author with the post's id", PostID: "2", AuthorID: "1"},
		{ID: "the author's new post", PostID: "3", AuthorID: "9"},
		{ID: "its update, with no author", PostID: "3"},
		{ID: "the author's event with no post", AuthorID: "9"},
		{ID: "a repost of the post", PostID: "4", AuthorID: "8", Repost: ingest.Repost{PostID: "1"}},
		{ID: "a repost of the author", PostID: "5", AuthorID: "8", Repost: ingest.Repost{AuthorID: "9"}},
		{ID: "keep: another repost", PostID: "6", AuthorID: "8", Repost: ingest.Repost{PostID: "9", AuthorID: "1"}},
		{ID: "keep: a gap"},
	}
	before := slices.Clone(records)
	kept, newPosts, _ := erased.Filter(feed, records)
	for i, r := range records {
		isKept := slices.ContainsFunc(kept, func(k ingest.Record) bool { return k.ID == r.ID })
		if isKept != strings.HasPrefix(r.ID, "keep") || r.ID != before[i].ID {
			t.Errorf("%s: kept is %t", before[i].ID, isKept)
		}
	}
	if !slices.Equal(newPosts, []Digest{postDigest("3"), postDigest("4"), postDigest("5")}) {
		t.Errorf("got the new posts %x, want posts 3 to 5", newPosts)
	}
}

func TestFilterTellsSubscribersOfAPostThatTheErasureMissed(t *testing.T) {
	t.Parallel()
	byNine := func(post, data string) ingest.Record {
		return ingest.Record{PostID: post, AuthorID: "9", Key: "7", Body: []byte(`{"data":` + data + `}`)}
	}
	kept, newPosts, noticed := Set{authorDigest("9"): true}.Filter(forum, []ingest.Record{
		byNine("1", `{"op":"create","first":true}`), byNine("2", `{"op":"update","first":true}`),
		byNine("3", `{"op":"update","text":"secret"}`), byNine("3", `{"op":"delete"}`),
	})
	if len(kept) != 1 || kept[0].ID != "3:erase" || kept[0].Key != "7" || strings.Contains(string(kept[0].Body), "secret") {
		t.Errorf("got %+v, want only the delete record of post 3", kept)
	}
	if !slices.Equal(newPosts, []Digest{postDigest("1"), postDigest("2")}) || !slices.Equal(noticed, []Digest{postDigest("3")}) {
		t.Errorf("got the new posts %x and the noticed %x, want posts 1 and 2, and 3", newPosts, noticed)
	}
}

func TestFilterReadsRejectedInput(t *testing.T) {
	t.Parallel()
	erased := Set{postDigest("12"): true, authorDigest("7"): true, authorDigest("44196397"): true}
	for _, tc := range []struct {
		origin          ingest.Origin
		input, position string
		dropped         bool
	}{
		{feed, `{"data":{"id":"12"}}`, "", true},
		{feed, `{"user": {"id_str" : "7"}, "text":"cut sho`, "", true},
		{feed, `{"authorId":7}`, "", true},
		{feed, `{"body":"{\"user_id\":\"7\"}"}`, "", true},
		{feed, "\xff no JSON from 44196397", "", true},
		{feed, `{"id":"120","user_id":"77","likes":7,"sid":"12","text":"7 or 12"}`, "12", false},
		{feed, `{"id":"144196397"}`, "", false},
		{forum, `{"id":5,"user_id":7}`, "5", true},
		{forum, `{"id":12,"user_id":8}`, "", true},
		{forum, ``, "12", true},
		{forum, `{"id":7,"topic_id":12,"user_id":12,"reply_to_user":{"id":7},"actions_summary":[{"id":12}]}`, "7", false},
	} {
		for _, room := range []int{1 << 20, 0} { // in the record, and in the object store
			data := schema.RejectedData{Reason: schema.RejectInvalidJSON, Bytes: []byte(tc.input), Position: tc.position}
			kept, _, _ := erased.Filter(tc.origin, []ingest.Record{tc.origin.Rejected("r", data, ingest.Limits{MaxRecord: room})})
			if dropped := len(kept) == 0; dropped != tc.dropped {
				t.Errorf("%s, %q with room %d: dropped is %t", tc.origin.Kind, tc.input, room, dropped)
			}
		}
	}
}
