package discourse

import (
	"fmt"
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

// A batch gathers the records that one comparison finds. It changes the state
// as it goes, which is safe because a failed Log saves nothing.
type batch struct {
	*run
	// history is set for the backfill.
	history bool
	now     time.Time
	limits  ingest.Limits
	records []ingest.Record
	// bodies is the memory behind the records.
	bodies []byte
	// news counts the posts that a bus message may have been about.
	news int
}

// publish appends the records that fill makes, with the state to itself.
func (r *run) publish(fill func(*batch) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := &batch{run: r, now: time.Now().Truncate(time.Millisecond), limits: r.log.Limits()}
	position, done := r.Position, r.Backfill.Done
	if err := fill(b); err != nil {
		return err
	}
	if len(b.records) > 0 {
		if err := r.log.Append(b.records, nil); err != nil {
			return err
		}
	}
	if len(b.records) > 0 || r.recent.changed || r.Position != position || r.Backfill.Done != done {
		offer(r.unsaved, struct{}{})
	}
	return nil
}

// compare adds the records that bring subscribers up to date with posts. No
// visible post may be missing between the position and the last of them.
func (b *batch) compare(posts []post) error {
	if err := b.recognise(posts); err != nil {
		return err
	}
	b.records = slices.Grow(b.records, len(posts))
	for i := range posts {
		switch p := &posts[i]; {
		case p.id == 0:
			b.compareNameless(p)
		case !b.strangers[p.id]:
			before := len(b.records)
			b.compareOne(p)
			if p.id > b.Position {
				b.pass(p.id, b.history)
				b.news++
			} else {
				b.news += len(b.records) - before
			}
		}
	}
	return nil
}

func (b *batch) compareOne(p *post) {
	e, known := b.ledger.get(p.id), b.recent.find(p.id)
	if e.standing != unpublished && b.outdated(p) {
		return
	}
	var c change
	switch {
	case !b.wanted(p):
		if e.standing == present {
			c = removed
		}
	case e.standing == unpublished && !b.due(p.id):
	case p.flaw != "":
		b.reject(p, p.flaw)
	case e.standing == unpublished:
		c = created
	case e.standing == absent:
		c = restored
	case e.version != uint16(p.version), known != nil && known.hash != p.hash:
		c = edited
	case e.rejected:
		e.rejected = false
		b.ledger.set(p.id, e)
	}
	if c != "" {
		b.announce(p, c)
	} else if p.flaw == "" {
		b.recent.remember(p, b.SweptAt)
	}
}

// outdated reports whether another task has had later word of the post.
func (b *batch) outdated(p *post) bool {
	known := b.recent.find(p.id)
	return known != nil && known.read > p.read
}

// wanted treats a post in a category that is filtered out as not visible.
func (b *batch) wanted(p *post) bool {
	return !p.withdrawn && (b.config.Categories.allow(p.category) || p.category == 0 && p.flaw != "")
}

// due reports whether a post that was never published is for this batch to publish.
func (b *batch) due(id int64) bool {
	if b.Backfill.pending(id) {
		return b.history
	}
	return id > b.Floor
}

func (b *batch) announce(p *post, c change) {
	n := b.ledger.get(p.id).changes
	if c != created {
		n++
	}
	r := b.normaliser.record(p, c, n, b.now)
	r.Data.Backfill = c == created && b.history
	start := len(b.bodies)
	if len(r.Data.Original) <= b.limits.MaxRecord {
		b.bodies = r.AppendJSON(b.bodies)
	}
	if size := len(b.bodies) - start; size == 0 || size > b.limits.MaxRecord {
		b.bodies = b.bodies[:start]
		b.reject(p, schema.RejectTooLarge)
		return
	}
	record := ingest.Record{Type: r.Type, ID: r.ID, Body: b.bodies[start:]}
	if p.id > b.Position {
		record.Time = r.Time
	}
	b.records = append(b.records, record)
	b.note(p, c, n)
	if known := b.recent.find(p.id); known != nil {
		known.read = p.read
	}
}

// reject announces a bad post once for as long as it stays bad. Its bytes
// cannot tell, since fields such as `reads` drift.
func (b *batch) reject(p *post, reason schema.RejectReason) {
	if e := b.ledger.get(p.id); !e.rejected {
		b.addRejected(p, recordID(p.id, rejected, e.changes+1), schema.RejectedData{Reason: reason, Position: decimal(p.id)})
		b.note(p, rejected, e.changes+1)
	}
}

// compareNameless takes a post with no id to lie just below its neighbour.
func (b *batch) compareNameless(p *post) {
	if b.wanted(p) && (p.near == 0 || p.near-1 > b.Floor) && b.nameless.add(p.identity()) {
		b.addRejected(p, fmt.Sprintf("%s%016x", namelessPrefix, p.identity()), schema.RejectedData{Reason: p.flaw})
	}
}

func (b *batch) addRejected(p *post, id string, data schema.RejectedData) {
	data.Bytes, data.Size = p.original, p.size
	if filter := b.config.Categories; p.category == 0 && len(filter.Include)+len(filter.Exclude) > 0 {
		data.Bytes, data.Detail = nil, "the bytes are not kept, as the post may be in a category that is filtered out"
	}
	b.records = append(b.records, b.monitor.Origin.Rejected(id, data, b.limits))
}

// advance publishes a window of the live scan or the backfill.
func (b *batch) advance(w window, posts []post) error {
	if w.leapt {
		b.records = append(b.records, b.leapRecord(w))
	}
	err := b.compare(posts)
	if err == nil && (w.leapt || b.history) {
		b.pass(w.hi, b.history)
	}
	return err
}
