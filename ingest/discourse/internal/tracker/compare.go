package tracker

import (
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/ledger"
)

// A Kind is what a change says of a post. It is part of the record's id.
type Kind string

// The kinds of change.
const (
	Created Kind = "create"
	// Edited is a new text or version.
	Edited Kind = "edit"
	// Updated is a new topic, title, number, category, author or accepted answer.
	Updated  Kind = "update"
	Removed  Kind = "remove"
	Restored Kind = "restore"
	Rejected Kind = "reject"
	// Unreadable is a gap: the forum fails to serve the ids from Post.ID to Through.
	Unreadable Kind = "unreadable"
)

// These results of compare make no record.
const (
	unchanged Kind = ""
	// held is a post that may need a record, once its category's flags are known.
	held Kind = "held"
	// undecided is a post of which this reply can make no record. A later one may.
	undecided Kind = "undecided"
)

// A Change is one thing to tell subscribers.
type Change struct {
	Kind Kind
	// Post has, in a removal, only its id and the category that it was published under.
	Post *api.Post
	// Through is the last id of an Unreadable change.
	Through int64
	// Number counts the post's changes after its creation, this one included.
	Number uint32
	// Historical marks a post that is no news, whichever loop found it. Its record has backfill: true.
	Historical bool
	// Live marks a post above the position, whose delay is worth measuring.
	Live bool
}

// compare returns what subscribers must be told of p, given the entry of what
// they know and the verdict on p's category.
func compare(entry ledger.Entry, p *api.Post, verdict category.Verdict) Kind {
	if p.Flaw != "" && p.Category == 0 {
		verdict = category.Allowed // the flaw hides the category; a rejection then leaves the bytes out
	}
	unwanted := p.Withdrawn || verdict == category.Denied
	switch {
	case p.Unreadable && entry.Status == ledger.Unpublished && !entry.Unreadable:
		return Unreadable
	case p.Unreadable:
		return unchanged
	case p.ListedByOldReleases && !p.Withdrawn:
		return undecided // the pages decide whether subscribers get it
	case unwanted && entry.Status == ledger.Published:
		return Removed
	case unwanted:
		return unchanged
	case verdict == category.Unknown:
		return held
	case p.Flaw != "" && entry.Rejected:
		return unchanged // its bytes drift, with counters such as `reads`, so they cannot tell
	case p.Flaw != "":
		return Rejected
	case entry.Status == ledger.Unpublished:
		return Created
	case entry.Status == ledger.Removed:
		return Restored
	case entry.Version != uint16(p.Version), entry.Text.Differs(ledger.NewHash(p.TextHash)):
		return Edited
	case entry.Details == 0:
		return unchanged // an entry from format 1 cannot tell
	case entry.Details != detailsHash(p), entry.Topic != p.TopicID, entry.Category != p.Category:
		return Updated
	}
	return unchanged
}

// published returns entry as it is once subscribers hold p.
func published(entry ledger.Entry, p *api.Post) ledger.Entry {
	return ledger.Entry{
		Status: ledger.Published, Changes: entry.Changes, Version: uint16(p.Version),
		Text: ledger.NewHash(p.TextHash), Details: detailsHash(p), Topic: p.TopicID, Category: p.Category,
	}
}

// detailsHash covers the fields, other than topic and category, whose change is an update.
func detailsHash(p *api.Post) ledger.Hash {
	b := make([]byte, 0, 256)
	b = strconv.AppendInt(b, int64(p.Number), 10)
	b = strconv.AppendBool(b, p.Accepted != nil && *p.Accepted)
	for _, text := range [...]string{p.Topic.Title, p.Author.ID, p.Author.Handle, p.Author.Name} {
		b = append(append(b, 0), text...)
	}
	return ledger.NewHash(uint32(xxhash.Sum64(b)))
}
