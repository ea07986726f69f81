package terminal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"héllo\tyou\r\n":   "héllo you",
		"\x1b[2J\u009b":    `\u001b[2J\u009b`,
		"a\u202eb\u2066":   `a\u202eb\u2066`,
		"0123456789":       "0123456789",
		"日本語日本語日本語日本語":     "日本語日本語日本語日…",
		"one\ntwo\u2028\a": `one two\u2028\u0007`,
	} {
		if got := Line(text, 10); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
}

var hostile = rapid.Map(
	rapid.SliceOf(rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\x1b", "\x7f", "\u009b", "\x9b", "\u202e", "\u200f", "\r", "\\", "\xe2"}))),
	func(pieces []string) string { return strings.Join(pieces, "") },
)

func TestEscapedTextIsHarmless(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		got := AppendEscaped(nil, []byte(hostile.Draw(t, "text")))
		harmful := func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
		if !utf8.Valid(got) || bytes.ContainsFunc(got, harmful) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestEscapedJSONKeepsItsMeaning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := string([]rune(hostile.Draw(t, "text")))
		encoded, _ := json.Marshal(want)
		var got string
		if err := json.Unmarshal(AppendEscaped(nil, encoded), &got); err != nil || got != want {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestFooterStaysBelowTheLog(t *testing.T) {
	var screen strings.Builder
	c := NewConsole(&screen)
	c.SetFooter("50%")
	fmt.Fprintln(c, "log")
	c.SetFooter("")
	fmt.Fprintln(c, "end")
	footer := wrapOff + "50%" + wrapOn
	if want := footer + eraseLine + "log\n" + footer + eraseLine + "end\n"; screen.String() != want {
		t.Errorf("got %q, want %q", screen.String(), want)
	}
}

func TestEveryLineOfAFooterIsErased(t *testing.T) {
	var screen strings.Builder
	c := NewConsole(&screen)
	c.SetFooter("one\ntwo")
	c.SetFooter("")
	if want := wrapOff + "one\ntwo" + wrapOn + eraseLine + eraseLineAbove; screen.String() != want {
		t.Errorf("got %q, want %q", screen.String(), want)
	}
}

func TestBufferJoinsLinesAndFlushesWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		b := NewBuffer(w)
		for range 2 {
			start := time.Now()
			fmt.Fprintln(b, "one")
			fmt.Fprintln(b, "two")
			got := make([]byte, 100)
			n, _ := r.Read(got)
			if string(got[:n]) != "one\ntwo\n" || time.Since(start) > flushDelay {
				t.Fatalf("read %q after %s", got[:n], time.Since(start))
			}
			synctest.Wait()
		}
	})
}
