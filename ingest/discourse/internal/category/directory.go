package category

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/internal/task"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	// nameAge is how long a listing serves a rule that needs no flags.
	nameAge = time.Hour
	// namePatience is how long a post waits for a listing that can add only its category's name.
	namePatience = 500 * time.Millisecond
)

// ErrNoListing is in the error of [Directory.Flags] if the posts are worth waiting for.
var ErrNoListing = errors.New("the listing fails")

// A Directory keeps what is known of a forum's categories, and asks again when
// that is too old. It is safe for concurrent use.
type Directory struct {
	rule   Rule
	maxAge time.Duration
	lister *Lister
	// listings alone uses lister and backoff.
	listings *task.OnDemand
	backoff  retry.Backoff

	mu sync.Mutex
	// known is replaced, never changed, as Flags share it.
	known map[int64]Category
	// asked is when the listing that last settled an id began, also if it lacked the id.
	asked map[int64]time.Time
	// expiries counts the calls of Expire.
	expiries int
	// listingDue is set until a listing has succeeded, or the forum has refused one for good.
	listingDue bool
	// next is the listing that has not begun yet.
	next *round
	// failure is the last listing's error. It is the answer until retryAt.
	failure error
	retryAt time.Time
}

// A round is one listing, which all who wait for it share.
type round struct {
	wanted map[int64]bool
	done   chan struct{}
}

func newRound() *round { return &round{wanted: map[int64]bool{}, done: make(chan struct{})} }

// NewDirectory returns a directory whose flags are at most maxAge old.
func NewDirectory(getter Getter, rule Rule, maxAge time.Duration, tasks *task.Group) *Directory {
	if !rule.strict() {
		maxAge = nameAge
	}
	lister := NewLister(getter, rule.HasKey)
	lister.keylessFirst = rule.SpareKey && rule.publicOnly()
	d := &Directory{
		rule: rule, maxAge: maxAge, lister: lister, backoff: retry.Backoff{Min: time.Second, Max: min(max(maxAge, time.Second), time.Minute)},
		asked: map[int64]time.Time{}, next: newRound(), listingDue: true,
	}
	d.listings = tasks.OnDemand(d.list)
	return d
}

// Cached returns the last flags, which may be old or empty. It makes no request.
func (d *Directory) Cached() Flags {
	d.mu.Lock()
	defer d.mu.Unlock()
	return Flags{rule: d.rule, known: d.known, listingDue: d.listingDue}
}

// Expire says that a category has changed, so the next call of Flags asks the forum.
func (d *Directory) Expire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.expiries++
	clear(d.asked)
}

// Distrust says that there are new posts that the bus did not announce. The bus
// takes most keys for none. It then withholds both the news that a category turned
// restricted and that of the posts in it.
func (d *Directory) Distrust() {
	if d.rule.HasKey && !d.rule.Restricted.All {
		d.Expire()
	}
}

// Flags returns flags on which posts in the given categories may be published
// now. Call it after reading those posts. It asks the forum only if it must. The
// error, if any, says why a verdict is [Unknown], and the flags are still valid.
func (d *Directory) Flags(ctx context.Context, ids []int64) (Flags, error) {
	oldest := time.Now().Add(-d.maxAge)
	var impatient <-chan time.Time
	if !d.rule.strict() && !d.rule.filters() {
		impatient = time.After(namePatience)
	}
	for {
		done := d.request(ids, oldest)
		if done == nil {
			return d.answer(ids, oldest)
		}
		select {
		case <-done:
		case <-impatient:
			return d.answer(ids, oldest)
		case <-ctx.Done():
			return Flags{rule: d.rule, listingDue: true}, ctx.Err()
		}
	}
}

// request asks for a listing and returns what to wait on, or nil if there is no use in one.
func (d *Directory) request(ids []int64, oldest time.Time) <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	stale := func(id int64) bool {
		line, _ := lineage(d.known, id)
		return id > 0 && slices.ContainsFunc(line, func(id int64) bool { return d.asked[id].Before(oldest) })
	}
	if !slices.ContainsFunc(ids, stale) || time.Now().Before(d.retryAt) {
		return nil
	}
	for _, id := range ids {
		if id > 0 {
			d.next.wanted[id] = true
		}
	}
	d.listings.Wake()
	return d.next.done
}

func (d *Directory) answer(ids []int64, oldest time.Time) (Flags, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fresh := d.known
	if d.rule.strict() {
		fresh = maps.Clone(d.known)
		maps.DeleteFunc(fresh, func(id int64, _ Category) bool { return d.asked[id].Before(oldest) })
	}
	flags := Flags{rule: d.rule, known: fresh, listingDue: d.listingDue}
	i := slices.IndexFunc(ids, func(id int64) bool { return flags.Verdict(id) == Unknown })
	if i < 0 {
		return flags, nil
	}
	return flags, d.explain(ids[i], fresh[ids[i]])
}

func (d *Directory) explain(id int64, c Category) error {
	const held = "posts in category %d are held back"
	switch {
	case id <= 0:
		return errors.New("posts that name no category are held back: set categories.restricted to true if they may be published")
	case c.Unlisted:
		return fmt.Errorf(held+", as the key may not list its parent: give the key the read-only scope, "+
			"or name the category in categories.include or categories.exclude", id)
	case d.failure != nil && !d.rule.HasKey:
		return fmt.Errorf(held+", as the filter depends on its parent, and %w: %w", id, ErrNoListing, d.failure)
	case d.failure != nil && (d.listingDue || len(d.rule.Include) == 0):
		return fmt.Errorf(held+", as it may be restricted, and %w: %w: if this lasts, give the key the read-only scope", id, ErrNoListing, d.failure)
	case d.failure != nil: // for good, but the ids in Include need no listing
		return fmt.Errorf(held+", as it may be restricted: %w: if this lasts, give the key the read-only scope", id, d.failure)
	}
	return fmt.Errorf(held+", as the forum does not list it or its parent: name it in categories.include or categories.exclude", id)
}

// list makes the listing that Flags has asked for.
func (d *Directory) list(ctx context.Context) error {
	r, expiries := d.begin()
	defer close(r.done)
	if len(r.wanted) == 0 {
		return nil
	}
	began := time.Now()
	listing, err := d.lister.List(ctx, slices.Sorted(maps.Keys(r.wanted)))
	if err != nil {
		d.lister.Forget() // someone may be changing the key's scope just now
		d.fail(err, d.backoff.Next())
		return nil
	}
	d.backoff.Reset()
	d.learn(listing, began, expiries)
	return nil
}

// begin takes the next round, and the number of expiries that it comes after.
func (d *Directory) begin() (*round, int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.next
	d.next = newRound()
	return r, d.expiries
}

func (d *Directory) fail(err error, wait time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = err
	unusable, _ := errors.AsType[unusableError](err)
	d.listingDue = !unusable.lasting
	d.retryAt = time.Now().Add(wait)
}

func (d *Directory) learn(listing Listing, began time.Time, expiries int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = nil
	d.listingDue = false
	known := map[int64]Category{}
	maps.Copy(known, d.known)
	for _, id := range listing.Missing {
		delete(known, id)
	}
	maps.Copy(known, listing.Categories)
	d.known = known
	if expiries != d.expiries {
		return // the listing may be older than the change
	}
	for id := range listing.Categories {
		d.asked[id] = began
	}
	for _, id := range listing.Missing {
		d.asked[id] = began
	}
}
