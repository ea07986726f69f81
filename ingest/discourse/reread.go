package discourse

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/bus"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/internal/retry"
)

// maxQueuedIDs bounds each queue of ids. What does not fit is left to the sweep.
const maxQueuedIDs = 100_000

var errQueueFull = errors.New("too many posts are waiting to be read again: try later")

// An idQueue coalesces ids that wait to be read again. It is safe for concurrent use.
type idQueue struct {
	wake chan struct{}

	mu  sync.Mutex
	ids map[int64]bool
	// waiting are the requests that get their reply once the queued ids are read.
	waiting []ingest.Request
}

func newIDQueue() *idQueue { return &idQueue{wake: make(chan struct{}, 1)} }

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
		offer(q.wake, struct{}{})
	}
	return true
}

// each calls read with all the queued ids, ascending, whenever there are some.
// Ids that come meanwhile make the next round, so a flood costs a page for each
// 50 distinct ids, however often it names them.
func (q *idQueue) each(ctx context.Context, read func(ids []int64, waiting []ingest.Request) error) error {
	for {
		if _, err := receive(ctx, q.wake); err != nil {
			return err
		}
		began := time.Now()
		if err := read(q.take()); err != nil {
			return err
		}
		if err := retry.Sleep(ctx, time.Until(began.Add(scanGap))); err != nil {
			return err
		}
	}
}

func (q *idQueue) take() ([]int64, []ingest.Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ids, waiting := slices.Sorted(maps.Keys(q.ids)), q.waiting
	q.ids = nil
	q.waiting = nil
	return ids, waiting
}

// rereads takes what the bus, webhooks and people ask to have read again. Each
// queue has a loop of its own, so that a long topic delays no single post.
type rereads struct {
	posts, topics *idQueue
	// suspects are topics that may have moved out of the reader's sight.
	suspects  *idQueue
	directory *category.Directory
}

func newRereads(directory *category.Directory) rereads {
	return rereads{posts: newIDQueue(), topics: newIDQueue(), suspects: newIDQueue(), directory: directory}
}

func (q rereads) onNews(news bus.News) {
	if news.Categories {
		q.directory.Expire()
	}
	q.posts.add(news.Posts)
	q.topics.add(news.Topics)
	q.suspects.add(news.SuspectTopics)
}

// serve takes the commands that are sent to the source.
func (q rereads) serve(ctx context.Context, requests <-chan ingest.Request) error {
	for {
		request, err := receive(ctx, requests)
		if err != nil {
			return err
		}
		refetch := request.Command.Refetch
		if refetch == nil {
			request.Reply(ingest.Result{}, ingest.ErrUnsupported)
			continue
		}
		q.onNews(bus.News{Categories: refetch.Categories, Topics: refetch.TopicIDs})
		var waiting []ingest.Request
		if !refetch.Background {
			waiting = append(waiting, request)
		}
		switch {
		case !q.posts.add(refetch.PostIDs, waiting...):
			request.Reply(ingest.Result{}, errQueueFull)
		case refetch.Background:
			request.Reply(ingest.Result{}, nil)
		}
	}
}

func (q rereads) readPosts(ctx context.Context, r *reader) error {
	return q.posts.each(ctx, func(ids []int64, waiting []ingest.Request) error {
		refresh := newRefresh(r, true)
		if err := refreshSoon(ctx, refresh, ids); err != nil {
			return err
		}
		// The owner replies, as it does so after it has stored the changes.
		return r.owner.tell(ctx, func(*tracker.Tracker) {
			for _, request := range waiting {
				request.Reply(resultFor(request.Command.Refetch.PostIDs, refresh.changed), nil)
			}
		})
	})
}

func (q rereads) readTopics(ctx context.Context, r *reader) error {
	return q.topics.each(ctx, func(topics []int64, _ []ingest.Request) error {
		ids, err := ask(ctx, r.owner, func(t *tracker.Tracker) []int64 { return t.InTopics(topics) })
		if err != nil {
			return err
		}
		return refreshSoon(ctx, newRefresh(r, true), ids)
	})
}

// readSuspects reads one post of each topic, and the rest only if that one has changed.
func (q rereads) readSuspects(ctx context.Context, r *reader) error {
	return q.suspects.each(ctx, func(topics []int64, _ []ingest.Request) error {
		topicOf, err := ask(ctx, r.owner, func(t *tracker.Tracker) map[int64]int64 { return t.NewestInTopics(topics) })
		if err != nil {
			return err
		}
		refresh := newRefresh(r, false)
		if err := refresh.posts(ctx, slices.Sorted(maps.Keys(topicOf))); err != nil {
			return err
		}
		for id, topic := range topicOf {
			if refresh.changed[id] != "" {
				q.topics.add([]int64{topic})
			}
		}
		return nil
	})
}

// refreshSoon gives a few posts the budget's burst. Many get only its spare part,
// which leaves the rest to new posts.
func refreshSoon(ctx context.Context, f refresh, ids []int64) error {
	if _, err := receive(ctx, f.reader.owner.started); err != nil {
		return err
	}
	f.reader.priority = urgent
	if len(ids) > api.PageSize {
		f.reader.priority = urgentIfSpare
	}
	return f.posts(ctx, ids)
}

func resultFor(ids []int64, changed map[int64]tracker.Kind) (result ingest.Result) {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		switch changed[id] {
		case "":
			result.Unchanged++
		case tracker.Rejected, tracker.Unreadable:
			result.Rejected++
		default:
			result.Stored++
		}
	}
	return result
}
