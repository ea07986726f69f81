package api

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

// MaxID is the highest post id. It leaves room to add to an id.
const MaxID = math.MaxInt64 - 1<<32

// ParseID reads a post id, or the 0 that lies before the first.
func ParseID(s string) (int64, bool) {
	id, err := strconv.ParseInt(s, 10, 64)
	return id, err == nil && id >= 0 && id <= MaxID
}

// A Post is a forum post, with the few fields that feedgate decodes.
type Post struct {
	// ID is zero if the post has none. NextID is then the id that follows it on
	// its page, if any.
	ID, NextID int64
	// Original is the post's JSON, but for its last Omitted bytes.
	Original []byte
	Omitted  int64
	// Flaw, if set, is why the post cannot become a record.
	Flaw schema.RejectReason
	// Partial is set if the flaw kept some fields from being decoded.
	Partial bool
	// Unreadable marks an id that the forum fails to serve. TopicID is then set if
	// it is the post's topic that fails, and the content is empty.
	Unreadable bool

	Author               schema.Account
	Topic                schema.Topic
	TopicSlug            string
	TopicID, Category    int64
	Number, ReplyTo      int
	Version              int
	Text                 string
	TextHash             uint32
	CreatedAt, UpdatedAt time.Time
	// Accepted is nil unless the forum has the Solved plugin.
	Accepted *bool
	// Withdrawn marks a post that is served although subscribers must not hold it:
	// one that is hidden, deleted, a whisper, or the placeholder of an author's deletion.
	Withdrawn bool
	// ListedByOldReleases marks a post, read by id, that pages list only up to release
	// 3.3: a moderator's note, or a post in an unlisted topic.
	ListedByOldReleases bool
	// ContentDropped is set by [Post.DropContent].
	ContentDropped bool
	// action marks a moderator's note, such as "closed".
	action bool

	// Fetch numbers the request that brought the post. A higher one has newer data.
	Fetch uint64
}

// Place is where the post sorts: at its id, or without one at the next id.
func (p *Post) Place() int64 { return cmp.Or(p.ID, p.NextID) }

// IsSound reports whether the post was read, and can become a record.
func (p *Post) IsSound() bool { return p.Flaw == "" && !p.Unreadable }

// DropContent frees what only a record needs. The rest still shows whether the post has changed.
func (p *Post) DropContent() {
	p.Original = nil
	p.Text = ""
	p.TopicSlug = ""
	p.ContentDropped = true
}

// ContainsPost reports whether sorted posts have one with this id.
func ContainsPost(posts []Post, id int64) bool {
	_, found := slices.BinarySearchFunc(posts, id, func(p Post, id int64) int {
		return cmp.Or(cmp.Compare(p.Place(), id), cmp.Compare(p.ID, id))
	})
	return found
}

// SortPosts sorts posts by id, which is oldest first.
func SortPosts(posts []Post) {
	slices.SortFunc(posts, func(a, b Post) int {
		return cmp.Or(cmp.Compare(a.Place(), b.Place()), cmp.Compare(a.ID, b.ID))
	})
}

// postJSON has the fields of a post that are decoded. Plugins may give a field
// any type, so each is decoded as a [loose] value.
type postJSON struct {
	ID          loose `json:"id"`
	UserID      loose `json:"user_id"`
	Username    loose `json:"username"`
	Name        loose `json:"name"`
	TopicID     loose `json:"topic_id"`
	TopicTitle  loose `json:"topic_title"`
	TopicSlug   loose `json:"topic_slug"`
	CategoryID  loose `json:"category_id"`
	PostNumber  loose `json:"post_number"`
	Version     loose `json:"version"`
	Raw         loose `json:"raw"`
	CreatedAt   loose `json:"created_at"`
	UpdatedAt   loose `json:"updated_at"`
	DeletedAt   loose `json:"deleted_at"`
	Hidden      loose `json:"hidden"`
	UserDeleted loose `json:"user_deleted"`
	PostType    loose `json:"post_type"`
	ReplyTo     loose `json:"reply_to_post_number"`
	Accepted    loose `json:"accepted_answer"`
}

// The values of post_type, other than that of a regular post.
const (
	moderatorActionType = 2
	smallActionType     = 3
	whisperType         = 4
)

// ParsePost decodes a post. Of a flawed one it decodes what it can.
func ParsePost(original []byte) Post {
	var fields postJSON
	err := json.Unmarshal(original, &fields, rawjson.Lenient)
	p := fields.post(original)
	p.Partial = err != nil
	if err != nil && p.Flaw != schema.RejectTooDeep && !jsontext.Value(original).IsValid(rawjson.Lenient) {
		p.Flaw = schema.RejectInvalidJSON
	}
	return p
}

func (f *postJSON) post(original []byte) Post {
	postType := f.PostType.id()
	p := Post{
		ID:        f.ID.id(),
		Original:  original,
		Author:    schema.Account{ID: f.UserID.digits(), Handle: f.Username.text(), Name: f.Name.text()},
		Topic:     schema.Topic{ID: f.TopicID.digits(), Title: f.TopicTitle.text()},
		TopicSlug: f.TopicSlug.text(),
		TopicID:   f.TopicID.id(),
		Category:  f.CategoryID.id(),
		Number:    int(f.PostNumber.id()),
		ReplyTo:   int(f.ReplyTo.id()),
		Version:   int(f.Version.id()),
		Text:      f.Raw.text(),
		CreatedAt: f.CreatedAt.time(),
		UpdatedAt: f.UpdatedAt.time(),
		Withdrawn: f.Hidden.isTrue() || f.DeletedAt.text() != "" || f.UserDeleted.isTrue() || postType == whisperType,
		action:    postType == moderatorActionType || postType == smallActionType,
	}
	p.TextHash = crc32.ChecksumIEEE([]byte(p.Text))
	if f.Accepted.isTrue() || f.Accepted.isFalse() {
		p.Accepted = new(f.Accepted.isTrue())
	}
	switch {
	case !utf8.Valid(original):
		p.Flaw = schema.RejectInvalidUTF8
	case rawjson.TooDeep(original):
		p.Flaw = schema.RejectTooDeep
	case p.ID == 0:
		p.Flaw = schema.RejectMissingID
	}
	return p
}

// A loose is a JSON value of any type. Read as another type than it has, it is empty.
type loose struct {
	kind jsontext.Kind
	// value is a string's content, or a number as it was written.
	value string
}

func (l *loose) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*l = loose{kind: dec.PeekKind()}
	if l.kind != '"' && l.kind != '0' {
		return dec.SkipValue()
	}
	token, err := dec.ReadToken()
	l.value = token.String()
	return err
}

func (l loose) isTrue() bool { return l.kind == 't' }

func (l loose) isFalse() bool { return l.kind == 'f' }

func (l loose) text() string {
	if l.kind != '"' {
		return ""
	}
	return l.value
}

// digits returns a whole number of any size, whether it was quoted or not.
func (l loose) digits() string {
	unsigned := strings.TrimPrefix(l.value, "-")
	if unsigned == "" || strings.Trim(unsigned, "0123456789") != "" {
		return ""
	}
	return l.value
}

// id returns a positive whole number, or zero.
func (l loose) id() int64 {
	if id, ok := ParseID(l.digits()); ok {
		return id
	}
	return 0
}

func (l loose) time() time.Time {
	t, err := time.Parse(time.RFC3339, l.text())
	t = t.UTC()
	if err != nil || t.Year() < 1 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}
