package erasure

import (
	"slices"
	"strings"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

// Counts says how much an erasure covers.
type Counts struct {
	// Posts is the number of posts that Records belong to.
	Posts int `json:"posts"`
	// Records counts the records to delete, without the rejected ones.
	Records  int `json:"records"`
	Rejected int `json:"rejected"`
	// Objects counts the rejected inputs in the object store.
	Objects int `json:"objects"`
	// Notices counts the delete records that tell subscribers.
	Notices int `json:"delete_records"`
}

// A plan is the work that an erasure has left.
type plan struct {
	counts   Counts
	suppress []Digest
	notices  []Notice
	// records and objectMessages are to be deleted, in this order.
	records, objectMessages []ref
}

// planRules are the facts about a deployment that decide which notices are due.
type planRules struct {
	origin ingest.Origin
	target Target
	// keyed says that subscribers may filter by a record's key.
	keyed bool
	// headRemoved says that subscribers may hold posts that the stream no longer has.
	headRemoved bool
}

func (rules planRules) plan(found findings) plan {
	p := plan{suppress: found.suppress}
	var postIDs []string
	byPost := map[string][]*record{}
	erasedPosts := map[string]bool{}
	for _, r := range found.records {
		if r.postID != "" {
			if byPost[r.postID] == nil {
				postIDs = append(postIDs, r.postID)
			}
			byPost[r.postID] = append(byPost[r.postID], r)
		}
		switch {
		case r.bareDeletion:
			continue
		case r.rejected:
			p.counts.Rejected++
		default:
			p.counts.Records++
			erasedPosts[r.postID] = true
		}
		p.records = append(p.records, r.ref)
	}
	delete(erasedPosts, "")
	for _, o := range found.objects {
		p.objectMessages = append(p.objectMessages, o.messages...)
	}

	for _, id := range postIDs {
		p.notices = append(p.notices, rules.notices(byPost[id])...)
	}
	if id := rules.target.PostID; id != "" && byPost[id] == nil && rules.headRemoved {
		p.notices = append(p.notices, Notice{PostID: id})
	}
	p.counts.Posts = len(erasedPosts)
	p.counts.Objects = len(found.objects)
	p.counts.Notices = len(p.notices)
	return p
}

// notices returns the delete records that are due for one post, given its records in order.
func (rules planRules) notices(records []*record) []Notice {
	postID := records[0].postID
	noticeID := Notice{PostID: postID}.Record(rules.origin, time.Time{}).ID
	last := records[len(records)-1]
	if last.bareDeletion && !strings.HasPrefix(last.id, noticeID) {
		return nil // the upstream removed the post, and that record stays
	}

	var keys []string // newest first
	stored := map[string]bool{}
	for _, r := range slices.Backward(records) {
		stored[r.id] = true
		if !r.bareDeletion && r.key != "" && !slices.Contains(keys, r.key) {
			keys = append(keys, r.key)
		}
	}
	switch {
	case len(keys) == 0:
		keys = []string{""}
	case !rules.keyed, rules.origin.Kind == schema.KindDiscourse:
		// A forum's post has left its earlier categories. A feed's can be under several watched accounts at once.
		keys = keys[:1]
	}

	var due []Notice
	for i, key := range keys {
		n := Notice{PostID: postID, Key: key, Extra: i > 0}
		if !stored[n.Record(rules.origin, time.Time{}).ID] {
			due = append(due, n)
		}
	}
	return due
}
