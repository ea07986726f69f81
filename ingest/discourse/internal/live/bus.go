package live

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/bus"
	"github.com/feedgate/feedgate/ingest/discourse/internal/task"
	"github.com/feedgate/feedgate/ingest/status"
)

// BusDownInterval is the longest time between two scans while the bus is down.
const BusDownInterval = time.Minute

// BusOptions describe a [Bus].
type BusOptions struct {
	Poller  bus.Poller
	Budget  *api.Budget
	Monitor *ingest.Monitor
	// Keyless is set if polls go without the source's key.
	Keyless bool
	// Topics is how many topics to watch.
	Topics int
	// ScanInterval is the longest time between two scans while the bus works.
	ScanInterval time.Duration
}

// A Bus follows the message bus. It passes changes on, wakes the [Scan] for new
// posts, and knows whether the bus can be counted on for those.
type Bus struct {
	listener *bus.Listener
	// wake tells the scan to look, and to call takeAnnounced.
	wake chan struct{}

	interval time.Duration
	monitor  *ingest.Monitor
	onChange func(bus.News)

	mu sync.Mutex
	// announced are the new posts that the scan has not been told of yet.
	announced announcements
	condition busCondition
}

// NewBus makes no request.
func NewBus(opts BusOptions) *Bus {
	b := &Bus{wake: make(chan struct{}, 1), interval: opts.ScanInterval, monitor: opts.Monitor}
	b.listener = bus.NewListener(bus.Options{
		Poller: opts.Poller, Topics: opts.Topics, OnNews: b.onNews, OnResult: b.onResult,
		// A forum that answers at once with nothing gets half of the budget at most.
		IdleGap: max(500*time.Millisecond, 2*opts.Budget.Interval(!opts.Keyless)),
		// Leave enough for the scan and the reread that the poll may prompt.
		// A backfill brings new topics all the time, and soon leaves them behind.
		CanSpare: func() bool { return opts.Budget.HasLeft(3) && opts.Monitor.Status().Backfill.Ratio() >= 1 },
	})
	return b
}

// Listener holds the watched topics.
func (b *Bus) Listener() *bus.Listener { return b.listener }

// Run polls until ctx ends. It gives all news to onChange before it wakes the scan.
func (b *Bus) Run(ctx context.Context, onChange func(bus.News)) error {
	b.onChange = onChange
	return b.listener.Run(ctx)
}

// scanInterval is how long the scan may wait for a signal.
func (b *Bus) scanInterval() time.Duration {
	if b.down() {
		return min(b.interval, BusDownInterval)
	}
	return b.interval
}

func (b *Bus) onNews(news bus.News) {
	b.onChange(news)
	if !news.Scan {
		return
	}
	b.update(nil, func(c *busCondition) {
		c.signalled()
		b.announced = b.announced.plus(announcements{count: news.NewPosts, categories: news.NewPostsIn})
	})
	task.Offer(b.wake, struct{}{})
}

func (b *Bus) onResult(err error) {
	// The bus answers a refused key too, which must not make a failing forum look alive.
	if err == nil && b.monitor.Status().State != status.Failing {
		b.monitor.Contact()
	}
	if changed := b.update(err, func(c *busCondition) { c.polled(err) }); changed {
		task.Offer(b.wake, struct{}{}) // the live scan sets its timer again
	}
}

// scannedByTimer takes the result of a scan that no signal asked for.
func (b *Bus) scannedByTimer(foundNewPost bool) {
	b.update(errSilentBus, func(c *busCondition) { c.scannedByTimer(foundNewPost, time.Now()) })
}

var errSilentBus = errors.New("it answers, but did not signal a new post: tell the forum's staff, or lower poll_interval")

// update changes the condition, and logs it if the bus thereby breaks or recovers.
func (b *Bus) update(cause error, change func(*busCondition)) (changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasBroken := b.condition.broken()
	change(&b.condition)
	switch broken := b.condition.broken(); {
	case broken == wasBroken:
		return false
	case broken:
		b.monitor.Log.Warn("the message bus does not work, so new posts are found by timer", "every", min(b.interval, BusDownInterval), "error", cause)
	default:
		b.monitor.Log.Info("the message bus works again")
	}
	return true
}

func (b *Bus) peekAnnounced() announcements {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.announced
}

func (b *Bus) takeAnnounced() announcements {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.announced
	b.announced = announcements{}
	return taken
}

// down reports whether the live scan must go by its timer.
func (b *Bus) down() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.condition.down()
}
