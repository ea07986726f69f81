// Package tracker decides what a forum's subscribers must be told. Posts that
// were seen go in, and changes come out.
//
// A [Tracker] does no I/O, and has no clock and no lock. It assumes that the caller
// stores every change that it returns. That is safe because a Log that failed to
// store a record never saves a checkpoint again.
//
// Package owner feeds it what several loops fetch side by side, so replies can
// arrive out of order. The client numbers each request as it leaves, in
// [api.Post.Fetch], and the tracker ignores a reply that a later one has overtaken.
package tracker

import (
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/ledger"
)

// A Tracker holds one source's state. It is for one goroutine.
type Tracker struct {
	// subjectHasCategory is set if a record's subject names its category.
	subjectHasCategory bool

	started    bool
	cursors    Cursors
	ledger     ledger.Ledger
	categories publishedCategories
	identity   identity
	fetches    lastFetches

	// unsaved is set if the cursors or the ledger have changed since the last checkpoint.
	unsaved bool
	// obsoleteParts are the parts of a migrated checkpoint, which the next one drops.
	obsoleteParts []int64
}

// New returns a tracker that knows nothing. Its first sweep is due one interval after now.
func New(now time.Time, subjectHasCategory bool) *Tracker {
	return &Tracker{
		subjectHasCategory: subjectHasCategory, cursors: Cursors{SweptAt: now},
		categories: publishedCategories{since: map[int64]int64{}}, identity: identity{reused: map[int64]bool{}},
	}
}

// Started reports whether the source has a position.
func (t *Tracker) Started() bool { return t.started }

// Cursors returns how far the source has read.
func (t *Tracker) Cursors() Cursors { return t.cursors }

// IsPublished reports whether subscribers hold a post.
func (t *Tracker) IsPublished(id int64) bool { return t.ledger.Get(id).Status == ledger.Published }

// Start makes everything up to the forum's newest page history.
func (t *Tracker) Start(newest api.Page) {
	t.MoveTo(newest.Highest)
	if newest.Highest == 0 {
		t.cursors.HistorySearch.Until = newest.Date.Add(time.Second) // the date is cut to whole seconds
	}
}

// MoveTo makes the source continue after a post id.
func (t *Tracker) MoveTo(position int64) {
	t.started = true
	t.cursors.seek(position)
}

// PlanBackfill acts on the setting that history is wanted above an id.
func (t *Tracker) PlanBackfill(after int64) { t.cursors.planBackfill(after) }

// ExtendHistory notes that the search has found history up to id.
func (t *Tracker) ExtendHistory(id int64) { t.cursors.extendHistory(id) }

// NoHistoryThrough notes that a search up to id found no more history.
func (t *Tracker) NoHistoryThrough(id int64) {
	if h := &t.cursors.HistorySearch; h.Active() {
		h.SearchedThrough = max(h.SearchedThrough, id)
	}
}

// A Sighting is some posts as the forum has just shown them.
type Sighting struct {
	// Posts are sorted by id. No visible post may be missing between the position
	// and the last of them.
	Posts []api.Post
	Flags category.Flags
	// Newest, if set, is the newest page. It shows whether the forum is still the same.
	Newest []api.Post
	// BackfillThrough is set by the backfill, which has now read every id up to it.
	BackfillThrough int64
}

func (s Sighting) isBackfill() bool { return s.BackfillThrough > 0 }

// An Outcome is what a sighting leads to.
type Outcome struct {
	Changes []Change
	// Held are the posts whose category's flags are unknown. The tracker keeps
	// nothing of them: the caller fetches them again once the flags are known.
	Held []*api.Post
	// News counts the posts that were above the position or had changed. A bus
	// message may have been about any of them.
	News int
}

// HasNews reports whether s has a new post, or would lead to anything. If not,
// the age of its flags does not matter.
func (t *Tracker) HasNews(s Sighting) bool {
	for i := range s.Posts {
		if p := &s.Posts[i]; t.cursors.unread(p.Place(), s.isBackfill()) || t.judge(p, s) != unchanged {
			return true
		}
	}
	return false
}

// Observe compares a sighting with what subscribers were told. The error is a [ReplacedError].
func (t *Tracker) Observe(s Sighting) (Outcome, error) {
	if err := t.identity.check(s.Posts, s.Newest...); err != nil {
		return Outcome{}, err
	}
	t.categories.update(s.Flags, s.Posts, t.cursors.Position)
	var out Outcome
	var confirmed []int64
	for i := range s.Posts {
		p := &s.Posts[i]
		if t.identity.reused[p.ID] || t.fetches.seenSince(p.ID, p.Fetch) {
			continue
		}
		kind := t.judge(p, s)
		if kind != unchanged && kind != undecided || p.ID > t.cursors.Position {
			out.News++
		}
		switch kind {
		case unchanged:
			if t.confirm(p) {
				confirmed = append(confirmed, p.ID)
			}
		case undecided:
		case held:
			out.Held = append(out.Held, p)
		default:
			out.Changes = t.appendChanges(out.Changes, kind, p, s.isBackfill())
		}
		t.identity.remember(p)
		t.advance(p.ID, s.isBackfill())
	}
	t.advance(s.BackfillThrough, true)
	// A sweep's windows of many pages would only push the single replies out.
	if n := len(s.Posts); n > 0 && s.Posts[0].Fetch == s.Posts[n-1].Fetch {
		t.fetches.noteUnchanged(confirmed, s.Posts[0].Fetch)
	}
	return out, nil
}

// judge is compare, limited to the posts that are for this sighting to report.
func (t *Tracker) judge(p *api.Post, s Sighting) Kind {
	var entry ledger.Entry
	if p.ID != 0 {
		entry = t.ledger.Get(p.ID)
	}
	switch {
	case p.ID == 0 && !t.cursors.unread(p.NextID, s.isBackfill()):
		return unchanged // the ledger cannot hold it, so it is reported only as the cursors pass it
	case entry.Status == ledger.Unpublished && !t.cursors.mayCreate(p.Place(), s.isBackfill()):
		return unchanged
	}
	kind := compare(entry, p, s.Flags.Verdict(p.Category))
	if p.ContentDropped && !slices.Contains([]Kind{unchanged, held, Removed}, kind) {
		return undecided // the ledger has changed since Trim
	}
	return kind
}

// confirm takes in a post that needs no record, and reports whether it bears out a
// record that subscribers have. It completes an entry from format 1, and ends a rejection.
func (t *Tracker) confirm(p *api.Post) bool {
	entry := t.ledger.Get(p.ID)
	if entry.Status == ledger.Published && p.IsSound() {
		t.set(p.ID, published(entry, p))
		return true
	}
	return entry.Status == ledger.Removed && p.Withdrawn
}

// appendChanges makes the changes that tell subscribers of p, and notes them.
func (t *Tracker) appendChanges(changes []Change, kind Kind, p *api.Post, byBackfill bool) []Change {
	entry := t.ledger.Get(p.ID)
	c := Change{Kind: kind, Post: p, Live: p.ID > t.cursors.Position}
	switch kind {
	case Created:
		// An old post whose category has just been allowed is no news.
		c.Historical = byBackfill || !c.Live && t.categories.predates(p)
	case Restored:
		// Nor is one that comes back only because its category is allowed again.
		c.Historical = entry.Excluded && entry.Category == p.Category
	case Removed:
		c.Post = &api.Post{ID: p.ID, Category: entry.Category}
	case Edited, Updated:
		if t.subjectHasCategory && entry.Category != 0 && entry.Category != p.Category {
			// A subscriber to the old category would otherwise keep the post.
			changes = t.appendChanges(changes, Removed, p, byBackfill)
			entry = t.ledger.Get(p.ID)
		}
	case Unreadable:
		c.Through = p.ID
		t.note(c)
		if n := len(changes); n > 0 && changes[n-1].Through == p.ID-1 && changes[n-1].Kind == Unreadable {
			changes[n-1].Through = p.ID
			return changes
		}
		return append(changes, c)
	}
	if kind != Created {
		c.Number = entry.Changes + 1
	}
	if p.ID != 0 {
		t.note(c)
	}
	if !byBackfill { // its many posts would push the recent changes out of that short memory
		t.fetches.noteChange(p.ID, p.Fetch)
	}
	return append(changes, c)
}

// note enters a change into the ledger.
func (t *Tracker) note(c Change) {
	for id := c.Post.ID; id <= max(c.Post.ID, c.Through); id++ {
		entry := t.ledger.Get(id)
		entry.Changes = max(entry.Changes, c.Number)
		switch c.Kind {
		case Created, Edited, Updated, Restored:
			entry = published(entry, c.Post)
		case Removed:
			entry = ledger.Entry{
				Status: ledger.Removed, Changes: entry.Changes, Topic: entry.Topic, Category: entry.Category,
				Excluded: entry.Category != 0 && !t.categories.has(entry.Category),
			}
		case Rejected:
			entry.Rejected = true
		case Unreadable:
			entry.Unreadable = true
		}
		t.set(id, entry)
	}
}

func (t *Tracker) set(id int64, entry ledger.Entry) {
	if t.ledger.Get(id) != entry {
		t.ledger.Set(id, entry)
		t.unsaved = true
	}
}

func (t *Tracker) advance(id int64, byBackfill bool) {
	if t.cursors.unread(id, byBackfill) {
		t.cursors.advance(id, byBackfill)
		t.unsaved = true
	}
}

// Remove takes ids that the forum has said are gone, in requests from fetch on.
// Those of closedCategories are gone because the reader no longer sees the category.
func (t *Tracker) Remove(ids []int64, fetch uint64, closedCategories []int64) (changes []Change) {
	if len(t.identity.reused) > 0 {
		return nil // the forum may have been restored from a backup
	}
	for _, id := range closedCategories {
		t.categories.drop(id)
	}
	for _, id := range ids {
		if t.IsPublished(id) && !t.fetches.seenSince(id, fetch) {
			changes = t.appendChanges(changes, Removed, &api.Post{ID: id, Fetch: fetch}, false)
		}
	}
	return changes
}

// NoteGone takes ascending ids that the forum did not show in requests from fetch on.
// An older reply can then neither create nor restore those that are not published.
func (t *Tracker) NoteGone(ids []int64, fetch uint64) {
	t.fetches.noteUnchanged(slices.DeleteFunc(slices.Clone(ids), t.IsPublished), fetch)
}

// NoteAbsent remembers ids that were looked up and are no visible
// post, so that [Tracker.Unseen] does not offer them again.
func (t *Tracker) NoteAbsent(ids []int64) {
	for _, id := range ids {
		if entry := t.ledger.Get(id); entry.Status != ledger.Published {
			entry.LookedUp = true
			t.set(id, entry)
		}
	}
}

// SweptRecent notes that a sweep has read the recent posts up to an id.
func (t *Tracker) SweptRecent(began time.Time, through int64) {
	t.cursors.SweptAt = began
	t.cursors.SweptThrough = through
}

// SweptOlder notes the id after which the next sweep takes up the older posts.
func (t *Tracker) SweptOlder(next int64) {
	if t.cursors.SweepFrom != next {
		t.cursors.SweepFrom = next
		t.unsaved = true
	}
}

// Replay takes in a change that was stored after the checkpoint.
func (t *Tracker) Replay(c Change) {
	if !t.started && c.Kind == Created && !c.Historical {
		t.MoveTo(c.Post.ID - 1) // the checkpoint was lost: history ends below the first live post
	}
	t.note(c)
	if slices.Contains([]Kind{Created, Edited, Updated, Restored}, c.Kind) {
		t.identity.remember(c.Post)
	}
	if t.started && c.Kind == Created {
		t.advance(c.Post.ID, c.Historical)
	}
}
