package owner

import (
	"context"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/task"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

// send hands a job over, and does not wait for it to be done.
func (o *Owner) send(ctx context.Context, j job) error {
	select {
	case o.jobs <- j:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// call has the owner do work, and returns its result. If work fails, the owner
// ends the run with that error, and call returns ctx's.
func call[T any](ctx context.Context, o *Owner, work func(*tracker.Tracker) (T, error)) (T, error) {
	done := make(chan T, 1)
	err := o.send(ctx, func() error {
		result, err := work(o.tracker)
		if err == nil {
			done <- result
		}
		return err
	})
	if err != nil {
		return *new(T), err
	}
	return task.Receive(ctx, done)
}

// Ask has the owner answer a question from its tracker.
func Ask[T any](ctx context.Context, o *Owner, question func(*tracker.Tracker) T) (T, error) {
	return call(ctx, o, func(t *tracker.Tracker) (T, error) { return question(t), nil })
}

// Tell has the owner note something in the tracker.
func (o *Owner) Tell(ctx context.Context, note func(*tracker.Tracker)) error {
	return o.send(ctx, func() error {
		note(o.tracker)
		return nil
	})
}

// HasStarted reports whether the source has a position. Any goroutine may call it.
func (o *Owner) HasStarted() bool {
	select {
	case <-o.started:
		return true
	default:
		return false
	}
}

// AwaitStart waits until the source has a position.
func (o *Owner) AwaitStart(ctx context.Context) error {
	_, err := task.Receive(ctx, o.started)
	return err
}

// Cursors returns how far the source has read.
func (o *Owner) Cursors(ctx context.Context) (tracker.Cursors, error) {
	return Ask(ctx, o, (*tracker.Tracker).Cursors)
}

// SaveSpending asks for a checkpoint, so that a restart knows what was spent.
func (o *Owner) SaveSpending(ctx context.Context) error {
	return o.Tell(ctx, func(*tracker.Tracker) { o.spendingUnsaved = true })
}

// Start gives a source that has no position the one of the newest page. It
// reports whether it did.
func (o *Owner) Start(ctx context.Context, newest api.Page) (bool, error) {
	return call(ctx, o, func(t *tracker.Tracker) (bool, error) {
		if t.Started() {
			return false, nil
		}
		t.Start(newest)
		return true, o.begin()
	})
}

// ExtendHistory makes history end at id. It saves at once: no record says where
// history ends, so a recovery could not find it out.
func (o *Owner) ExtendHistory(ctx context.Context, id int64) error {
	return o.send(ctx, func() error {
		o.tracker.ExtendHistory(id)
		o.planBackfill()
		return o.Save()
	})
}

// CheckNewest stops the source if the newest page is another forum's. It also
// trims the page's posts, as in [tracker.Tracker.Trim].
func (o *Owner) CheckNewest(ctx context.Context, newest api.Page) (tracker.Mismatch, error) {
	return call(ctx, o, func(t *tracker.Tracker) (tracker.Mismatch, error) {
		mismatch, err := t.CheckNewest(newest)
		t.Trim(newest)
		return mismatch, o.stopIfReplaced(err)
	})
}

// A Batch is posts on their way to the owner.
type Batch struct {
	Posts []api.Post
	// Newest is as in [tracker.Sighting].
	Newest []api.Post
	// CheckFlags asks for fresh flags even if no post has changed, to notice a
	// category that has become restricted.
	CheckFlags bool
	// BackfillThrough and Stored are for the backfill: how far it has read, and
	// what to call once that is stored.
	BackfillThrough int64
	Stored          func(tracker.Backfill)
}

// DatedFlags are category flags, and when they were last known to be fresh.
type DatedFlags struct {
	Flags     category.Flags
	CheckedAt time.Time
}

// Observe stores what has changed in b, whose posts the caller must not change
// afterwards. It returns before they are stored. If there is news and the flags
// are not fresh, it does nothing, and accepted is false.
func (o *Owner) Observe(ctx context.Context, b Batch, f DatedFlags) (outcome tracker.Outcome, accepted bool, err error) {
	const maxQueueTime = time.Second // a full stream can keep a job waiting for hours
	outcomes := make(chan *tracker.Outcome, 1)
	err = o.send(ctx, func() error {
		o.encoder.MarkOversize(b.Posts, f.Flags)
		sighting := tracker.Sighting{Posts: b.Posts, Newest: b.Newest, Flags: f.Flags, BackfillThrough: b.BackfillThrough}
		if time.Since(f.CheckedAt) > maxQueueTime && o.tracker.HasNews(sighting) {
			outcomes <- nil
			return nil
		}
		outcome, err := o.tracker.Observe(sighting)
		if err != nil {
			return o.stopIfReplaced(err)
		}
		o.watchTopics(b.Posts)
		outcomes <- &outcome
		if err := o.store(outcome.Changes, f.Flags); err != nil {
			return err
		}
		if b.Stored != nil {
			b.Stored(o.tracker.Cursors().Backfill)
		}
		return nil
	})
	if err != nil {
		return outcome, false, err
	}
	result, err := task.Receive(ctx, outcomes)
	if result == nil {
		return outcome, false, err
	}
	return *result, true, err
}

// Remove stores the removal of posts, as in [tracker.Tracker.Remove].
func (o *Owner) Remove(ctx context.Context, ids []int64, fetch uint64, closedCategories []int64) ([]tracker.Change, error) {
	return call(ctx, o, func(t *tracker.Tracker) ([]tracker.Change, error) {
		changes := t.Remove(ids, fetch, closedCategories)
		return changes, o.store(changes, category.Flags{})
	})
}
