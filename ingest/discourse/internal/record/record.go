// Package record turns a tracker's changes into records for the stream, and
// stored records back into changes.
package record

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

// An Encoder makes one source's records.
type Encoder struct {
	Origin ingest.Origin
	// ForumURL has no trailing slash.
	ForumURL string
	Limits   ingest.Limits
	// Filtered is set if some of the categories that the source reads are not published.
	Filtered bool
}

// MarkOversize gives a flaw to each post whose record the stream could not take.
func (e Encoder) MarkOversize(posts []api.Post) {
	// A record repeats parts of the original, escaped. Nearly every post is so
	// far below the limit that it need not be encoded to find out.
	const worstGrowth, envelope = 64, 4096
	for i := range posts {
		p := &posts[i]
		if p.Flaw != "" || worstGrowth*len(p.Original)+envelope <= e.Limits.MaxRecord {
			continue
		}
		longest := tracker.Change{Kind: tracker.Restored, Post: p, Number: 1<<32 - 1}
		if len(p.Original) > e.Limits.MaxRecord || len(e.encode(longest, time.UnixMilli(1)).Body) > e.Limits.MaxRecord {
			p.Flaw = schema.RejectTooLarge
		}
	}
}

// Encode makes the records of changes that were seen at now.
func (e Encoder) Encode(changes []tracker.Change, now time.Time) []ingest.Record {
	now = now.Truncate(time.Millisecond)
	records := make([]ingest.Record, len(changes))
	for i, c := range changes {
		records[i] = e.encode(c, now)
	}
	return records
}

func (e Encoder) encode(c tracker.Change, now time.Time) ingest.Record {
	if c.Kind == tracker.Rejected {
		return e.rejection(c)
	}
	post := e.post(c, now)
	const otherFields = 768
	body := make([]byte, 0, len(c.Post.Original)+len(c.Post.Text)+otherFields)
	record := ingest.Record{Type: post.Type, ID: post.ID, Body: post.AppendJSON(body)}
	if c.Live {
		record.Time = post.Time
	}
	return record
}

func (e Encoder) post(c tracker.Change, now time.Time) schema.Post {
	p, id := c.Post, decimal(c.Post.ID)
	r := schema.Post{
		Envelope: schema.Envelope{Source: e.Origin.String(), ID: recordID(c), Subject: id, Time: now},
		Data: schema.PostData{
			Common:   schema.Common{Op: schema.OpUpdate, Position: id, PostID: id, ReceivedAt: now},
			Backfill: c.Backfill,
		},
	}
	d := &r.Data
	switch c.Kind {
	case tracker.Created:
		r.Type = schema.TypePost
		r.Time = p.CreatedAt
		d.Op = schema.OpCreate
		d.First = true
	case tracker.Edited:
		r.Type = schema.TypePostEdited
		r.Time = p.UpdatedAt
	case tracker.Restored:
		r.Type = schema.TypePostRestored
	case tracker.Removed:
		r.Type = schema.TypePostRemoved
		d.Op = schema.OpDelete
		return r
	}
	d.Author = p.Author
	d.Text = p.Text
	d.URL = e.link(p)
	d.Original = p.Original
	d.Topic = p.Topic
	d.PostNumber = p.Number
	d.Version = p.Version
	if p.Category != 0 {
		d.CategoryID = decimal(p.Category)
	}
	return r
}

func (e Encoder) link(p *api.Post) string {
	if p.TopicSlug == "" || p.Topic.ID == "" || p.Number == 0 {
		return e.ForumURL + "/p/" + decimal(p.ID)
	}
	slug, err := url.PathUnescape(p.TopicSlug) // some forums send slugs percent-encoded
	if err != nil {
		slug = p.TopicSlug
	}
	return e.ForumURL + "/t/" + url.PathEscape(slug) + "/" + p.Topic.ID + "/" + strconv.Itoa(p.Number)
}

func (e Encoder) rejection(c tracker.Change) ingest.Record {
	p := c.Post
	data := schema.RejectedData{Reason: p.Flaw, Bytes: p.Original, Size: int64(len(p.Original))}
	if p.ID != 0 {
		data.Position = decimal(p.ID)
	}
	if p.Category == 0 && e.Filtered {
		data.Bytes = nil
		data.Detail = "the bytes are not kept, as the post may be in a category that is filtered out"
	}
	return e.Origin.Rejected(recordID(c), data, e.Limits)
}

// recordID is "<post>:create" for a creation, and "<post>:<kind>:<number>" for a later change.
func recordID(c tracker.Change) string {
	switch {
	case c.Post.ID == 0:
		return fmt.Sprintf("%s:%d:%08x", c.Kind, c.Post.NextID, c.Post.TextHash)
	case c.Kind == tracker.Created:
		return decimal(c.Post.ID) + ":create"
	}
	return fmt.Sprintf("%d:%s:%d", c.Post.ID, c.Kind, c.Number)
}

// Decode returns the change that a stored record stands for. A record without a
// position stands for none: a gap, an erasure, or a rejected post that had no id.
func Decode(body []byte) (c tracker.Change, ok bool, err error) {
	var r struct {
		ID   string `json:"id"`
		Data struct {
			Position string         `json:"position"`
			Backfill bool           `json:"backfill"`
			Original jsontext.Value `json:"original"`
		} `json:"data"`
	}
	if err := json.Unmarshal(body, &r, rawjson.Lenient); err != nil {
		return c, false, err
	}
	if r.Data.Position == "" {
		return c, false, nil
	}
	postID, rest, _ := strings.Cut(r.ID, ":")
	kind, count, _ := strings.Cut(rest, ":")
	id, ok := api.ParseID(postID)
	number, err := strconv.ParseUint(cmp.Or(count, "0"), 10, 32)
	if !ok || err != nil {
		return c, false, fmt.Errorf("its id %q is not one of feedgate's", r.ID)
	}
	post := api.ParsePost(r.Data.Original)
	post.ID = id
	return tracker.Change{Kind: tracker.Kind(kind), Post: &post, Number: uint32(number), Backfill: r.Data.Backfill}, true, nil
}

func decimal(id int64) string { return strconv.FormatInt(id, 10) }
