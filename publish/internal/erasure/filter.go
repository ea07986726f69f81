package erasure

import (
	"encoding/json/v2"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

// Filter returns the records that may be stored. It does not change its input.
//
// It also returns the posts that the set covers and does not have yet: an erased
// author's new posts, and new reposts. These must be added to the set, because an
// update or a deletion need not name the author again. A post whose delete record
// is in kept comes in noticed instead. Add it only once that record is stored, as
// a post in the set never gets one.
func (s Set) Filter(origin ingest.Origin, records []ingest.Record) (kept []ingest.Record, newPosts, noticed []Digest) {
	if len(s) == 0 {
		return records, nil, nil
	}
	kept = make([]ingest.Record, 0, len(records))
	droppedPosts := Set{}
	rejectedType := origin.Kind.RejectedType()
	for i := range records {
		r := &records[i]
		post := postDigest(r.PostID)
		switch {
		case r.PostID != "" && (s[post] || droppedPosts[post]):
		case s.coversContent(r.AuthorID, r.Repost):
			if r.PostID == "" {
				continue
			}
			droppedPosts[post] = true
			// Subscribers may hold a post that the erasure could not find, such as one
			// that had expired. From now on its own deletion would be dropped too.
			if followsEarlierRecord(r.Body) {
				kept = append(kept, Notice{PostID: r.PostID, Key: r.Key}.Record(origin, time.Now()))
				noticed = append(noticed, post)
			} else {
				newPosts = append(newPosts, post)
			}
		case r.Type == rejectedType && s.coversRejected(origin.Kind, r):
		default:
			kept = append(kept, *r)
		}
	}
	return kept, newPosts, noticed
}

// coversContent reports whether a record is by an author in the set, or reposts an author or a post in it.
func (s Set) coversContent(authorID string, repost ingest.Repost) bool {
	return authorID != "" && s[authorDigest(authorID)] ||
		repost.AuthorID != "" && s[authorDigest(repost.AuthorID)] ||
		repost.PostID != "" && s[postDigest(repost.PostID)]
}

func followsEarlierRecord(body []byte) bool {
	var record struct {
		Data struct {
			Op    schema.Op `json:"op"`
			First bool      `json:"first"`
		} `json:"data"`
	}
	err := json.Unmarshal(body, &record, rawjson.Lenient)
	return err == nil && record.Data.Op != schema.OpCreate && !record.Data.First
}

// HasPost reports whether the post with this id is erased.
func (s Set) HasPost(id string) bool { return s[postDigest(id)] }

// HasDropped reports whether the set shows that a record was erased, or dropped
// if it ever came. An erased author's post that is not in the set has not come yet.
func (s Set) HasDropped(origin ingest.Origin, r ingest.Record) bool {
	kept, newPosts, _ := s.Filter(origin, []ingest.Record{r})
	return len(kept) == 0 && len(newPosts) == 0
}

func (s Set) coversRejected(kind schema.Kind, r *ingest.Record) bool {
	if r.Attachment != nil && s.hasAny(inputMentions(kind, r.Attachment.Bytes)) {
		return true
	}
	return s.hasAny(rejectedMentions(kind, r.Body))
}
