package discourse

import (
	"sync"

	"github.com/feedgate/feedgate/ingest"
)

// health keeps one task's success from hiding another's failure.
type health struct {
	monitor *ingest.Monitor
	mu      sync.Mutex
	failing map[string]bool
}

func (h *health) report(who string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.failing[who] = true
		h.monitor.Down(err)
		return
	}
	if delete(h.failing, who); len(h.failing) == 0 {
		h.monitor.Up()
	} else {
		h.monitor.Contact()
	}
}
