package content

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"sync"

	"github.com/feedgate/feedgate/internal/rawjson"
)

// likeAction is the one entry of actions_summary that everyone is shown. The others are flags.
const likeAction = 2

// dependsOnReader reports whether the forum serves a post's member only to some
// readers, or describes the reader in it.
func dependsOnReader(name []byte) bool {
	switch string(name) {
	case "yours", "bookmarked", "read", "acted", "deleted_by", "locked", "notice", "notice_created_by_user":
		return true
	case "polls", "polls_votes", "user_voted": // a poll's results and voters may be for staff alone
		return true
	}
	return bytes.HasPrefix(name, []byte("can_")) || bytes.HasPrefix(name, []byte("current_user_")) ||
		bytes.HasPrefix(name, []byte("bookmark_")) || bytes.HasPrefix(name, []byte("reviewable_"))
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// WithoutReaderFields returns a copy of a post's JSON object without the members
// that depend on the reader, and with only the likes in actions_summary. The
// other members keep their bytes and their order. If the JSON is invalid, the
// result ends before the first member that cannot be read.
func WithoutReaderFields(post []byte) []byte {
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	dec.Reset(bytes.NewBuffer(post), rawjson.Lenient)
	out := append(make([]byte, 0, len(post)), '{')
	if token, err := dec.ReadToken(); err != nil || token.Kind() != '{' {
		return append(out, '}')
	}
	for dec.PeekKind() == '"' {
		var err error
		if out, err = copyMember(out, dec); err != nil {
			break
		}
	}
	return append(out, '}')
}

// copyMember appends the decoder's next member to an open object, unless it depends on the reader.
func copyMember(out []byte, dec *jsontext.Decoder) ([]byte, error) {
	quoted, err := dec.ReadValue()
	if err != nil {
		return out, err
	}
	var buf [40]byte
	name, _ := jsontext.AppendUnquote(buf[:0], quoted) // a name with invalid text matches none of ours
	if dependsOnReader(name) {
		return out, dec.SkipValue()
	}
	longer := out
	if len(longer) > 1 {
		longer = append(longer, ',')
	}
	longer = append(append(longer, quoted...), ':')
	value, err := dec.ReadValue()
	if err != nil {
		return out, err
	}
	if string(name) == "actions_summary" {
		return appendLikes(longer, value), nil
	}
	return append(longer, value...), nil
}

func appendLikes(out []byte, summary jsontext.Value) []byte {
	var actions []struct {
		ID    int `json:"id"`
		Count int `json:"count"`
	}
	_ = json.Unmarshal(summary, &actions, rawjson.Lenient) // a summary of another shape shows no likes
	for _, a := range actions {
		if a.ID == likeAction && a.Count > 0 {
			return fmt.Appendf(out, `[{"id":%d,"count":%d}]`, a.ID, a.Count)
		}
	}
	return append(out, "[]"...)
}
