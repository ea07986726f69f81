package tracker

import (
	"bytes"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/ledger"
)

// Trim lets go of the reply that a page's posts point into, and keeps the content
// of only those that may need a record. The newest page is over 100 kB, mostly of
// known posts, and every forum may hold one while it waits for flags or the broker.
func (t *Tracker) Trim(page api.Page) {
	if page.ByIDFrom > 0 || len(page.Posts) == 0 {
		return // each post has a reply of its own
	}
	var confirmed []int64
	for i := range page.Posts {
		p := &page.Posts[i]
		if t.mayNeedContent(p) {
			p.Original = bytes.Clone(p.Original)
			continue
		}
		p.DropContent()
		if t.IsPublished(p.ID) {
			confirmed = append(confirmed, p.ID)
		}
	}
	// An older reply must not change these meanwhile, as this one could not change them back.
	t.fetches.noteUnchanged(confirmed, page.Posts[0].Fetch)
}

// mayNeedContent reports whether any verdict on p's category would make a record with its content.
func (t *Tracker) mayNeedContent(p *api.Post) bool {
	if !p.IsSound() {
		return true
	}
	entry := t.ledger.Get(p.ID)
	if entry.Status == ledger.Unpublished && !t.cursors.mayCreate(p.ID, false) {
		return false
	}
	// Only its bytes show whether a rejected post is still too large.
	return entry.Rejected || compare(entry, p, category.Allowed) != unchanged
}
