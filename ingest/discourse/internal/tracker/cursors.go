package tracker

import (
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
)

// Cursors say how far the source has read. They divide the ids like this:
//
//	not reported | backfilled | left to the backfill | read live | not yet read
//	           Floor     Backfill.Done          Backfill.To   Position
type Cursors struct {
	// Position is the highest id that has been seen.
	Position int64 `json:"position,string"`
	// Floor is the id at or below which no new post is reported.
	Floor    int64    `json:"floor,string"`
	Backfill Backfill `json:"backfill,omitzero"`
	// HistorySearch is set while it is unknown where history ends.
	HistorySearch HistorySearch `json:"doubt,omitzero"`
	// SweepFrom is the id after which the next sweep takes up the older posts.
	SweepFrom int64 `json:"slice,string,omitzero"`
	// SweptAt is when the last sweep began.
	SweptAt time.Time `json:"swept_at"`
	// SweptThrough is the position at that time.
	SweptThrough int64 `json:"swept_through,string,omitzero"`
}

// Backfill is the progress through history.
type Backfill struct {
	// Planned is set once the setting From has been acted on.
	Planned bool  `json:"asked"`
	From    int64 `json:"from,string"`
	// The ids in (Done, To] have yet to be read, and only the backfill publishes them.
	Done int64 `json:"done,string"`
	To   int64 `json:"to,string"`
}

// Unfinished reports whether any ids are left to the backfill.
func (b Backfill) Unfinished() bool { return b.Done < b.To }

func (b Backfill) pending(id int64) bool { return id > b.Done && id <= b.To }

// HistorySearch describes a source whose first newest page was empty, and that has
// seen no new post since. The forum may have older posts above the position, and
// those must not be published as new.
type HistorySearch struct {
	// Until is the first start, by the forum's clock.
	Until time.Time `json:"since"`
	// SearchedThrough is the id up to which there is no more history.
	SearchedThrough int64 `json:"above,string"`
}

// Active reports whether the end of history is still unknown.
func (h HistorySearch) Active() bool { return !h.Until.IsZero() }

// Includes reports whether p is history that had not been found yet.
func (h HistorySearch) Includes(p *api.Post) bool {
	return h.Active() && p.ID > h.SearchedThrough && p.CreatedAt.Before(h.Until)
}

// A Range is the ids in (After, Through].
type Range struct{ After, Through int64 }

// WithoutBackfill returns the parts of r that are not left to the backfill.
func (c Cursors) WithoutBackfill(r Range) []Range {
	if !c.Backfill.Unfinished() {
		return []Range{r}
	}
	return []Range{
		{r.After, min(r.Through, c.Backfill.Done)},
		{max(r.After, c.Backfill.To), r.Through},
	}
}

// planBackfill acts on the setting that history is wanted above an id.
func (c *Cursors) planBackfill(after int64) {
	b := &c.Backfill
	switch {
	case b.Unfinished() && after > b.Done: // skip ahead
		b.From = min(after, b.To)
		b.Done = b.From
		c.Floor = max(c.Floor, b.From)
	case b.Planned && after >= b.From: // the setting asks for nothing new
	case after < c.Floor: // reach further back
		to := c.Floor
		if b.Unfinished() {
			to = max(to, b.To)
		}
		*b = Backfill{Planned: true, From: after, Done: after, To: to}
		c.Floor = after
	case !b.Unfinished(): // there is no history above that id
		*b = Backfill{Planned: true, From: after}
	}
}

// extendHistory makes history reach up to id, while its end is still searched for.
func (c *Cursors) extendHistory(id int64) {
	if !c.HistorySearch.Active() || id <= c.Position {
		return
	}
	c.Position = id
	c.HistorySearch.SearchedThrough = max(c.HistorySearch.SearchedThrough, id)
	if c.Backfill.To > 0 {
		c.Backfill.To = id
		return
	}
	c.Floor = id
	c.Backfill = Backfill{} // to be planned again, now that there is history
}

// mayCreate reports whether a post that was never published is for the backfill,
// or else for the other loops, to publish.
func (c *Cursors) mayCreate(id int64, byBackfill bool) bool {
	if c.Backfill.pending(id) {
		return byBackfill
	}
	return id > c.Floor
}

// unread reports whether the backfill, or else the live scan, has yet to pass id.
func (c *Cursors) unread(id int64, byBackfill bool) bool {
	if byBackfill {
		return c.Backfill.pending(id)
	}
	return id > c.Position
}

// advance moves the backfill, or else the position, to an unread id.
func (c *Cursors) advance(id int64, byBackfill bool) {
	if byBackfill {
		c.Backfill.Done = id
		return
	}
	c.Position = id
	c.HistorySearch = HistorySearch{}
}

// seek moves the position. Posts that it passes over are never reported. Those
// that it goes back over are, unless they were before.
func (c *Cursors) seek(position int64) {
	if position > c.Position || position < c.Floor {
		c.Floor = position
	}
	c.Position = position
	c.SweptThrough = position
	c.HistorySearch = HistorySearch{}
}
