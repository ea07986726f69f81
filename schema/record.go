// Package schema is the contract between feedgate and its subscribers: the
// record types, their subjects and their ids.
//
// A record is a CloudEvents 1.0 event in structured JSON. Ids are strings,
// exact to the last digit, and what the upstream did not give is left out.
package schema

import (
	"encoding/json"
	"time"
)

// ContentType is the Content-Type header of every record.
const ContentType = "application/cloudevents+json"

// Envelope holds a record's CloudEvents attributes.
type Envelope struct {
	// Source is "/x/<name>" or "/discourse/<name>".
	Source string `json:"source"`
	// ID is unique together with Source.
	ID string `json:"id"`
	// Type is the NATS subject in the plain layout, without the deployment's prefix.
	Type string `json:"type"`
	// Subject is the id of the feed event or of the forum post. Notices have none.
	Subject string `json:"subject,omitzero"`
	// Time is when the event happened, if the upstream says.
	Time time.Time `json:"time,omitzero"`
}

// Op says what a record does to the thing its subject names.
type Op string

// The operations.
const (
	OpCreate Op = "create"
	OpUpdate Op = "update"
	OpDelete Op = "delete"
)

// Account is a user of X or of a forum. Key it by ID: handles and names change.
type Account struct {
	ID     string `json:"id,omitzero"`
	Handle string `json:"handle,omitzero"`
	Name   string `json:"name,omitzero"`
}

// Common is the data that feed events and forum posts share.
type Common struct {
	Op Op `json:"op"`
	// First is true on at most one record per subject, and never on a deletion.
	// Act on it to act once.
	First bool `json:"first"`
	// Position is the feed's sid, or the post id.
	Position   string    `json:"position,omitzero"`
	ReceivedAt time.Time `json:"received_at"`
	PostID     string    `json:"post_id,omitzero"`
	Author     Account   `json:"author,omitzero"`
	// Text is the tweet's text, or the post's Markdown.
	Text string `json:"text,omitzero"`
	URL  string `json:"url,omitzero"`
	// Media is nil if the upstream did not say, and empty if it said that there is none.
	Media []Media `json:"media,omitzero"`
	// Original is the upstream's JSON. A forum's removal has none, nor has an erasure.
	Original json.RawMessage `json:"original,omitzero"`
}

// Media is an image, a video or another file that is attached to a post.
type Media struct {
	// Type is "image", "video", or another word of the upstream's.
	Type      string `json:"type,omitzero"`
	URL       string `json:"url,omitzero"`
	Thumbnail string `json:"thumbnail,omitzero"`
}

// XEvent is an event of an X feed, on x.<type>.
type XEvent struct {
	Envelope
	Data XData `json:"data"`
}

// XData is the data of an [XEvent].
type XData struct {
	Common
	// Target is the watched account.
	Target Account `json:"target,omitzero"`
	// Keyword is the query that a search.match answers.
	Keyword string `json:"keyword,omitzero"`
	// KindFinal is false on a tweet.create whose update may be a tweet.quote.
	KindFinal *bool `json:"kind_final,omitzero"`
	// Refs is nil if the feed did not say, and empty if it said that there are none.
	Refs   []Ref  `json:"refs,omitzero"`
	Counts Counts `json:"counts,omitzero"`
}

// Ref is a post that another post quotes, replies to or reposts.
type Ref struct {
	Kind   RefKind `json:"kind"`
	PostID string  `json:"post_id,omitzero"`
	Author Account `json:"author,omitzero"`
	Text   string  `json:"text,omitzero"`
}

// RefKind says what a post does with the post that it refers to.
type RefKind string

// The kinds of reference.
const (
	RefQuote  RefKind = "quote"
	RefReply  RefKind = "reply"
	RefRepost RefKind = "repost"
)

// RefKinds lists every [RefKind].
func RefKinds() []RefKind { return []RefKind{RefQuote, RefReply, RefRepost} }

// Counts are a post's counters at the time of the event. One that the feed did not give is nil.
type Counts struct {
	Likes   *int64 `json:"likes,omitzero"`
	Reposts *int64 `json:"reposts,omitzero"`
	Replies *int64 `json:"replies,omitzero"`
	Quotes  *int64 `json:"quotes,omitzero"`
	Views   *int64 `json:"views,omitzero"`
}

// Post is a forum post, or a change to one.
type Post struct {
	Envelope
	Data PostData `json:"data"`
}

// PostData is the data of a [Post].
type PostData struct {
	Common
	Topic        Topic  `json:"topic,omitzero"`
	CategoryID   string `json:"category_id,omitzero"`
	CategoryName string `json:"category_name,omitzero"`
	PostNumber   int    `json:"post_number,omitzero"`
	// ReplyToPostNumber is the PostNumber, in the same topic, of the post that this one answers.
	ReplyToPostNumber int `json:"reply_to_post_number,omitzero"`
	// AcceptedAnswer is nil on a forum that does not mark solutions.
	AcceptedAnswer *bool `json:"accepted_answer,omitzero"`
	Version        int   `json:"version,omitzero"`
	// Backfill marks a post from the forum's history.
	Backfill bool `json:"backfill"`
}

// Topic is the thread that a post belongs to.
type Topic struct {
	ID    string `json:"id,omitzero"`
	Title string `json:"title,omitzero"`
}
