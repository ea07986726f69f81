// Package task runs the goroutines of one source.
package task

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
)

// A Group is goroutines that all end when one of them fails or panics. It is safe
// for concurrent use.
type Group struct {
	ctx        context.Context
	cancel     context.CancelFunc
	goroutines *errgroup.Group
	// mu keeps a goroutine from starting once Run waits for the others.
	mu sync.Mutex
}

// NewGroup returns a group that also ends with ctx. Call [Group.Run] on it.
func NewGroup(ctx context.Context) *Group {
	ctx, cancel := context.WithCancel(ctx)
	goroutines, ctx := errgroup.WithContext(ctx)
	return &Group{ctx: ctx, cancel: cancel, goroutines: goroutines}
}

// Go starts work, unless the group has ended.
func (g *Group) Go(work func(context.Context) error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() == nil {
		g.goroutines.Go(func() error { return g.call(work) })
	}
}

// Run does work on the caller's goroutine, and then ends the group and waits for
// it. It returns the first failure. The end of the context is none.
func (g *Group) Run(work func(context.Context) error) error {
	err := g.call(work)
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	return cmp.Or(err, g.goroutines.Wait())
}

func (g *Group) call(work func(context.Context) error) error {
	err := ingest.Contain(func() error { return work(g.ctx) })
	if g.ctx.Err() != nil && (errors.Is(err, g.ctx.Err()) || errors.Is(err, context.Cause(g.ctx))) {
		return nil
	}
	return err
}

// After starts work once a delay has passed, unless the group has ended by then.
func (g *Group) After(delay time.Duration, work func(context.Context) error) {
	ready := make(chan func() bool, 1)
	timer := time.AfterFunc(delay, func() {
		unregister := <-ready
		unregister()
		g.Go(work)
	})
	ready <- context.AfterFunc(g.ctx, func() { timer.Stop() })
}

// An OnDemand is work that has a goroutine only while there is something to do.
// One process may read a thousand forums, and most of them are idle.
type OnDemand struct {
	group *Group
	work  func(context.Context) error

	mu           sync.Mutex
	running, due bool
}

// OnDemand returns work that waits for [OnDemand.Wake].
func (g *Group) OnDemand(work func(context.Context) error) *OnDemand {
	return &OnDemand{group: g, work: work}
}

// Wake has the work run once more: now, or after its present run. It never blocks.
func (d *OnDemand) Wake() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.due = true
	if !d.running {
		d.running = true
		d.group.Go(d.runWhileDue)
	}
}

func (d *OnDemand) runWhileDue(ctx context.Context) error {
	for ctx.Err() == nil && d.takeDue() {
		if err := d.work(ctx); err != nil {
			return err
		}
	}
	return nil
}

// takeDue reports whether a run is due. If not, the goroutine must end.
func (d *OnDemand) takeDue() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.running = d.due
	d.due = false
	return d.running
}

// Offer sends v unless a value is waiting already.
func Offer[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}

// Receive waits for a value, or for the end of ctx.
func Receive[T any](ctx context.Context, c <-chan T) (v T, err error) {
	select {
	case v = <-c:
	case <-ctx.Done():
	}
	return v, ctx.Err()
}
