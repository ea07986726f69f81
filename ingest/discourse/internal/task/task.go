// Package task runs the goroutines of one source.
package task

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
)

// A Group is goroutines that all end when one of them fails or panics.
type Group struct {
	ctx        context.Context
	goroutines *errgroup.Group
}

// NewGroup returns a group that also ends with ctx.
func NewGroup(ctx context.Context) *Group {
	goroutines, ctx := errgroup.WithContext(ctx)
	return &Group{ctx: ctx, goroutines: goroutines}
}

// Go starts work. Once Wait has been called, only the group's own goroutines may call it.
func (g *Group) Go(work func(context.Context) error) {
	g.goroutines.Go(func() error {
		err := ingest.Contain(func() error { return work(g.ctx) })
		if g.ctx.Err() != nil && (errors.Is(err, g.ctx.Err()) || errors.Is(err, context.Cause(g.ctx))) {
			return nil
		}
		return err
	})
}

// Wait waits for all goroutines, and returns the first failure. The end of the context is none.
func (g *Group) Wait() error { return g.goroutines.Wait() }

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
// It may call [Group.Go], so the same rule holds for its callers.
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
