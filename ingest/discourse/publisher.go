package discourse

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	// maxFlagAge is how old a category's flags may be when one of its posts is published.
	maxFlagAge = time.Minute
	// heldRetryInterval is how often the categories of held posts are asked for again.
	heldRetryInterval = 10 * time.Second
)

// A batch is posts on their way to the owner.
type batch struct {
	posts []api.Post
	// checkFlags asks for fresh flags even if no post has changed, to notice a
	// category that has become restricted.
	checkFlags bool
	// backfillThrough and stored are for the backfill: how far it has read, and
	// what to call once that is stored.
	backfillThrough int64
	stored          func(tracker.Backfill)
}

// The publisher hands posts to the owner together with their categories' flags.
// It keeps the ids of posts whose flags cannot be learned, until they can. It
// is safe for concurrent use.
type publisher struct {
	owner     *owner
	directory *category.Directory
	health    *health
	// released takes held posts whose flags are now known.
	released func(ids []int64)

	wake chan struct{}
	mu   sync.Mutex
	// held maps a post to its category. Posts that do not fit, or that a restart
	// forgets, are left to the sweep.
	held map[int64]int64
}

func newPublisher(o *owner, d *category.Directory, h *health, released func([]int64)) *publisher {
	return &publisher{owner: o, directory: d, health: h, released: released, wake: make(chan struct{}, 1), held: map[int64]int64{}}
}

// publish has the owner store what has changed in b. It may return before that
// is stored. It asks the forum for flags only if there is something to publish.
func (p *publisher) publish(ctx context.Context, b batch) (tracker.Outcome, error) {
	flags := datedFlags{flags: p.directory.Cached()}
	for refresh := b.checkFlags; ; refresh = true {
		var problem error
		if refresh {
			flags.flags, problem = p.directory.Flags(ctx, categoriesOf(b.posts))
			flags.checkedAt = time.Now()
		}
		outcome, accepted, err := p.owner.observe(ctx, b, flags)
		if err != nil {
			return outcome, err
		}
		if accepted {
			p.hold(outcome.Held, problem)
			return outcome, nil
		}
	}
}

func categoriesOf(posts []api.Post) (ids []int64) {
	for i := range posts {
		if post := &posts[i]; !post.Withdrawn && (post.Category != 0 || post.IsSound()) && !slices.Contains(ids, post.Category) {
			ids = append(ids, post.Category)
		}
	}
	return ids
}

func (p *publisher) hold(posts []*api.Post, problem error) {
	if len(posts) == 0 || problem == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.health.fail("categories", problem)
	for _, post := range posts {
		if len(p.held) < maxQueuedIDs {
			p.held[post.ID] = post.Category
		}
	}
	offer(p.wake, struct{}{})
}

// run asks again for the categories of held posts, for as long as there are any.
func (p *publisher) run(ctx context.Context) error {
	for {
		if _, err := receive(ctx, p.wake); err != nil {
			return err
		}
		if err := retry.Sleep(ctx, heldRetryInterval); err != nil {
			return err
		}
		flags, problem := p.directory.Flags(ctx, p.heldCategories())
		p.release(flags, problem)
	}
}

func (p *publisher) heldCategories() []int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Compact(slices.Sorted(maps.Values(p.held)))
}

func (p *publisher) release(flags category.Flags, problem error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var ids []int64
	for id, categoryID := range p.held {
		if flags.Verdict(categoryID) != category.Unknown {
			ids = append(ids, id)
			delete(p.held, id)
		}
	}
	p.released(ids)
	if len(p.held) == 0 {
		p.health.succeed("categories")
		return
	}
	if problem != nil {
		p.health.fail("categories", problem)
	}
	offer(p.wake, struct{}{})
}

// hiddenCategories returns those of ids that the forum no longer shows to this reader.
func (p *publisher) hiddenCategories(ctx context.Context, ids []int64) []int64 {
	p.directory.Expire()
	_, _ = p.directory.Flags(ctx, ids) // if this fails, the flags from before answer
	flags := p.directory.Cached()
	if _, listed := flags.Allowed(); !listed {
		return nil
	}
	return slices.DeleteFunc(ids, flags.Lists)
}
