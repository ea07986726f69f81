package schema

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// NoKey stands in a keyed subject where a record has no key, or none that is
// one safe subject token. Every notice has it.
const NoKey = "_"

// maxKey is the longest key, in bytes.
const maxKey = 128

// KeyedSubject is a record's subject in the keyed layout, without the
// deployment's prefix: its type, with the source's name and the key after the
// first token. The key is a feed's target id, or a forum's category id.
func KeyedSubject(typ, name, key string) string {
	if key == "" || len(key) > maxKey || strings.ContainsFunc(key, unsafeInToken) {
		key = NoKey
	}
	kind, rest, _ := strings.Cut(typ, ".")
	return kind + "." + name + "." + key + "." + rest
}

func unsafeInToken(r rune) bool {
	return r == '.' || r == '*' || r == '>' || r == ' ' || r == utf8.RuneError || !unicode.IsPrint(r)
}

// TypeOfSubject is the type of a record that the source with this name stored
// on subject, in either layout. The subject has no deployment prefix.
//
// It is exact for forums and for notices. A plain feed type that starts with
// the source's own name and has two more tokens looks keyed, so where the
// body is at hand, prefer the type in it.
func TypeOfSubject(subject, name string) string {
	kind, plain, _ := strings.Cut(subject, ".")
	source, keyAndRest, _ := strings.Cut(plain, ".")
	_, rest, keyed := strings.Cut(keyAndRest, ".")
	if !keyed || source != name {
		return subject
	}
	return kind + "." + rest
}
