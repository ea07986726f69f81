package discourse

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/bus"
)

// A busLoop follows the message bus. It passes changes on, wakes the live scan
// for new posts, and knows whether the bus can be counted on for those.
type busLoop struct {
	listener *bus.Listener
	// wake tells the live scan to look, and to call takeAnnounced.
	wake chan struct{}

	config   Config
	monitor  *ingest.Monitor
	onChange func(bus.News)

	mu sync.Mutex
	// announced counts the new posts that the live scan has not been told of yet.
	announced int
	condition busCondition
}

// newBusLoop returns a loop that gives all news to onChange before it wakes the live scan.
func newBusLoop(s *Source, onChange func(bus.News)) *busLoop {
	b := &busLoop{wake: make(chan struct{}, 1), config: s.config, monitor: s.monitor, onChange: onChange}
	b.listener = bus.NewListener(bus.Options{
		Poller: s.client, Topics: s.config.watchTopics(), OnNews: b.onNews, OnResult: b.onResult,
		// A forum that answers at once with nothing gets half of the budget at most.
		IdleGap: max(500*time.Millisecond, 2*s.budget.Interval(s.config.UserAPIKey == "")),
		// Leave enough for the scan and the reread that the poll may prompt.
		// A backfill brings new topics all the time, and soon leaves them behind.
		CanSpare: func() bool { return s.budget.HasLeft(3) && s.monitor.Status().Backfill.Ratio() >= 1 },
	})
	return b
}

func (b *busLoop) run(ctx context.Context) error { return b.listener.Run(ctx) }

func (b *busLoop) onNews(news bus.News) {
	b.onChange(news)
	if !news.Scan {
		return
	}
	b.update(nil, func(c *busCondition) {
		c.signalled()
		b.announced += news.NewPosts
	})
	offer(b.wake, struct{}{})
}

func (b *busLoop) onResult(err error) {
	if err == nil {
		b.monitor.Contact()
	}
	if changed := b.update(err, func(c *busCondition) { c.polled(err) }); changed {
		offer(b.wake, struct{}{}) // the live scan sets its timer again
	}
}

// scannedByTimer takes the result of a scan that no signal asked for.
func (b *busLoop) scannedByTimer(foundNewPost bool) {
	b.update(errSilentBus, func(c *busCondition) { c.scannedByTimer(foundNewPost, time.Now()) })
}

var errSilentBus = errors.New("it answers, but did not signal a new post: tell the forum's staff, or lower poll_interval")

// update changes the condition, and logs it if the bus thereby breaks or recovers.
func (b *busLoop) update(cause error, change func(*busCondition)) (changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasBroken := b.condition.broken()
	change(&b.condition)
	switch broken := b.condition.broken(); {
	case broken == wasBroken:
		return false
	case broken:
		b.monitor.Log.Warn("the message bus does not work, so new posts are found by timer", "every", b.config.pollInterval(true), "error", cause)
	default:
		b.monitor.Log.Info("the message bus works again")
	}
	return true
}

func (b *busLoop) peekAnnounced() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.announced
}

func (b *busLoop) takeAnnounced() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.announced
	b.announced = 0
	return n
}

// down reports whether the live scan must go by its timer.
func (b *busLoop) down() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.condition.down()
}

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
