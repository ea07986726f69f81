package reader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/owner"
	"github.com/feedgate/feedgate/ingest/discourse/internal/task"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	// heldRetryInterval is how often the categories of held posts are asked for again.
	heldRetryInterval = 10 * time.Second
	// heldSampleInterval is how often some held posts are read again although their
	// category is still unknown. They may have been moved or deleted.
	heldSampleInterval = 5 * time.Minute
	// maxHeld bounds the posts that are held back.
	maxHeld = 100_000
)

// The publisher hands posts to the owner together with their categories' flags.
// It keeps the ids of posts whose flags cannot be learned, until they can. It
// is safe for concurrent use.
type publisher struct {
	owner     *owner.Owner
	directory *category.Directory
	health    *health
	// released takes held posts whose flags are now known.
	released func(ids []int64)

	recheck *task.OnDemand

	mu sync.Mutex
	// held maps a post to its category. Posts that do not fit, or that a restart
	// forgets, are left to the sweep.
	held      map[int64]int64
	sampledAt time.Time
}

func newPublisher(opts Options, h *health) *publisher {
	p := &publisher{owner: opts.Owner, directory: opts.Directory, health: h, released: opts.OnRelease, held: map[int64]int64{}, sampledAt: time.Now()}
	p.recheck = opts.Tasks.OnDemand(p.recheckHeld)
	return p
}

// publish has the owner store what has changed in b. It may return before that
// is stored. It asks the forum for flags only if there is something to publish.
func (p *publisher) publish(ctx context.Context, b owner.Batch) (tracker.Outcome, error) {
	flags := owner.DatedFlags{Flags: p.directory.Cached()}
	for refresh := b.CheckFlags; ; refresh = true {
		var problem error
		if refresh {
			flags.Flags, problem = p.directory.Flags(ctx, CategoriesOf(b.Posts))
			flags.CheckedAt = time.Now()
		}
		outcome, accepted, err := p.owner.Observe(ctx, b, flags)
		if err != nil {
			return outcome, err
		}
		if accepted {
			p.hold(outcome.Held, problem)
			return outcome, nil
		}
	}
}

// CategoriesOf returns the categories whose flags decide whether posts are published.
func CategoriesOf(posts []api.Post) (ids []int64) {
	for i := range posts {
		if post := &posts[i]; !post.Withdrawn && !post.ListedByOldReleases && (post.Category != 0 || post.IsSound()) && !slices.Contains(ids, post.Category) {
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
		if len(p.held) < maxHeld {
			p.held[post.ID] = post.Category
		}
	}
	p.recheck.Wake()
}

// recheckHeld asks again for the categories of held posts.
func (p *publisher) recheckHeld(ctx context.Context) error {
	if err := retry.Sleep(ctx, heldRetryInterval); err != nil {
		return err
	}
	flags, problem := p.directory.Flags(ctx, p.heldCategories())
	p.release(flags, problem)
	return nil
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
	if time.Since(p.sampledAt) >= heldSampleInterval && !errors.Is(problem, category.ErrNoListing) {
		p.sampledAt = time.Now()
		p.released(p.takeSample())
	}
	p.recheck.Wake()
}

// takeSample forgets a few held posts, and returns them. The caller holds the lock.
func (p *publisher) takeSample() (ids []int64) {
	const size = 5
	for id := range p.held {
		ids = append(ids, id)
		delete(p.held, id)
		if len(ids) == size {
			break
		}
	}
	return ids
}

// hiddenCategories returns those of ids that the forum no longer shows to this reader.
func (p *publisher) hiddenCategories(ctx context.Context, ids []int64) []int64 {
	p.directory.Expire()
	_, _ = p.directory.Flags(ctx, ids) // if this fails, the flags from before answer
	flags := p.directory.Cached()
	if flags.Empty() {
		return nil
	}
	return slices.DeleteFunc(ids, flags.Lists)
}
