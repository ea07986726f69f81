// Package terminal writes text that is safe to look at: what an upstream sent
// can neither move the cursor nor reorder a line.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Is reports whether w is a terminal.
func Is(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// AppendEscaped appends text with control and bidirectional characters written
// as \uXXXX, and bytes that are not UTF-8 as \xNN. Line feeds stay. Compact JSON
// keeps its meaning.
func AppendEscaped(dst, text []byte) []byte {
	start := 0
	for i := 0; i < len(text); {
		if isPlainASCII(rune(text[i])) || text[i] == '\n' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			dst = append(dst, text[start:i]...)
			dst = fmt.Appendf(dst, `\x%02x`, text[i])
			start = i + size
		case movesText(r):
			dst = append(dst, text[start:i]...)
			dst = appendRune(dst, r)
			start = i + size
		}
		i += size
	}
	return append(dst, text[start:]...)
}

// Line returns text escaped, on one line, and cut after limit characters.
func Line(text string, limit int) string { return string(AppendLine(nil, text, limit)) }

// AppendLine appends what [Line] returns.
func AppendLine(dst []byte, text string, limit int) []byte {
	count := 0
	for _, r := range strings.TrimSpace(text) {
		count++
		switch {
		case count > limit:
			return append(dst, "…"...)
		case r == '\n' || r == '\r' || r == '\t':
			dst = append(dst, ' ')
		default:
			dst = appendRune(dst, r)
		}
	}
	return dst
}

func appendRune(dst []byte, r rune) []byte {
	if isPlainASCII(r) || !movesText(r) {
		return utf8.AppendRune(dst, r)
	}
	return fmt.Appendf(dst, `\u%04x`, r)
}

func isPlainASCII(r rune) bool { return ' ' <= r && r <= '~' }

// movesText reports whether r can move the cursor, or reorder or break a line.
func movesText(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}
