package discourse

import (
	"context"
	"errors"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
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
	// spendingUnsaved asks for a checkpoint although the tracker has not changed.
	spendingUnsaved bool
}

// recoverOwner returns an owner whose tracker is in step with the stream.
func recoverOwner(s *Source, log ingest.Log) (*owner, error) {
	filter := s.config.Categories
	o := &owner{
		jobs: make(chan job), started: make(chan struct{}), backfillPlanned: make(chan struct{}, 1),
		source: s, log: log, tracker: tracker.New(time.Now(), filter.allow),
	}
	if err := log.Recover(recovery{o.tracker, s.budget}); err != nil {
		return nil, err
	}
	o.encoder = record.Encoder{
		Origin: s.monitor.Origin, ForumURL: s.client.URL(), Limits: log.Limits(),
		Filtered: len(filter.Include)+len(filter.Exclude) > 0,
	}
	return o, nil
}

// recovery is the source's [ingest.State].
type recovery struct {
	tracker *tracker.Tracker
	budget  *api.Budget
}

func (r recovery) Load(c ingest.Checkpoint) error {
	spending, err := r.tracker.Load(c)
	r.budget.Resume(spending)
	return err
}

func (r recovery) Apply(body []byte) error {
	change, ok, err := record.Decode(body)
	if ok {
		r.tracker.Replay(change)
	}
	return err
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
		if rested != nil || !due || !o.tracker.Started() {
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
	checkpoint, err := o.tracker.Checkpoint(o.source.budget.Spending())
	if err != nil {
		return err
	}
	return o.log.Save(checkpoint)
}

// store appends the records of changes.
func (o *owner) store(changes []tracker.Change) error {
	if len(changes) == 0 {
		return nil
	}
	return o.log.Append(o.encoder.Encode(changes, time.Now()), nil)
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

// publish stores what has changed in posts, which are the owner's from then on.
// It returns how many of them were news: changed, or above the position.
func (o *owner) publish(ctx context.Context, posts []api.Post) (news int, err error) {
	return call(ctx, o, func(t *tracker.Tracker) (int, error) {
		o.encoder.MarkOversize(posts)
		news := 0
		for _, p := range posts {
			if p.ID > t.Cursors().Position {
				news++
			}
		}
		changes, err := t.Observe(posts)
		if err != nil {
			return 0, o.stopIfReplaced(err)
		}
		for _, c := range changes {
			if !c.Live {
				news++
			}
		}
		return news, o.store(changes)
	})
}

// publishHistory stores a window of the backfill, and then calls stored. It does
// not wait for that, so that the backfill can fetch its next window meanwhile.
func (o *owner) publishHistory(ctx context.Context, posts []api.Post, through int64, stored func(tracker.Backfill)) error {
	return o.send(ctx, func() error {
		o.encoder.MarkOversize(posts)
		changes, err := o.tracker.ObserveHistory(posts, through)
		if err != nil {
			return o.stopIfReplaced(err)
		}
		if err := o.store(changes); err != nil {
			return err
		}
		stored(o.tracker.Cursors().Backfill)
		return nil
	})
}

// remove stores the removal of posts that the forum has said are gone.
func (o *owner) remove(ctx context.Context, ids []int64, fetch uint64) error {
	return o.send(ctx, func() error { return o.store(o.tracker.Remove(ids, fetch)) })
}
