// Package record turns a tracker's changes into records for the stream, and
// stored records back into changes.
package record

import (
	"encoding/json/v2"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/content"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

// An Encoder makes one source's records.
type Encoder struct {
	Origin ingest.Origin
	// Forum has no password and no trailing slash.
	Forum  *url.URL
	Limits ingest.Limits
	// HasKey is set if the posts were read with a key, and so may hold what only its user sees.
	HasKey bool
	// Filtered is set if the config leaves out some of the categories that anyone can read.
	Filtered bool
}

// MarkOversize gives a flaw to each post whose record the stream could not take.
func (e Encoder) MarkOversize(posts []api.Post, flags category.Flags) {
	// A record repeats parts of the original, escaped. Nearly every post is so
	// far below the limit that it need not be encoded to find out.
	const worstGrowth, otherFields = 64, 4096
	for i := range posts {
		p := &posts[i]
		if !p.IsSound() || worstGrowth*len(p.Original)+otherFields <= e.Limits.MaxRecord {
			continue
		}
		longest := tracker.Change{Kind: tracker.Restored, Post: p, Number: 1<<32 - 1}
		if len(p.Original) > e.Limits.MaxRecord || len(e.encode(longest, flags, time.UnixMilli(1)).Body) > e.Limits.MaxRecord {
			p.Flaw = schema.RejectTooLarge
		}
	}
}

// Encode makes the records of changes that were seen at now. The flags name the categories.
func (e Encoder) Encode(changes []tracker.Change, flags category.Flags, now time.Time) []ingest.Record {
	now = now.Truncate(time.Millisecond)
	records := make([]ingest.Record, len(changes))
	for i, c := range changes {
		records[i] = e.encode(c, flags, now)
	}
	return records
}

func (e Encoder) encode(c tracker.Change, flags category.Flags, now time.Time) ingest.Record {
	switch c.Kind {
	case tracker.Rejected:
		return e.rejection(c)
	case tracker.Unreadable:
		after, before := decimal(c.Post.ID-1), decimal(c.Through+1)
		return e.Origin.Gap(string(c.Kind)+":"+after+":"+before, schema.GapData{Reason: schema.GapUnreadable, After: after, Before: before})
	}
	post := e.post(c, flags, now)
	const usualOtherFields = 768
	body := make([]byte, 0, len(post.Data.Original)+len(post.Data.Text)+usualOtherFields)
	record := ingest.Record{
		Type: post.Type, ID: post.ID, Body: post.AppendJSON(body),
		Key: post.Data.CategoryID, PostID: post.Data.PostID, AuthorID: post.Data.Author.ID,
	}
	if c.Live {
		record.Time = post.Time
	}
	return record
}

func (e Encoder) post(c tracker.Change, flags category.Flags, now time.Time) schema.Post {
	p, id := c.Post, decimal(c.Post.ID)
	r := schema.Post{
		Source: e.Origin.String(), ID: recordID(c), Subject: id, Time: now,
		Data: schema.PostData{
			Common:   schema.Common{Op: schema.OpUpdate, Position: id, PostID: id, ReceivedAt: now},
			Backfill: c.Historical,
		},
	}
	d := &r.Data
	if p.Category != 0 {
		d.CategoryID = decimal(p.Category)
	}
	switch c.Kind {
	case tracker.Created:
		r.Type = schema.TypePost
		r.Time = p.CreatedAt
		d.Op = schema.OpCreate
		d.First = true
	case tracker.Edited:
		r.Type = schema.TypePostEdited
		r.Time = p.UpdatedAt
	case tracker.Updated:
		r.Type = schema.TypePostUpdated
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
	d.Media = e.media(p)
	d.Original = e.original(p)
	d.Topic = p.Topic
	d.CategoryName = flags.Name(p.Category)
	d.PostNumber = p.Number
	d.ReplyToPostNumber = p.ReplyTo
	d.AcceptedAnswer = p.Accepted
	d.Version = p.Version
	return r
}

func (e Encoder) original(p *api.Post) []byte {
	if e.HasKey {
		return content.WithoutReaderFields(p.Original)
	}
	return p.Original
}

func (e Encoder) media(p *api.Post) []schema.Media {
	if !content.MayHaveMedia(p.Original) {
		return nil
	}
	var fields struct {
		Cooked string `json:"cooked"`
	}
	_ = json.Unmarshal(p.Original, &fields, rawjson.Lenient) // if it is no string, it has no uploads
	return content.Media([]byte(fields.Cooked), e.Forum)
}

func (e Encoder) link(p *api.Post) string {
	if p.TopicSlug == "" || p.Topic.ID == "" || p.Number == 0 {
		return e.Forum.String() + "/p/" + decimal(p.ID)
	}
	slug, err := url.PathUnescape(p.TopicSlug) // some forums send slugs percent-encoded
	if err != nil {
		slug = p.TopicSlug
	}
	return e.Forum.String() + "/t/" + url.PathEscape(slug) + "/" + p.Topic.ID + "/" + strconv.Itoa(p.Number)
}

func (e Encoder) rejection(c tracker.Change) ingest.Record {
	p := c.Post
	data := schema.RejectedData{Reason: p.Flaw}
	if p.ID != 0 {
		data.Position = decimal(p.ID)
	}
	mayBeRestricted := e.HasKey && (p.Partial || p.Category == 0)
	if mayBeRestricted || e.Filtered && p.Category == 0 {
		data.Size = int64(len(p.Original)) + p.Omitted
		data.Detail = "the bytes are not kept, as the post may be restricted, or in a category that is filtered out"
	} else {
		data.Bytes = e.original(p)
		data.Size = int64(len(data.Bytes)) + p.Omitted
	}
	record := e.Origin.Rejected(recordID(c), data, e.Limits)
	record.PostID = data.Position
	record.AuthorID = p.Author.ID
	return record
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

func decimal(id int64) string { return strconv.FormatInt(id, 10) }
