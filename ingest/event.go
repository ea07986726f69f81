package ingest

import (
	"strings"

	"github.com/feedgate/feedgate/schema"
)

// A Repost names the post that a record repeats whole. Either field may be empty.
type Repost struct{ PostID, AuthorID string }

// EventRecord describes a feed's event. The caller adds the Body.
func EventRecord(e *schema.XEvent) Record {
	d := &e.Data
	r := Record{Type: e.Type, ID: e.ID, Time: e.Time, Key: d.Target.ID, PostID: d.PostID, AuthorID: authorID(d.Author)}
	if r.PostID == "" && r.AuthorID == "" { // a profile change or a follow is the watched account's own
		r.AuthorID = authorID(d.Target)
	}
	for _, ref := range d.Refs {
		if ref.Kind == schema.RefRepost {
			r.Repost = Repost{PostID: ref.PostID, AuthorID: authorID(ref.Author)}
		}
	}
	return r
}

// authorID is the account's id. Some feeds give only a handle, which then stands in as @handle, in lower case.
func authorID(a schema.Account) string {
	if a.ID == "" && a.Handle != "" {
		return "@" + strings.ToLower(a.Handle)
	}
	return a.ID
}
