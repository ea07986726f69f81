// Package reread queues the posts and topics that the message bus, webhooks and
// people ask to have read again, and refreshes them within the request budget.
package reread

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/bus"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/owner"
	"github.com/feedgate/feedgate/ingest/discourse/internal/reader"
	"github.com/feedgate/feedgate/ingest/discourse/internal/refresh"
	"github.com/feedgate/feedgate/ingest/discourse/internal/task"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

const (
	// topicHead is how many of a topic's posts are read ahead of other topics' older
	// posts. Each may cost a page.
	topicHead = 10
	// suspectSample is how many of a suspect topic's newest posts are read.
	suspectSample = 3
)

var errQueueFull = errors.New("too many posts are waiting to be read again: try later")

// Queues hold what waits to be read again. Each has a reader of its own, so that a
// long topic delays no single post.
type Queues struct {
	posts, topics *idQueue
	// tails are the older posts of long topics.
	tails    *idQueue
	closures *task.OnDemand
	// suspects are topics that may have moved out of the reader's sight.
	suspects  *idQueue
	directory *category.Directory

	postReader, topicReader, tailReader, suspectReader *reader.Reader
}

// New returns empty queues.
func New(readers reader.Factory, directory *category.Directory, tasks *task.Group) *Queues {
	q := &Queues{
		directory:     directory,
		postReader:    readers.New("posts", reader.Urgent),
		topicReader:   readers.New("topics", reader.Urgent),
		tailReader:    readers.New("long topics", reader.Urgent),
		suspectReader: readers.New("suspects", reader.Background),
	}
	q.posts = newIDQueue(tasks, q.readPosts)
	q.topics = newIDQueue(tasks, q.readTopics)
	q.tails = newIDQueue(tasks, q.readTails)
	q.closures = tasks.OnDemand((&closures{reader: readers.New("closed categories", reader.Background), directory: directory}).remove)
	q.suspects = newIDQueue(tasks, q.readSuspects)
	return q
}

// Add queues all that news names. It never blocks.
func (q *Queues) Add(news bus.News) {
	if news.Categories {
		q.directory.Expire()
		q.closures.Wake()
	}
	q.posts.add(news.Posts)
	q.topics.add(news.Topics)
	q.suspects.add(news.SuspectTopics)
}

// Busy reports whether a change that was signalled has yet to be read.
func (q *Queues) Busy() bool { return q.posts.busy() || q.topics.busy() || q.tails.busy() }

// Serve takes the commands that are sent to the source.
func (q *Queues) Serve(ctx context.Context, requests <-chan ingest.Request) error {
	for {
		request, err := task.Receive(ctx, requests)
		if err != nil {
			return err
		}
		refetch := request.Command.Refetch
		if refetch == nil {
			request.Reply(ingest.Result{}, ingest.ErrUnsupported)
			continue
		}
		q.Add(bus.News{Categories: refetch.Categories, Topics: refetch.TopicIDs})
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

func (q *Queues) readPosts(ctx context.Context, ids []int64, waiting []ingest.Request) error {
	done, err := refreshSoon(ctx, q.postReader, ids)
	if err != nil {
		return err
	}
	// The owner replies, as it does so after it has stored the changes.
	return q.postReader.Owner.Tell(ctx, func(*tracker.Tracker) {
		for _, request := range waiting {
			request.Reply(resultFor(request.Command.Refetch.PostIDs, done), nil)
		}
	})
}

func (q *Queues) readTopics(ctx context.Context, topics []int64, _ []ingest.Request) error {
	byTopic, err := owner.Ask(ctx, q.topicReader.Owner, func(t *tracker.Tracker) map[int64][]int64 { return t.InTopics(topics) })
	if err != nil {
		return err
	}
	var heads []int64
	for _, ids := range byTopic {
		older := max(len(ids)-topicHead, 0)
		q.tails.add(ids[:older])
		heads = append(heads, ids[older:]...)
	}
	slices.Sort(heads)
	_, err = refreshSoon(ctx, q.topicReader, heads)
	return err
}

func (q *Queues) readTails(ctx context.Context, ids []int64, _ []ingest.Request) error {
	_, err := refreshSoon(ctx, q.tailReader, ids)
	return err
}

// readSuspects reads the newest posts of each topic, and the rest only if one of those has changed.
func (q *Queues) readSuspects(ctx context.Context, topics []int64, _ []ingest.Request) error {
	topicOf, err := owner.Ask(ctx, q.suspectReader.Owner, func(t *tracker.Tracker) map[int64]int64 { return t.NewestInTopics(topics, suspectSample) })
	if err != nil {
		return err
	}
	samples := refresh.Unsignalled(q.suspectReader)
	if err := samples.Posts(ctx, slices.Sorted(maps.Keys(topicOf))); err != nil {
		return err
	}
	for id, topic := range topicOf {
		if samples.Change(id) != "" {
			q.topics.add([]int64{topic})
		}
	}
	return nil
}

// refreshSoon gives a few posts the budget's burst. Many get only its spare part,
// which leaves the rest to new posts.
func refreshSoon(ctx context.Context, r *reader.Reader, ids []int64) (refresh.Refresh, error) {
	f := refresh.Signalled(r)
	if err := r.Owner.AwaitStart(ctx); err != nil {
		return f, err
	}
	r.Priority = reader.Urgent
	if len(ids) > api.PageSize {
		r.Priority = reader.UrgentIfSpare
	}
	return f, f.Posts(ctx, ids)
}

func resultFor(ids []int64, done refresh.Refresh) (result ingest.Result) {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		switch done.Change(id) {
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
