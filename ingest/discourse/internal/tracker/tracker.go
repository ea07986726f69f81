// Package tracker decides what a forum's subscribers must be told. Posts that
// were seen go in, and changes come out.
//
// A [Tracker] does no I/O, and has no clock and no lock. It takes each change for
// stored as soon as it returns it. That is safe because a Log that failed to
// store a record never saves a checkpoint again.
package tracker

import (
	"cmp"
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/ledger"
)

// A Kind is what a change says of a post. It is part of the record's id.
type Kind string

// The kinds of change.
const (
	Created  Kind = "create"
	Edited   Kind = "edit"
	Removed  Kind = "remove"
	Restored Kind = "restore"
	Rejected Kind = "reject"
)

// A Change is one thing to tell subscribers.
type Change struct {
	Kind Kind
	// Post has only its id if it was removed.
	Post *api.Post
	// Number counts the post's changes after its creation, this one included.
	Number uint32
	// Backfill marks a post from the forum's history.
	Backfill bool
	// Live marks a post above the position, whose delay is worth measuring.
	Live bool
}

// A Tracker holds one source's state. It is for one goroutine.
type Tracker struct {
	allowCategory func(id int64) bool

	started bool
	cursors Cursors
	ledger  *ledger.Ledger
	recent  recentPosts
	reused  reusedIDs
	unsaved bool
}

// New returns a tracker that knows nothing. Its first sweep is due one interval after now.
func New(now time.Time, allowCategory func(id int64) bool) *Tracker {
	return &Tracker{allowCategory: allowCategory, cursors: Cursors{SweptAt: now}, ledger: ledger.New(), reused: reusedIDs{}}
}

// Started reports whether the source has a position.
func (t *Tracker) Started() bool { return t.started }

// Cursors returns how far the source has read.
func (t *Tracker) Cursors() Cursors { return t.cursors }

// Start makes everything up to the forum's newest page history.
func (t *Tracker) Start(newest api.Page) {
	t.MoveTo(newest.Highest)
	if newest.Highest == 0 {
		t.cursors.OpenHistory.Until = newest.Date.Add(time.Second) // the date is cut to whole seconds
	}
}

// MoveTo makes the source continue after a post id.
func (t *Tracker) MoveTo(position int64) {
	t.started = true
	t.cursors.seek(position)
}

// PlanBackfill acts on the setting that history is wanted above an id.
func (t *Tracker) PlanBackfill(after int64) { t.cursors.planBackfill(after) }

// ExtendHistory notes that open history reaches up to id.
func (t *Tracker) ExtendHistory(id int64) { t.cursors.extendHistory(id) }

// NoHistoryThrough notes that a search up to id found no more history.
func (t *Tracker) NoHistoryThrough(id int64) {
	if h := &t.cursors.OpenHistory; h.IsOpen() {
		h.SearchedThrough = max(h.SearchedThrough, id)
	}
}

// Observe compares posts, sorted by id, with what subscribers were told. No
// visible post may be missing between the position and the last of them. The
// error is a [ReplacedError].
func (t *Tracker) Observe(posts []api.Post) ([]Change, error) { return t.observe(posts, false) }

// ObserveHistory is [Tracker.Observe] for the backfill, which has read every id up to through.
func (t *Tracker) ObserveHistory(posts []api.Post, through int64) ([]Change, error) {
	changes, err := t.observe(posts, true)
	if err == nil {
		t.advance(through, true)
	}
	return changes, err
}

func (t *Tracker) observe(posts []api.Post, backfill bool) ([]Change, error) {
	if err := t.reused.check(posts, &t.recent); err != nil {
		return nil, err
	}
	var changes []Change
	for i := range posts {
		p := &posts[i]
		if p.ID == 0 {
			// The ledger cannot hold it, so it is reported as the cursors pass it.
			if t.wanted(p) && t.unread(p.NextID, backfill) {
				changes = append(changes, Change{Kind: Rejected, Post: p})
			}
			continue
		}
		if t.reused[p.ID] || t.stale(p) {
			continue
		}
		if kind := t.compare(p, backfill); kind != "" {
			changes = append(changes, t.change(kind, p, backfill))
		} else if p.Flaw == "" {
			t.confirm(p)
		}
		if !backfill {
			t.advance(p.ID, false)
		}
	}
	return changes, nil
}

// compare returns the change that p calls for, or "" for none.
func (t *Tracker) compare(p *api.Post, backfill bool) Kind {
	entry := t.ledger.Get(p.ID)
	recent := t.recent.find(p.ID)
	wanted := t.wanted(p)
	switch {
	case !wanted && entry.Status == ledger.Published:
		return Removed
	case !wanted, entry.Status == ledger.Unpublished && !t.mayCreate(p.ID, backfill):
		return ""
	case p.Flaw != "" && entry.Rejected:
		return "" // once for as long as it stays flawed; its bytes drift, with counters such as `reads`
	case p.Flaw != "":
		return Rejected
	case entry.Status == ledger.Unpublished:
		return Created
	case entry.Status == ledger.Removed:
		return Restored
	case entry.Version != uint16(p.Version), recent != nil && recent.textHash != p.TextHash:
		return Edited
	}
	return ""
}

// wanted reports whether subscribers should hold p. A flawed post whose category
// is unreadable is wanted, so that it is rejected rather than dropped.
func (t *Tracker) wanted(p *api.Post) bool {
	return !p.Withdrawn && (t.allowCategory(p.Category) || p.Category == 0 && p.Flaw != "")
}

// mayCreate reports whether a post that was never published is for this reader to publish.
func (t *Tracker) mayCreate(id int64, backfill bool) bool {
	if t.cursors.Backfill.pending(id) {
		return backfill
	}
	return id > t.cursors.Floor
}

// unread reports whether the backfill, or else the live scan, has yet to pass id.
func (t *Tracker) unread(id int64, backfill bool) bool {
	if backfill {
		return t.cursors.Backfill.pending(id)
	}
	return id > t.cursors.Position
}

// stale reports whether a later request has already brought news of p. The loops
// fetch side by side, and a sweep may hold a page for minutes.
func (t *Tracker) stale(p *api.Post) bool {
	recent := t.recent.find(p.ID)
	return recent != nil && recent.fetch > p.Fetch && t.ledger.Get(p.ID).Status != ledger.Unpublished
}

// confirm notes that p was seen without a flaw, and needs no record.
func (t *Tracker) confirm(p *api.Post) {
	t.recent.remember(p, t.cursors.SweptAt)
	if entry := t.ledger.Get(p.ID); entry.Rejected && entry.Status == ledger.Published {
		entry.Rejected = false
		t.ledger.Set(p.ID, entry)
	}
}

// change makes the next change to p, and notes it.
func (t *Tracker) change(kind Kind, p *api.Post, backfill bool) Change {
	c := Change{Kind: kind, Post: p, Backfill: backfill && kind == Created, Live: p.ID > t.cursors.Position}
	if kind != Created {
		c.Number = t.ledger.Get(p.ID).Changes + 1
	}
	t.note(c)
	if recent := t.recent.find(p.ID); recent != nil {
		recent.fetch = p.Fetch
	}
	return c
}

// note enters a change into the ledger.
func (t *Tracker) note(c Change) {
	entry := t.ledger.Get(c.Post.ID)
	entry.Changes = max(entry.Changes, c.Number)
	entry.Rejected = c.Kind == Rejected
	switch c.Kind {
	case Created, Edited, Restored:
		entry.Status = ledger.Published
		entry.Version = uint16(c.Post.Version)
		t.recent.remember(c.Post, t.cursors.SweptAt)
	case Removed:
		entry.Status = ledger.Removed
	}
	t.ledger.Set(c.Post.ID, entry)
	t.unsaved = true
}

func (t *Tracker) advance(id int64, backfill bool) {
	if t.unread(id, backfill) {
		t.cursors.advance(id, backfill)
		t.unsaved = true
	}
}

// Replay takes in a change that was stored after the checkpoint.
func (t *Tracker) Replay(c Change) {
	if !t.started && c.Kind == Created && !c.Backfill {
		t.MoveTo(c.Post.ID - 1) // the checkpoint was lost: history ends below the first live post
	}
	t.note(c)
	if t.started && c.Kind == Created {
		t.advance(c.Post.ID, c.Backfill)
	}
}

// Missing returns up to limit published ids of r that are not among posts.
func (t *Tracker) Missing(r Range, posts []api.Post, limit int) (ids []int64) {
	for id := range t.ledger.Published(r.After, r.Through) {
		i, _ := slices.BinarySearchFunc(posts, id, func(p api.Post, id int64) int {
			return cmp.Or(cmp.Compare(p.Place(), id), cmp.Compare(p.ID, id))
		})
		if i == len(posts) || posts[i].ID != id {
			ids = append(ids, id)
		}
		if len(ids) == limit {
			break
		}
	}
	return ids
}

// Remove takes ids that the forum has said are gone, in requests from fetch on.
func (t *Tracker) Remove(ids []int64, fetch uint64) (changes []Change) {
	for _, id := range ids {
		p := &api.Post{ID: id, Fetch: fetch}
		if t.ledger.Get(id).Status == ledger.Published && !t.stale(p) {
			changes = append(changes, t.change(Removed, p, false))
		}
	}
	return changes
}

// A SweepPlan has the ids for one sweep. It reads all the recent ones, and as
// many of the older ones as its share of the budget allows.
type SweepPlan struct{ Recent, Older Range }

// PlanSweep returns the ids for the next sweep.
func (t *Tracker) PlanSweep() SweepPlan {
	bottom := t.cursors.Floor
	for id := range t.ledger.Published(0, bottom) {
		bottom = id - 1 // published before the floor was raised
		break
	}
	recent := Range{t.cursors.Position, t.cursors.Position}
	if len(t.recent.posts) > 0 {
		recent.After = min(max(t.recent.firstToSweep()-1, bottom), recent.Through)
	}
	older := Range{t.cursors.SweepFrom, recent.After}
	if older.After < bottom || older.After >= older.Through {
		older.After = bottom
	}
	return SweepPlan{Recent: recent, Older: older}
}

// SweptRecent notes that a sweep, which began at the given time, has read the recent posts.
func (t *Tracker) SweptRecent(began time.Time) {
	t.cursors.SweptAt = began
	t.recent.trim(began)
}

// SweptOlder notes the id after which the next sweep takes up the older posts.
func (t *Tracker) SweptOlder(next int64) {
	if t.cursors.SweepFrom != next {
		t.cursors.SweepFrom = next
		t.unsaved = true
	}
}
