package discourse

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/bus"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/record"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

// A job is work for the owner's goroutine. An error from it ends the run.
type job func() error

// The owner is the one goroutine that uses the tracker and the Log. The loops
// send it jobs. Its methods that take a context are for the loops; the others
// are for its own goroutine.
type owner struct {
	jobs chan job
	// started is closed once the source has a saved position.
	started chan struct{}
	// backfillPlanned says that there may be history to read.
	backfillPlanned chan struct{}

	source  *Source
	log     ingest.Log
	tracker *tracker.Tracker
	encoder record.Encoder
	watched *bus.Listener
	// savedWatched is the list of watched topics in the last checkpoint.
	savedWatched []byte
	// spendingUnsaved asks for a checkpoint although the tracker has not changed.
	spendingUnsaved bool
}

// recoverOwner returns an owner whose tracker is in step with the stream.
func recoverOwner(s *Source, log ingest.Log, watched *bus.Listener) (*owner, error) {
	o := &owner{
		jobs: make(chan job), started: make(chan struct{}), backfillPlanned: make(chan struct{}, 1),
		source: s, log: log, tracker: tracker.New(time.Now(), log.Limits().Keyed), watched: watched,
	}
	if err := log.Recover(recovery{tracker: o.tracker, budget: s.budget, watched: watched}); err != nil {
		return nil, err
	}
	rule := s.config.categoryRule()
	o.encoder = record.Encoder{
		Origin: s.monitor.Origin, Forum: s.client.URL(), Limits: log.Limits(),
		HasKey: rule.Keyed, Filtered: len(rule.Include)+len(rule.Exclude) > 0,
	}
	return o, nil
}

// run does jobs until ctx ends, and saves after each change, at most once per
// [ingest.SaveInterval]. Right after the start it saves sooner, changed or not,
// or a crash loop would never record the requests that it spends.
func (o *owner) run(ctx context.Context) error {
	if o.tracker.Started() {
		if err := o.begin(); err != nil {
			return err
		}
	}
	rest := ingest.SaveInterval / 16
	rested := time.After(rest) // nil once the rest is over
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case job := <-o.jobs:
			if err := job(); err != nil {
				return err
			}
		case <-rested:
			rested = nil
		}
		due := rest < ingest.SaveInterval || o.spendingUnsaved || o.tracker.Unsaved()
		if rested != nil {
			continue
		}
		if !due || !o.tracker.Started() {
			o.tracker.Compact()
			continue
		}
		if err := o.save(); err != nil {
			return err
		}
		rest = min(2*rest, ingest.SaveInterval)
		rested = time.After(rest)
	}
}

// begin saves the position before anything is appended, and lets the backfill
// and the sweep start.
func (o *owner) begin() error {
	defer close(o.started)
	o.planBackfill()
	return o.save()
}

func (o *owner) planBackfill() {
	setting := o.source.config.Backfill
	if !setting.On {
		return
	}
	o.tracker.PlanBackfill(setting.After)
	if b := o.tracker.Cursors().Backfill; b.To > 0 {
		o.source.monitor.Backfill(progress(b))
		offer(o.backfillPlanned, struct{}{})
	}
}

func (o *owner) save() error {
	if !o.tracker.Started() {
		return nil
	}
	o.spendingUnsaved = false
	extras := tracker.Extras{Spending: o.source.budget.Spending()}
	if watched := o.watched.Save(); !bytes.Equal(watched, o.savedWatched) {
		o.savedWatched = watched
		extras.Watched = watched
	}
	checkpoint, err := o.tracker.Checkpoint(extras)
	if err != nil {
		return err
	}
	return o.log.Save(checkpoint)
}

// store appends the records of changes.
func (o *owner) store(changes []tracker.Change, flags category.Flags) error {
	if len(changes) == 0 {
		return nil
	}
	return o.log.Append(o.encoder.Encode(changes, flags, time.Now()), nil)
}

// stopIfReplaced turns the tracker's error into one that stops the source.
func (o *owner) stopIfReplaced(err error) error {
	if _, ok := errors.AsType[*tracker.ReplacedError](err); !ok {
		return err
	}
	return ingest.Stopf("%s: %w, and its ids now mean other posts. Check the url; if it is right, "+
		"give this source a new name, which makes it a new source", o.source.client.URL(), err)
}

// send hands a job over, and does not wait for it to be done.
func (o *owner) send(ctx context.Context, j job) error {
	select {
	case o.jobs <- j:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// call has the owner do work, and returns its result. If work fails, the owner
// ends the run with that error, and call returns ctx's.
func call[T any](ctx context.Context, o *owner, work func(*tracker.Tracker) (T, error)) (T, error) {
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
	return receive(ctx, done)
}

// ask is call for work that cannot fail.
func ask[T any](ctx context.Context, o *owner, question func(*tracker.Tracker) T) (T, error) {
	return call(ctx, o, func(t *tracker.Tracker) (T, error) { return question(t), nil })
}

// tell has the owner note something in the tracker.
func (o *owner) tell(ctx context.Context, note func(*tracker.Tracker)) error {
	return o.send(ctx, func() error {
		note(o.tracker)
		return nil
	})
}

// hasStarted reports whether the source has a position. Any goroutine may call it.
func (o *owner) hasStarted() bool {
	select {
	case <-o.started:
		return true
	default:
		return false
	}
}

func (o *owner) cursors(ctx context.Context) (tracker.Cursors, error) {
	return ask(ctx, o, (*tracker.Tracker).Cursors)
}

// saveSpending asks for a checkpoint, so that a restart knows what was spent.
func (o *owner) saveSpending(ctx context.Context) error {
	return o.tell(ctx, func(*tracker.Tracker) { o.spendingUnsaved = true })
}

// start gives a source that has no position the one of the newest page. It
// reports whether it did.
func (o *owner) start(ctx context.Context, newest api.Page) (bool, error) {
	return call(ctx, o, func(t *tracker.Tracker) (bool, error) {
		if t.Started() {
			return false, nil
		}
		t.Start(newest)
		return true, o.begin()
	})
}

// extendHistory makes history end at id. It saves at once: no record says where
// history ends, so a recovery could not find it out.
func (o *owner) extendHistory(ctx context.Context, id int64) error {
	return o.send(ctx, func() error {
		o.tracker.ExtendHistory(id)
		o.planBackfill()
		return o.save()
	})
}

// checkNewest stops the source if the newest page is another forum's.
func (o *owner) checkNewest(ctx context.Context, newest api.Page) (tracker.Mismatch, error) {
	return call(ctx, o, func(t *tracker.Tracker) (tracker.Mismatch, error) {
		mismatch, err := t.CheckNewest(newest)
		return mismatch, o.stopIfReplaced(err)
	})
}

// datedFlags are category flags, and when they were last known to be fresh.
type datedFlags struct {
	flags     category.Flags
	checkedAt time.Time
}

// observe stores what has changed in b, whose posts the caller must not change
// afterwards. It returns before they are stored. If there is news and the flags
// are not fresh, it does nothing, and accepted is false.
func (o *owner) observe(ctx context.Context, b batch, f datedFlags) (outcome tracker.Outcome, accepted bool, err error) {
	const maxQueueTime = time.Second // a full stream can keep a job waiting for hours
	outcomes := make(chan *tracker.Outcome, 1)
	err = o.send(ctx, func() error {
		o.encoder.MarkOversize(b.posts, f.flags)
		sighting := tracker.Sighting{Posts: b.posts, Flags: f.flags, BackfillThrough: b.backfillThrough}
		if time.Since(f.checkedAt) > maxQueueTime && o.tracker.HasNews(sighting) {
			outcomes <- nil
			return nil
		}
		outcome, err := o.tracker.Observe(sighting)
		if err != nil {
			return o.stopIfReplaced(err)
		}
		o.watchTopics(b.posts)
		outcomes <- &outcome
		if err := o.store(outcome.Changes, f.flags); err != nil {
			return err
		}
		if b.stored != nil {
			b.stored(o.tracker.Cursors().Backfill)
		}
		return nil
	})
	if err != nil {
		return outcome, false, err
	}
	result, err := receive(ctx, outcomes)
	if result == nil {
		return outcome, false, err
	}
	return *result, true, err
}

// watchTopics tells the bus which topics are active.
func (o *owner) watchTopics(posts []api.Post) {
	for i := range posts {
		if p := &posts[i]; p.TopicID != 0 && o.tracker.IsPublished(p.ID) {
			o.watched.Saw(p.TopicID, p.ID)
		}
	}
}

// remove stores the removal of posts, as in [tracker.Tracker.Remove].
func (o *owner) remove(ctx context.Context, ids []int64, fetch uint64, closedCategories []int64) ([]tracker.Change, error) {
	return call(ctx, o, func(t *tracker.Tracker) ([]tracker.Change, error) {
		changes := t.Remove(ids, fetch, closedCategories)
		return changes, o.store(changes, category.Flags{})
	})
}
