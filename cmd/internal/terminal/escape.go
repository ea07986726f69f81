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
		if b := text[i]; ' ' <= b && b <= '~' || b == '\n' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			dst = append(dst, text[start:i]...)
			dst = fmt.Appendf(dst, `\x%02x`, text[i])
			start = i + size
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029':
			dst = append(dst, text[start:i]...)
			dst = fmt.Appendf(dst, `\u%04x`, r)
			start = i + size
		}
		i += size
	}
	return append(dst, text[start:]...)
}

// Line returns text escaped, on one line, and cut after limit characters.
func Line(text string, limit int) string {
	line := make([]byte, 0, min(len(text), limit)+len("…"))
	count := 0
	for _, r := range strings.TrimSpace(text) {
		count++
		if count > limit {
			line = append(line, "…"...)
			break
		}
		if r == '\n' || r == '\r' || r == '\t' {
			r = ' '
		}
		line = utf8.AppendRune(line, r)
	}
	return string(AppendEscaped(make([]byte, 0, len(line)), line))
}
