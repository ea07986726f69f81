// Package owner has the one goroutine that uses a source's tracker and its Log.
// The loops that fetch posts send it jobs, and it stores the records.
package owner

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/bus"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/record"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/ingest/status"
)

// A job is work for the owner's goroutine. An error from it ends the run.
type job func() error

// Options join an [Owner] to its source.
type Options struct {
	Log     ingest.Log
	Monitor *ingest.Monitor
	// Forum has no password and no trailing slash.
	Forum *url.URL
	Rule  category.Rule
	// Backfill asks for the history above the id BackfillAfter.
	Backfill      bool
	BackfillAfter int64
	// The checkpoint also keeps what Budget has spent, and the topics of Watched.
	Budget  *api.Budget
	Watched *bus.Listener
}

// Hooks join a running [Owner] to the loops.
type Hooks struct {
	// OnHistory is called whenever there may be history for the backfill to read.
	OnHistory func()
	// Rereading reports whether a bus message has yet to be acted on. The positions on
	// the bus are not saved meanwhile, so that a restart gets the message again.
	Rereading func() bool
}

// An Owner holds the tracker and the Log. The methods in this file are for its own
// goroutine, and those in jobs.go for any other.
type Owner struct {
	opts Options
	jobs chan job
	// started is closed once the source has a saved position.
	started chan struct{}
	hooks   Hooks

	tracker *tracker.Tracker
	encoder record.Encoder
	// savedWatched is the list of watched topics in the last checkpoint.
	savedWatched []byte
	// spendingUnsaved asks for a checkpoint although the tracker has not changed.
	spendingUnsaved bool
}

// Recover returns an owner whose tracker is in step with the stream.
func Recover(opts Options) (*Owner, error) {
	limits := opts.Log.Limits()
	t := tracker.New(time.Now(), limits.Keyed)
	if err := opts.Log.Recover(recovery{tracker: t, budget: opts.Budget, watched: opts.Watched}); err != nil {
		return nil, err
	}
	encoder := record.Encoder{
		Origin: opts.Monitor.Origin, Forum: opts.Forum, Limits: limits,
		HasKey: opts.Rule.HasKey, Filtered: len(opts.Rule.Include)+len(opts.Rule.Exclude) > 0,
	}
	return &Owner{opts: opts, jobs: make(chan job), started: make(chan struct{}), tracker: t, encoder: encoder}, nil
}

// MoveTo makes the source continue after a post id, and saves that. Use it in place of Run.
func (o *Owner) MoveTo(position int64) error {
	o.tracker.MoveTo(position)
	return o.Save()
}

// Run does jobs until ctx ends, and saves after each change, at most once per
// [ingest.SaveInterval]. Right after the start it saves sooner, changed or not,
// or a crash loop would never record the requests that it spends.
func (o *Owner) Run(ctx context.Context, hooks Hooks) error {
	o.hooks = hooks
	if o.tracker.Started() {
		if err := o.begin(); err != nil {
			return err
		}
	}
	saveGap := ingest.SaveInterval / 16
	gapEnds := time.After(saveGap) // nil once a save is allowed
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case job := <-o.jobs:
			if err := job(); err != nil {
				return err
			}
		case <-gapEnds:
			gapEnds = nil
		}
		if gapEnds != nil {
			continue
		}
		justStarted := saveGap < ingest.SaveInterval
		needsSave := justStarted || o.spendingUnsaved || o.tracker.Unsaved()
		if !needsSave || !o.tracker.Started() {
			o.tracker.Compact()
			continue
		}
		if err := o.Save(); err != nil {
			return err
		}
		saveGap = min(2*saveGap, ingest.SaveInterval)
		gapEnds = time.After(saveGap)
	}
}

// begin saves the position before anything is appended, and lets the backfill
// and the sweep start.
func (o *Owner) begin() error {
	defer close(o.started)
	o.planBackfill()
	return o.Save()
}

func (o *Owner) planBackfill() {
	if !o.opts.Backfill {
		return
	}
	o.tracker.PlanBackfill(o.opts.BackfillAfter)
	if b := o.tracker.Cursors().Backfill; b.To > 0 {
		o.opts.Monitor.Backfill(Progress(b))
		o.hooks.OnHistory()
	}
}

// Progress is a backfill's progress as the source's status shows it.
func Progress(b tracker.Backfill) status.Progress {
	return status.Progress{Done: b.Done - b.From, Total: b.To - b.From}
}

// Save writes a checkpoint. Other goroutines may call it once Run has returned.
func (o *Owner) Save() error {
	if !o.tracker.Started() {
		return nil
	}
	o.spendingUnsaved = false
	extras := tracker.Extras{Spending: o.opts.Budget.Spending()}
	watched := o.opts.Watched.Save()
	rereading := o.hooks.Rereading != nil && o.hooks.Rereading()
	if !rereading && !bytes.Equal(watched, o.savedWatched) {
		o.savedWatched = watched
		extras.Watched = watched
	}
	checkpoint, err := o.tracker.Checkpoint(extras)
	if err != nil {
		return err
	}
	return o.opts.Log.Save(checkpoint)
}

// store appends the records of changes.
func (o *Owner) store(changes []tracker.Change, flags category.Flags) error {
	if len(changes) == 0 {
		return nil
	}
	return o.opts.Log.Append(o.encoder.Encode(changes, flags, time.Now()), nil)
}

// stopIfReplaced turns the tracker's error into one that stops the source.
func (o *Owner) stopIfReplaced(err error) error {
	if _, ok := errors.AsType[*tracker.ReplacedError](err); !ok {
		return err
	}
	return ingest.Stopf("%s: %w, and its ids now mean other posts. Check the url; if it is right, "+
		"give this source a new name, which makes it a new source", o.opts.Forum, err)
}

// watchTopics tells the bus which topics are active.
func (o *Owner) watchTopics(posts []api.Post) {
	for i := range posts {
		if p := &posts[i]; p.TopicID != 0 && o.tracker.IsPublished(p.ID) {
			o.opts.Watched.Saw(p.TopicID, p.ID)
		}
	}
}
