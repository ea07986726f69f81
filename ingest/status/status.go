// Package status describes how a source is doing: its phase, the rules by
// which the phase changes, and its Prometheus series.
package status

import (
	"time"

	"github.com/feedgate/feedgate/schema"
)

// Status is a source's condition, for /status and `feedgate status`.
type Status struct {
	Name  string      `json:"name"`
	Kind  schema.Kind `json:"kind"`
	State Phase       `json:"state"`
	// Problem is why the source is failing, held back or stopped.
	Problem     string    `json:"problem,omitzero"`
	Position    string    `json:"position,omitzero"`
	LastContact time.Time `json:"last_contact,omitzero"`
	LastRecord  time.Time `json:"last_record,omitzero"`
	Backfill    Progress  `json:"backfill,omitzero"`
	// Records counts what this process has stored, and Recent the newest of them.
	Records int64   `json:"records,omitzero"`
	Recent  History `json:"recent,omitzero"`
}

// Progress counts the ids of a backfill's range.
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

// Ratio is the share that is done. An empty range counts as finished.
func (p Progress) Ratio() float64 {
	if p.Total <= 0 {
		return 1
	}
	return float64(p.Done) / float64(p.Total)
}
