package terminal

import (
	"bufio"
	"io"
	"sync"
	"time"
)

const flushDelay = 20 * time.Millisecond

// A Buffer makes few system calls of a flood of lines, yet shows a lone line
// within a moment.
type Buffer struct {
	mu    sync.Mutex
	w     *bufio.Writer
	timer *time.Timer // nil unless a flush is due
}

// NewBuffer returns a buffer that writes to w.
func NewBuffer(w io.Writer) *Buffer { return &Buffer{w: bufio.NewWriterSize(w, 64<<10)} }

func (b *Buffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timer == nil {
		b.timer = time.AfterFunc(flushDelay, func() { _ = b.Flush() }) // the next call returns the error
	}
	return b.w.Write(line)
}

// Flush writes out all that is held. Nothing is written afterwards, until the next Write.
func (b *Buffer) Flush() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timer != nil {
		b.timer.Stop()
		b.timer = nil
	}
	return b.w.Flush()
}
