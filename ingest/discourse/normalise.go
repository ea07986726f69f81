package discourse

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/feedgate/feedgate/schema"
)

// A change is what one record says of a post. It is part of the record's id.
type change string

const (
	created  change = "create"
	edited   change = "edit"
	removed  change = "remove"
	restored change = "restore"
	rejected change = "reject"
)

// recordID names a post's creation, or its nth change after that.
func recordID(id int64, c change, n uint32) string {
	if c == created {
		return decimal(id) + ":create"
	}
	return fmt.Sprintf("%d:%s:%d", id, c, n)
}

func parseRecordID(s string) (id int64, c change, n uint32, ok bool) {
	first, rest, _ := strings.Cut(s, ":")
	kind, last, _ := strings.Cut(rest, ":")
	id, ok = parsePosition(first)
	count, err := strconv.ParseUint(cmp.Or(last, "0"), 10, 32)
	return id, change(kind), uint32(count), ok && err == nil
}

// A normaliser turns one forum's posts into records.
type normaliser struct{ source, base string }

// record describes the nth change to p, as seen at now.
func (z normaliser) record(p *post, c change, n uint32, now time.Time) schema.Post {
	id := decimal(p.id)
	r := schema.Post{Envelope: schema.Envelope{Source: z.source, ID: recordID(p.id, c, n), Subject: id}}
	d := &r.Data
	d.Position, d.PostID, d.ReceivedAt = id, id, now
	switch c {
	case created:
		r.Type, r.Time, d.Op, d.First = schema.TypePost, p.created, schema.OpCreate, true
	case edited:
		r.Type, r.Time, d.Op = schema.TypePostEdited, p.updated, schema.OpUpdate
	case restored:
		r.Type, r.Time, d.Op = schema.TypePostRestored, now, schema.OpUpdate
	default:
		r.Type, r.Time, d.Op = schema.TypePostRemoved, now, schema.OpDelete
		return r
	}
	d.Author, d.Text, d.URL, d.Original = p.author, p.text, z.link(p), p.original
	d.Topic, d.PostNumber, d.Version = p.topic, p.number, p.version
	if p.category != 0 {
		d.CategoryID = decimal(p.category)
	}
	return r
}

func (z normaliser) link(p *post) string {
	if p.slug == "" || p.topic.ID == "" || p.number == 0 {
		return z.base + "/p/" + decimal(p.id)
	}
	slug, err := url.PathUnescape(p.slug) // some forums send slugs percent-encoded
	if err != nil {
		slug = p.slug
	}
	return z.base + "/t/" + url.PathEscape(slug) + "/" + p.topic.ID + "/" + strconv.Itoa(p.number)
}
