package terminal

import (
	"io"
	"strings"
	"sync"
)

const (
	eraseLine      = "\r\x1b[K"
	eraseLineAbove = "\x1b[A\x1b[K"
	// A footer that wrapped could not be erased.
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"
)

// A Console escapes what is written to it, and can keep a footer, such as a
// progress bar, below it. Write whole lines. It is safe for concurrent use.
type Console struct {
	mu     sync.Mutex
	w      io.Writer
	footer string
}

// NewConsole returns a console that writes to w.
func NewConsole(w io.Writer) *Console { return &Console{w: w} }

func (c *Console) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.draw(text, c.footer); err != nil {
		return 0, err
	}
	return len(text), nil
}

// SetFooter replaces the footer, which may have several lines, or with "" removes it.
// Use it only on a terminal.
func (c *Console) SetFooter(footer string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if footer != c.footer {
		_ = c.draw(nil, footer) // a lost footer needs no report
	}
}

func (c *Console) draw(text []byte, footer string) error {
	var out []byte
	if c.footer != "" {
		out = append(out, eraseLine...)
		out = append(out, strings.Repeat(eraseLineAbove, strings.Count(c.footer, "\n"))...)
	}
	out = AppendEscaped(out, text)
	c.footer = footer
	if footer != "" {
		out = append(out, wrapOff+footer+wrapOn...)
	}
	_, err := c.w.Write(out)
	return err
}
