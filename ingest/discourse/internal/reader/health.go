package reader

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/feedgate/feedgate/ingest"
)

// health reports the source as up only while none of its loops is failing. It is
// safe for concurrent use.
type health struct {
	monitor *ingest.Monitor

	mu sync.Mutex
	// causes has the cause for each name that is failing.
	causes map[string]string
	// shown is the error that the monitor was last given.
	shown error
}

func newHealth(m *ingest.Monitor) *health { return &health{monitor: m, causes: map[string]string{}} }

// fail reports a problem, which lasts until succeed is called with the same name.
// The monitor logs each error that differs from the last, and failing loops take
// turns. So the error that is shown changes only for a new cause, or if its own is over.
func (h *health) fail(name string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	cause := causeOf(err)
	isNew := !h.lasts(cause)
	h.causes[name] = cause
	if isNew || !h.lasts(causeOf(h.shown)) {
		h.shown = err
	}
	h.monitor.Down(h.shown)
}

func (h *health) succeed(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.causes, name)
	if len(h.causes) == 0 {
		h.monitor.Up()
	} else {
		h.monitor.Contact()
	}
}

func (h *health) lasts(cause string) bool {
	return slices.Contains(slices.Collect(maps.Values(h.causes)), cause)
}

// causeOf leaves out what the loop was doing, such as "read the newest posts".
func causeOf(err error) string { return cmp.Or(errors.Unwrap(err), err).Error() }
