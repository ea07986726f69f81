package discourse

import (
	"bytes"
	"hash/crc32"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

// A post is the few fields that are decoded. One of an unexpected type is left empty.
type post struct {
	// id is zero if it cannot be read; near is then the id listed before it, if any.
	id, near int64
	// original is only the start of the post if size is greater.
	original []byte
	size     int64
	// flaw is why the post cannot become a record.
	flaw schema.RejectReason

	author           schema.Account
	topic            schema.Topic
	slug, text       string
	hash             uint32 // of the text
	category         int64
	number, version  int
	created, updated time.Time
	// withdrawn posts are hidden or deleted, and listed all the same.
	withdrawn bool

	// read orders the requests that brought posts.
	read uint64
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// parsePost reads what it can, also of a flawed post.
func parsePost(e element) post {
	original := e.kept
	p := post{original: original, size: e.size}
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	dec.Reset(bytes.NewBuffer(original), rawjson.Lenient)
	valid := p.decode(dec) == nil && dec.InputOffset() == int64(len(original))
	switch {
	case e.size > int64(len(original)):
		p.flaw = schema.RejectTooLarge
	case !utf8.Valid(original):
		p.flaw = schema.RejectInvalidUTF8
	case e.depth > rawjson.MaxDepth:
		p.flaw = schema.RejectTooDeep
	case !valid:
		p.flaw = schema.RejectInvalidJSON
	case p.id == 0:
		p.flaw = schema.RejectMissingID
	}
	return p
}

func (p *post) decode(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '{' {
		return dec.SkipValue()
	}
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	var buf [32]byte
	for dec.PeekKind() != '}' {
		quoted, err := dec.ReadValue()
		if err != nil {
			return err
		}
		name := unquote(buf[:0], quoted)
		value, err := dec.ReadValue()
		if err != nil {
			return err
		}
		p.set(name, value)
	}
	_, err := dec.ReadToken()
	return err
}

func (p *post) set(name []byte, v jsontext.Value) {
	switch string(name) {
	case "id":
		p.id = natural(v)
	case "user_id":
		p.author.ID = integer(v)
	case "username":
		p.author.Handle = text(v)
	case "name":
		p.author.Name = text(v)
	case "topic_id":
		p.topic.ID = integer(v)
	case "topic_title":
		p.topic.Title = text(v)
	case "topic_slug":
		p.slug = text(v)
	case "raw":
		raw := unquote(nil, v)
		p.text, p.hash = string(raw), crc32.ChecksumIEEE(raw)
	case "category_id":
		p.category = natural(v)
	case "post_number":
		p.number = int(natural(v))
	case "version":
		p.version = int(natural(v))
	case "created_at":
		p.created = instant(v)
	case "updated_at":
		p.updated = instant(v)
	case "hidden":
		p.withdrawn = p.withdrawn || v.Kind() == 't'
	case "deleted_at":
		p.withdrawn = p.withdrawn || text(v) != ""
	}
}

// unquote returns a string's content, which may be in v or in buf, or else nil.
func unquote(buf []byte, v jsontext.Value) []byte {
	if v.Kind() != '"' {
		return nil
	}
	if bytes.IndexByte(v, '\\') < 0 {
		return v[1 : len(v)-1]
	}
	buf, _ = jsontext.AppendUnquote(buf, v) // a lone surrogate becomes U+FFFD
	return buf
}

func text(v jsontext.Value) string { return string(unquote(nil, v)) }

// integer returns the digits of a whole number of any size, quoted or not.
func integer(v jsontext.Value) string {
	if v.Kind() == '"' {
		v = unquote(nil, v)
	}
	digits := bytes.TrimPrefix(v, []byte("-"))
	if len(digits) == 0 || bytes.ContainsFunc(digits, func(r rune) bool { return r < '0' || r > '9' }) {
		return ""
	}
	return string(v)
}

// natural returns a positive number, or zero.
func natural(v jsontext.Value) int64 {
	if n, ok := parsePosition(integer(v)); ok {
		return n
	}
	return 0
}

func instant(v jsontext.Value) time.Time {
	t, err := time.Parse(time.RFC3339, text(v))
	if t = t.UTC(); err != nil || t.Year() < 1 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

func decimal(id int64) string { return strconv.FormatInt(id, 10) }
