package rawjson

import (
	"encoding/json/jsontext"
	"strings"

	"github.com/segmentio/asm/ascii"
)

// AppendString appends s as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendString(dst []byte, s string) []byte {
	if !isPlain(s) {
		quoted, _ := jsontext.AppendQuote(dst, s) // the only error is invalid UTF-8
		return quoted
	}
	dst = append(dst, '"')
	dst = append(dst, s...)
	return append(dst, '"')
}

// isPlain reports whether s is ASCII that needs no escape, as ids and URLs are.
// These searches take many bytes at a time, where AppendQuote takes one.
func isPlain(s string) bool {
	return ascii.ValidPrintString(s) && strings.IndexByte(s, '"') < 0 && strings.IndexByte(s, '\\') < 0
}
