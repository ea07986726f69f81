package live

import (
	"errors"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
)

// A busCondition is the evidence that the bus does not work.
type busCondition struct {
	// failedPolls counts the failures since the last answer. One may be just a closed connection.
	failedPolls int
	// missedAt is when a timed scan found a post that had no signal, unless there
	// was one since. The bus is silent once that post's signal is overdue.
	missedAt time.Time
	silent   bool
}

// signalDelay is the longest that a working bus takes. It tells of a post that
// it withholds only when the next poll begins.
const signalDelay = 30 * time.Second

func (c *busCondition) signalled() { *c = busCondition{failedPolls: c.failedPolls} }

func (c *busCondition) polled(err error) {
	switch refusal, refused := errors.AsType[*api.StatusError](err); {
	case err == nil:
		c.failedPolls = 0
	case refused && refusal.Wait > 0:
		c.failedPolls += 2 // no second poll is sent for a long time
	default:
		c.failedPolls++
	}
}

func (c *busCondition) scannedByTimer(foundNewPost bool, now time.Time) {
	switch {
	case !c.missedAt.IsZero():
		c.silent = now.Sub(c.missedAt) >= signalDelay
	case foundNewPost && c.failedPolls == 0:
		c.missedAt = now
	}
}

// broken reports whether the evidence is enough for a warning.
func (c *busCondition) broken() bool { return c.failedPolls > 1 || c.silent }

// down reports whether signals cannot be counted on.
func (c *busCondition) down() bool { return c.broken() || !c.missedAt.IsZero() }
