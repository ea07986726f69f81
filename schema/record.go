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
	// Type is the NATS subject, without the deployment's prefix.
	Type string `json:"type"`
	// Subject is the key to upsert on, together with Source. Notices have none.
	Subject string `json:"subject,omitzero"`
	// Time is when the event happened, if the upstream says.
	Time time.Time `json:"time,omitzero"`
}

// Op says what a record does to the thing its subject names.
type Op string

// The operations. Only forum posts are deleted.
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
	// First is true on exactly one record per subject. Act on it to act once.
	First bool `json:"first"`
	// Position is the feed's sid, or the post id.
	Position   string    `json:"position,omitzero"`
	ReceivedAt time.Time `json:"received_at"`
	PostID     string    `json:"post_id,omitzero"`
	Author     Account   `json:"author,omitzero"`
	// Text is the tweet's text, or the post's Markdown.
	Text string `json:"text,omitzero"`
	URL  string `json:"url,omitzero"`
	// Original is the upstream's JSON, byte for byte. A removal has none.
	Original json.RawMessage `json:"original,omitzero"`
}

// XEvent is a frame of the X feed, on x.<type>.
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
}

// Post is a forum post, or a change to one.
type Post struct {
	Envelope
	Data PostData `json:"data"`
}

// PostData is the data of a [Post].
type PostData struct {
	Common
	Topic      Topic  `json:"topic,omitzero"`
	CategoryID string `json:"category_id,omitzero"`
	PostNumber int    `json:"post_number,omitzero"`
	Version    int    `json:"version,omitzero"`
	// Backfill marks a post from the forum's history.
	Backfill bool `json:"backfill"`
}

// Topic is the thread that a post belongs to.
type Topic struct {
	ID    string `json:"id,omitzero"`
	Title string `json:"title,omitzero"`
}
