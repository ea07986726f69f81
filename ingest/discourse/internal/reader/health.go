package reader

import (
	"sync"

	"github.com/feedgate/feedgate/ingest"
)

// health reports the source as up only while none of its loops is failing. It is
// safe for concurrent use.
type health struct {
	monitor *ingest.Monitor
	mu      sync.Mutex
	failing map[string]bool
}

func newHealth(m *ingest.Monitor) *health { return &health{monitor: m, failing: map[string]bool{}} }

// fail reports a problem, which lasts until succeed is called with the same name.
func (h *health) fail(name string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failing[name] = true
	h.monitor.Down(err)
}

func (h *health) succeed(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.failing, name)
	if len(h.failing) == 0 {
		h.monitor.Up()
	} else {
		h.monitor.Contact()
	}
}
