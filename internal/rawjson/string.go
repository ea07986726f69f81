package rawjson

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendString appends s as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendString(dst []byte, s string) []byte {
	if isPlain(s) { // as nearly every id and address is
		return append(append(append(dst, '"'), s...), '"')
	}
	dst, _ = jsontext.AppendQuote(dst, s)
	return dst
}

// Strings are searched eight bytes at a time, as one word.
const eachByte, topBits = 0x0101010101010101, 0x8080808080808080

// specials sets the top bit of the word's first quote, backslash or control
// character, and of no byte before it. Subtracting n sets that bit in a byte below
// n, and XOR turns a wanted byte into zero.
func specials(word uint64) uint64 {
	quotes := (word ^ eachByte*'"') - eachByte
	backslashes := (word ^ eachByte*'\\') - eachByte
	controls := word - eachByte*' '
	return (quotes | backslashes | controls) &^ word & topBits
}

func isSpecial(c byte) bool { return c == '"' || c == '\\' || c < ' ' }

// isPlain reports whether s is ASCII that needs no escape.
func isPlain(s string) bool {
	for ; len(s) >= 8; s = s[8:] {
		word := binary.LittleEndian.Uint64([]byte(s[:8])) // the compiler makes no copy
		if specials(word)|word&topBits != 0 {
			return false
		}
	}
	for i := range len(s) {
		if isSpecial(s[i]) || s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// nextSpecial returns the index of the first quote, backslash or control character from i on, or len(b).
func nextSpecial(b []byte, i int) int {
	for ; i+8 <= len(b); i += 8 {
		if found := specials(binary.LittleEndian.Uint64(b[i : i+8])); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(b) && !isSpecial(b[i]) {
		i++
	}
	return i
}

// escapeLength is the length of the escape that b starts with, or 0 if there is none.
func escapeLength(b []byte) int {
	if len(b) < 2 || b[0] != '\\' {
		return 0
	}
	switch b[1] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return 2
	case 'u':
		var code [2]byte
		if n, _ := hex.Decode(code[:], b[2:min(6, len(b))]); n == len(code) {
			return 6
		}
	}
	return 0
}
