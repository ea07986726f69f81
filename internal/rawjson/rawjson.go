// Package rawjson holds the rules for upstream JSON that is passed on as it is.
package rawjson

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Lenient accepts all that JSON's grammar does, such as repeated names and lone
// surrogates. UTF-8 must then be checked apart.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// MaxDepth is the deepest nesting of upstream JSON that is passed on. With the
// envelope it stays inside the 128 levels at which strict parsers give up.
const MaxDepth = 100

// TooDeep reports whether a JSON value nests past [MaxDepth].
func TooDeep(value []byte) bool {
	if bytes.Count(value, []byte("{"))+bytes.Count(value, []byte("[")) <= MaxDepth {
		return false
	}
	var n Nesting
	n.End(value)
	return n.Deepest > MaxDepth
}

// Nesting follows the strings and brackets of one JSON value, valid or not, from
// one chunk to the next.
type Nesting struct {
	Deepest int

	depth           int
	quoted, escaped bool
}

// End returns the index of the comma or bracket that follows the value, or else len(b).
func (n *Nesting) End(b []byte) int {
	for i := 0; i < len(b); i++ {
		switch c := b[i]; {
		case n.escaped:
			n.escaped = false
		case n.quoted:
			length := bytes.IndexByte(b[i:], '"')
			if length < 0 {
				n.escaped = endsInEscape(b[i:])
				return len(b)
			}
			n.quoted = endsInEscape(b[i : i+length])
			i += length
		case c == '"':
			n.quoted = true
		case c == '{' || c == '[':
			n.depth++
			n.Deepest = max(n.Deepest, n.depth)
		case n.depth == 0 && (c == ',' || c == '}' || c == ']'):
			return i
		case c == '}' || c == ']':
			n.depth--
		}
	}
	return len(b)
}

func endsInEscape(text []byte) (odd bool) {
	for i := len(text) - 1; i >= 0 && text[i] == '\\'; i-- {
		odd = !odd
	}
	return odd
}
