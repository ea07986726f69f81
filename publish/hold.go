package publish

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/embedded"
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
	// blockedSources is the broker's count of sources for which it takes no writes at all.
	blockedSources *atomic.Int64

	mu      sync.Mutex
	causes  [targetCount]error
	notedAt time.Time
	// blocked says that this source is in that count.
	blocked bool
}

// note records the outcome of a write.
func (h *holds) note(t target, err error) {
	cause := lastingCause(t, err)
	h.mu.Lock()
	defer h.mu.Unlock()
	if cause == nil && h.causes[t] == nil {
		return
	}
	h.causes[t] = cause
	h.notedAt = time.Now()
	h.report()
}

// lastingCause returns why the next write will fail like this one, or nil if it may work.
func lastingCause(t target, err error) error {
	if full, ok := errors.AsType[conn.FullError](err); ok {
		return full // without what was being done, so that the problem does not change with each try
	}
	switch {
	case errors.Is(err, conn.ErrWritesIgnored):
		return conn.ErrWritesIgnored
	case conn.IsSetupError(err), errors.Is(err, embedded.ErrCannotWrite):
		return err
	case t == targetStream && conn.ErrorCode(err) != 0: // a bucket also refuses a write that has lost a race
		return err
	}
	return nil
}

// forgetIfQuiet drops the causes for the stream and the checkpoint, if no write has failed for so long.
func (h *holds) forgetIfQuiet(quiet time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.notedAt) >= quiet {
		h.causes[targetStream] = nil
		h.causes[targetCheckpoint] = nil
		h.report()
	}
}

// forget drops all causes. A lease that is still refused reports that again.
func (h *holds) forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	clear(h.causes[:])
	h.report()
}

// report passes the causes on. The caller holds h.mu.
func (h *holds) report() {
	h.monitor.Held(cmp.Or(h.causes[:]...))
	blocked := slices.ContainsFunc(h.causes[:], conn.TakesNoWrites)
	switch {
	case blocked && !h.blocked:
		h.blockedSources.Add(1)
	case !blocked && h.blocked:
		h.blockedSources.Add(-1)
	}
	h.blocked = blocked
}
