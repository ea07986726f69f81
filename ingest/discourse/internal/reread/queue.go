package reread

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/task"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	// maxQueuedIDs bounds each queue of ids. What does not fit is left to the sweep.
	maxQueuedIDs = 100_000
	// roundGap is the least time between the starts of two rounds.
	roundGap = 200 * time.Millisecond
)

// A readFunc takes ascending ids, and the requests that wait for them.
type readFunc func(ctx context.Context, ids []int64, waiting []ingest.Request) error

// An idQueue coalesces ids that wait to be read again. It is safe for concurrent use.
type idQueue struct {
	read   readFunc
	rounds *task.OnDemand

	mu  sync.Mutex
	ids map[int64]bool
	// waiting are the requests that get their reply once the queued ids are read.
	waiting []ingest.Request
	// reading is set during a round, and stays set if that is cut short.
	reading bool
}

func newIDQueue(tasks *task.Group, read readFunc) *idQueue {
	q := &idQueue{read: read}
	q.rounds = tasks.OnDemand(q.round)
	return q
}

// add queues ids, and reports whether they fit. It never blocks.
func (q *idQueue) add(ids []int64, waiting ...ingest.Request) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.ids)+len(ids) > maxQueuedIDs {
		return false
	}
	if q.ids == nil {
		q.ids = map[int64]bool{}
	}
	for _, id := range ids {
		q.ids[id] = true
	}
	q.waiting = append(q.waiting, waiting...)
	if len(ids)+len(waiting) > 0 {
		q.rounds.Wake()
	}
	return true
}

// round reads all the queued ids. Ids that come meanwhile make the next round, so
// a flood costs a page for each 50 distinct ids, however often it names them.
func (q *idQueue) round(ctx context.Context) error {
	began := time.Now()
	ids, waiting := q.take()
	if err := q.read(ctx, ids, waiting); err != nil {
		return err
	}
	q.finishRound()
	return retry.Sleep(ctx, time.Until(began.Add(roundGap)))
}

func (q *idQueue) take() ([]int64, []ingest.Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ids, waiting := slices.Sorted(maps.Keys(q.ids)), q.waiting
	q.reading = true
	q.ids = nil
	q.waiting = nil
	return ids, waiting
}

func (q *idQueue) finishRound() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reading = false
}

func (q *idQueue) busy() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.reading || len(q.ids) > 0
}
