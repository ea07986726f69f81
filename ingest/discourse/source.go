// Package discourse reads a Discourse forum with read access alone.
//
// One scan (scan.go) reads a range of ids, and one comparison with the ledger
// (compare.go) publishes the difference. Three tasks use them: the live scan,
// which the message bus wakes, the backfill, and the sweep. A new post goes
// through bus.go, live.go, scan.go, compare.go and normalise.go.
package discourse

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/schema"
)

// A Source reads one forum. It implements [ingest.Source].
type Source struct {
	config  Config
	monitor *ingest.Monitor
	// The client and its budget outlive a run, as the forum's limits do.
	client *client
	budget *budget
}

// New returns the source that c describes. It makes no request.
func New(c Config, m *ingest.Monitor) (*Source, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	client, err := newClient(c, m)
	if err != nil {
		return nil, err
	}
	m.Expect(schema.TypePost, schema.TypePostEdited, schema.TypePostRemoved, schema.TypePostRestored)
	return &Source{config: c, monitor: m, client: client, budget: client.transport.budget}, nil
}

// A run is the source from one recovery to the next.
type run struct {
	*Source
	normaliser normaliser
	health     health

	signals chan signal
	// These wake a task, and hold one wake-up at most.
	unsaved, history chan struct{}
	doubts           chan secondLook
	// begun is closed once there is a position.
	begun chan struct{}

	// ranked is set once the forum has shown a release from 3.3 on, and probed
	// once it has been asked. byID is set while it behaves like one from 3.4 on.
	ranked, probed, byID atomic.Bool
	// blind is set while the newest page is empty.
	blind atomic.Bool
	// pastTheEnd keeps a warning from repeating.
	pastTheEnd sync.Once

	// mu is never held during a request.
	mu  sync.Mutex
	log ingest.Log
	*state
	// strangers are recent ids that came back as other posts.
	strangers map[int64]bool
}

// Run implements [ingest.Source].
func (s *Source) Run(ctx context.Context, log ingest.Log) error {
	defer s.client.transport.base.CloseIdleConnections()
	r := &run{
		Source: s, log: log, state: newState(), strangers: map[int64]bool{},
		normaliser: normaliser{source: s.monitor.Origin.String(), base: s.client.public},
		health:     health{monitor: s.monitor, failing: map[string]bool{}},
		signals:    make(chan signal), doubts: make(chan secondLook, 1), begun: make(chan struct{}),
		unsaved: make(chan struct{}, 1), history: make(chan struct{}, 1),
	}
	if err := log.Recover(r.state); err != nil {
		return err
	}
	s.budget.resume(r.Budget)
	if r.started() {
		if err := r.begin(); err != nil {
			return err
		}
	}

	tasks, tasksCtx := errgroup.WithContext(ctx)
	for _, work := range []func(context.Context) error{
		r.listen,
		task{r, "live", true}.follow,
		task{r, "second look", false}.lookAgain,
		task{r, "backfill", false}.backfill,
		task{r, "sweep", false}.sweepOften,
		r.keepSaved,
	} {
		tasks.Go(guarded(tasksCtx, work))
	}
	if err := tasks.Wait(); err != nil || !r.started() {
		return err
	}
	return r.save()
}

// guarded makes a task's panic an error, and the end of ctx none.
func guarded(ctx context.Context, work func(context.Context) error) func() error {
	return func() error {
		if err := ingest.Contain(func() error { return work(ctx) }); !ended(ctx, err) {
			return err
		}
		return nil
	}
}

// begin saves the position before anything is appended, and starts the other tasks.
func (r *run) begin() error {
	defer close(r.begun)
	r.planBackfill()
	return r.save()
}

// locked runs do with the state to itself.
func (r *run) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *run) position() (id int64) {
	r.locked(func() { id = r.Position })
	return id
}

func (r *run) save() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Budget = r.budget.spending()
	return r.saveTo(r.log)
}

// keepSaved saves after each change, with a rest in between. At first it saves
// often and regardless, or a crash loop would never record what it spends.
func (r *run) keepSaved(ctx context.Context) error {
	_, err := receive(ctx, r.begun)
	for rest := ingest.SaveInterval / 16; err == nil; rest = min(2*rest, ingest.SaveInterval) {
		if err = retry.Sleep(ctx, rest); err == nil && rest == ingest.SaveInterval {
			_, err = receive(ctx, r.unsaved)
		}
		if err == nil {
			err = r.save()
		}
	}
	return err
}

// Seek implements [ingest.Source]. The position is a post id.
func (s *Source) Seek(log ingest.Log, position string) error {
	id, ok := parsePosition(position)
	if !ok {
		return fmt.Errorf("%q is no forum position: give the id of the post to continue after, or 0", position)
	}
	state := newState()
	if err := log.Recover(state); err != nil {
		return err
	}
	state.seek(id)
	return state.saveTo(log)
}
