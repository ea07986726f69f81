package erasure

import (
	"bytes"
	"encoding/json/jsontext"
	"strings"
	"unicode"

	"github.com/feedgate/feedgate/internal/rawjson"
)

// A search reads millions of records, so it skims them as bytes. That relies on how
// schema writes a record: with no spaces, an account's id first, and the original last.
var (
	postIDKey   = []byte(`"post_id":`)
	repostKey   = []byte(`{"kind":"repost",`)
	originalKey = []byte(`,"original":`)
	handleKey   = []byte(`{"handle":"`)
)

func withoutOriginal(body []byte) []byte {
	fields, _, _ := bytes.Cut(body, originalKey)
	return fields
}

// authorSearch returns a test for records that name this author, in any role.
func authorSearch(authorID string) func(fields []byte) bool {
	if authorID == "" {
		return func([]byte) bool { return false }
	}
	if handle, isHandle := strings.CutPrefix(authorID, "@"); isHandle {
		account := []byte(string(handleKey) + handle + `"`)
		return func(fields []byte) bool {
			return bytes.Contains(fields, handleKey) && bytes.Contains(bytes.ToLower(fields), account)
		}
	}
	account, _ := jsontext.AppendQuote([]byte(`{"id":`), authorID) // no record has an id that is invalid UTF-8
	return func(fields []byte) bool { return bytes.Contains(fields, account) }
}

// mayHoldText reports whether an upstream's JSON has more than ids, names of one word and times.
func mayHoldText(original []byte) bool {
	isProse := func(r rune) bool { return unicode.IsSpace(r) || r > unicode.MaxASCII }
	decoder := jsontext.NewDecoder(bytes.NewBuffer(original), rawjson.Lenient)
	for {
		token, err := decoder.ReadToken()
		if err != nil { // the end: the record was valid JSON
			return false
		}
		word := token.String()
		if strings.HasSuffix(strings.ToLower(word), "text") || strings.ContainsFunc(word, isProse) {
			return true
		}
	}
}

// quotedPostID returns the first post_id in a record, as the record writes it.
// That is the record's own post if it has one, and may otherwise be a quoted post.
func quotedPostID(body []byte) []byte {
	_, rest, found := bytes.Cut(body, postIDKey)
	if !found || len(rest) == 0 || rest[0] != '"' {
		return nil
	}
	for i := 1; i < len(rest); i++ {
		switch rest[i] {
		case '\\':
			i++
		case '"':
			return rest[:i+1]
		}
	}
	return nil
}
