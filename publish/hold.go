package publish

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
)

// A target is something that a source writes to.
type target int

const (
	targetStream target = iota
	targetCheckpoint
	targetLease
	targetCount
)

// holds remembers why each of a source's targets takes no writes, and shows the
// source as held back while any does not. It outlasts a log, so that a source
// does not look healthy between one failed write and the next.
type holds struct {
	monitor *ingest.Monitor

	mu      sync.Mutex
	causes  [targetCount]error
	notedAt time.Time
}

// note records the outcome of a write.
func (h *holds) note(t target, err error) {
	var cause error
	if full, ok := errors.AsType[conn.FullError](err); ok {
		cause = full // without what was being done, so that the problem does not change with each try
	} else if errors.Is(err, conn.ErrWritesIgnored) {
		cause = conn.ErrWritesIgnored
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if cause == nil && h.causes[t] == nil {
		return
	}
	h.causes[t] = cause
	h.notedAt = time.Now()
	h.monitor.Held(cmp.Or(h.causes[:]...))
}

// forgetIfQuiet drops the causes for the stream and the checkpoint, if no write has failed for so long.
func (h *holds) forgetIfQuiet(quiet time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.notedAt) >= quiet {
		h.causes[targetStream] = nil
		h.causes[targetCheckpoint] = nil
		h.monitor.Held(h.causes[targetLease])
	}
}
