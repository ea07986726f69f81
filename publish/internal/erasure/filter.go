package erasure

import (
	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

// Filter returns the records that may be stored. It does not change its input.
//
// It also returns the new posts of erased authors. These must be added to the
// set, because an update or a deletion need not name the author again.
func (s Set) Filter(kind schema.Kind, records []ingest.Record) (kept []ingest.Record, newPosts []Digest) {
	if len(s) == 0 {
		return records, nil
	}
	kept = make([]ingest.Record, 0, len(records))
	droppedPosts := Set{}
	rejectedType := kind.RejectedType()
	for i := range records {
		r := &records[i]
		post := postDigest(r.PostID)
		switch {
		case r.PostID != "" && (s[post] || droppedPosts[post]):
		case r.AuthorID != "" && s[authorDigest(r.AuthorID)]:
			if r.PostID != "" {
				droppedPosts[post] = true
				newPosts = append(newPosts, post)
			}
		case r.Type == rejectedType && s.coversRejected(kind, r):
		default:
			kept = append(kept, *r)
		}
	}
	return kept, newPosts
}

// HasDropped reports whether the set shows that a record was erased, or dropped
// if it ever came. An erased author's post that is not in the set has not come yet.
func (s Set) HasDropped(kind schema.Kind, r ingest.Record) bool {
	kept, newPosts := s.Filter(kind, []ingest.Record{r})
	return len(kept) == 0 && len(newPosts) == 0
}

func (s Set) coversRejected(kind schema.Kind, r *ingest.Record) bool {
	if r.Attachment != nil && s.hasAny(inputMentions(kind, r.Attachment.Bytes)) {
		return true
	}
	return s.hasAny(rejectedMentions(kind, r.Body))
}
