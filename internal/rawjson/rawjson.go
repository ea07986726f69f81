// Package rawjson holds the rules for upstream JSON that is passed on as it is,
// and writes the strings of the JSON that surrounds it.
package rawjson

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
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
	return deepest(value) > MaxDepth
}

// deepest returns how deep the JSON value at the start of b nests. The value need not be valid.
func deepest(b []byte) int {
	var depth, most int
	inString := false
	for i := 0; i < len(b); i++ {
		switch c := b[i]; {
		case inString:
			length := bytes.IndexByte(b[i:], '"')
			if length < 0 {
				return most
			}
			inString = endsInEscape(b[i : i+length])
			i += length
		case c == '"':
			inString = true
		case c == '{' || c == '[':
			depth++
			most = max(most, depth)
		case depth == 0 && (c == ',' || c == '}' || c == ']'): // the value has ended
			return most
		case c == '}' || c == ']':
			depth--
		}
	}
	return most
}

func endsInEscape(text []byte) (odd bool) {
	for i := len(text) - 1; i >= 0 && text[i] == '\\'; i-- {
		odd = !odd
	}
	return odd
}
