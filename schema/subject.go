package schema

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// Kind is a kind of source, and the first token of its subjects.
type Kind string

// The kinds of source.
const (
	KindDiscourse Kind = "discourse"
	KindX         Kind = "x"
)

// Kinds lists every [Kind].
func Kinds() []Kind { return []Kind{KindDiscourse, KindX} }

// The types of forum posts. That of a feed event is "x." and the provider's type.
const (
	TypePost         = "discourse.post"
	TypePostEdited   = "discourse.post.edited"
	TypePostUpdated  = "discourse.post.updated"
	TypePostRemoved  = "discourse.post.removed"
	TypePostRestored = "discourse.post.restored"
)

// Stream is the name of the kind's stream in a deployment with no prefix.
func (k Kind) Stream() string { return strings.ToUpper(string(k)) }

// Subjects is the wildcard that matches all of the kind's records.
func (k Kind) Subjects() string { return string(k) + ".>" }

// GapType is the type of the kind's [Gap] records.
func (k Kind) GapType() string { return string(k) + ".feedgate.gap" }

// RejectedType is the type of the kind's [Rejected] records.
func (k Kind) RejectedType() string { return string(k) + ".feedgate.rejected" }

// Source is the source attribute of records from the source with this name.
func (k Kind) Source(name string) string { return "/" + string(k) + "/" + name }

// EscapeID returns an upstream's id as it is written in a record's id and
// subject. CloudEvents forbids control characters and noncharacters there, so
// an id with one is put in quotes, with backslash escapes. So is an id that
// starts with a quote, which keeps any two ids apart.
func EscapeID(id string) string {
	if strings.HasPrefix(id, `"`) || strings.ContainsFunc(id, forbiddenInAttribute) {
		return strconv.Quote(id)
	}
	return id
}

func forbiddenInAttribute(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Noncharacter_Code_Point, r)
}

// maxMsgID bounds the part of a message id that the upstream chooses.
const maxMsgID = 256

// MsgID is a record's Nats-Msg-Id header: the source, a slash and the id.
// NATS trims and rewrites header values, so the id is percent-encoded, and a
// long one is replaced by "#" and its SHA-256.
func MsgID(source, id string) string {
	escaped := url.PathEscape(id)
	if len(escaped) > maxMsgID {
		sum := sha256.Sum256([]byte(id))
		escaped = "#" + hex.EncodeToString(sum[:])
	}
	return source + "/" + escaped
}
