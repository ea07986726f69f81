// Package refresh reads known posts again, and publishes what has changed. It is
// the only code that takes a post's absence for its removal.
package refresh

import (
	"context"
	"slices"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/owner"
	"github.com/feedgate/feedgate/ingest/discourse/internal/reader"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

// A Refresh reads given posts again and publishes what has changed, removals
// included. It is how a bus message, a webhook, a refetch and a post that the
// sweep missed are all dealt with.
type Refresh struct {
	reader *reader.Reader
	// signalled is set if the forum, or a person, has said that these posts
	// changed. Otherwise a removal needs more care: the forum may have been
	// restored from a backup, or may have hidden a category.
	signalled bool
	// changed has the last change to each post, including the others on the same pages.
	changed map[int64]tracker.Kind
}

// Signalled returns a refresh of posts that the forum, or a person, says have changed.
func Signalled(r *reader.Reader) Refresh {
	f := Unsignalled(r)
	f.signalled = true
	return f
}

// Unsignalled returns a refresh of posts that only may have changed.
func Unsignalled(r *reader.Reader) Refresh {
	return Refresh{reader: r, changed: map[int64]tracker.Kind{}}
}

// Change returns the last change that the refresh made to a post, if any.
func (f Refresh) Change(id int64) tracker.Kind { return f.changed[id] }

// Posts refreshes ascending ids, with one page for all that it covers.
func (f Refresh) Posts(ctx context.Context, ids []int64) error {
	ids, err := owner.Ask(ctx, f.reader.Owner, func(t *tracker.Tracker) []int64 { return t.Reportable(ids) })
	if err != nil {
		return err
	}
	ids, err = f.newPosts(ctx, ids)
	for err == nil && len(ids) > 0 {
		ids, err = f.topPage(ctx, ids)
	}
	return err
}

// newPosts deals with the ids above the position, and returns the others. New
// Posts are published in order, so it reads all of them.
func (f Refresh) newPosts(ctx context.Context, ids []int64) (older []int64, err error) {
	cursors, err := f.reader.Owner.Cursors(ctx)
	first, _ := slices.BinarySearch(ids, cursors.Position+1)
	older = ids[:first]
	if err != nil || first == len(ids) || cursors.HistorySearch.Active() { // only the live scan can end that search
		return older, err
	}
	fetch := f.reader.NextFetch()
	newest, err := f.reader.NewestPage(ctx)
	if err != nil {
		return nil, err
	}
	f.reader.DistrustFlags()
	if _, err := f.reader.CatchUp(ctx, newest); err != nil {
		return nil, err
	}
	// A post can be deleted while the live scan is still publishing it.
	unlisted := slices.DeleteFunc(slices.Clone(ids[first:]), newest.Has)
	published, err := owner.Ask(ctx, f.reader.Owner, func(t *tracker.Tracker) []int64 {
		t.NoteGone(unlisted, fetch)
		return t.Published(ids[first:])
	})
	older = slices.Clone(older)
	for _, id := range published {
		f.changed[id] = tracker.Created
		if !newest.Has(id) {
			older = append(older, id)
		}
	}
	return older, err
}

// topPage refreshes the ids on the page of the highest, and returns the others.
func (f Refresh) topPage(ctx context.Context, ids []int64) (rest []int64, err error) {
	pager := f.reader.Pager
	top := ids[len(ids)-1]
	nearest, _ := slices.BinarySearch(ids, top-api.PageSize)
	fetch := f.reader.NextFetch()
	page, err := pager.PageAbove(ctx, ids[nearest]-1, top+1)
	if err != nil {
		return nil, err
	}
	posts := slices.DeleteFunc(slices.Clone(page.Posts), func(p api.Post) bool { return p.Place() > top })
	if err := f.publish(ctx, posts); err != nil {
		return nil, err
	}
	first, _ := slices.BinarySearch(ids, min(pager.CompleteFrom(page), top))
	absent := slices.DeleteFunc(slices.Clone(ids[first:]), page.Has)
	if len(absent) == 0 {
		return ids[:first], nil
	}
	conclusive, err := pager.ListsAll(ctx, page)
	if err == nil && !conclusive {
		absent, err = f.ByID(ctx, absent, page.ServedIDs())
	}
	if err != nil {
		return nil, err
	}
	if err := f.remove(ctx, absent, fetch, page.Highest); err != nil || conclusive {
		return ids[:first], err
	}
	// These were just looked up, so the sweep need not ask for them again.
	removed := slices.DeleteFunc(slices.Clone(absent), func(id int64) bool { return f.changed[id] != tracker.Removed })
	return ids[:first], f.reader.Owner.Tell(ctx, func(t *tracker.Tracker) { t.NoteAbsent(removed) })
}

func (f Refresh) publish(ctx context.Context, posts []api.Post) error {
	batch := owner.Batch{Posts: posts}
	doubtful, err := owner.Ask(ctx, f.reader.Owner, func(t *tracker.Tracker) bool { return t.LooksReplaced(posts) })
	if err != nil {
		return err
	}
	if doubtful {
		newest, err := f.reader.Pager.Page(ctx, 0)
		if err != nil {
			return err
		}
		batch.Newest = newest.Posts
	}
	outcome, err := f.reader.Publish(ctx, batch)
	f.note(outcome.Changes)
	return err
}

func (f Refresh) note(changes []tracker.Change) {
	for _, c := range changes {
		f.changed[c.Post.ID] = c.Kind
	}
}

// ByID looks up posts that a page may have left out although they are visible. It
// publishes what it finds, and returns the ids that are no visible post. A refusal
// counts only if the forum then serves one of visibleIDs in the same way.
func (f Refresh) ByID(ctx context.Context, ids, visibleIDs []int64) (absent []int64, err error) {
	r := f.reader
	lookup := r.NewLookup()
	var refused []int64
	for _, id := range ids {
		post, found, err := lookup.Read(ctx, id)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil:
			r.Log.Warn("cannot tell whether a post is there; the next sweep asks again", "error", err)
		case !found:
			refused = append(refused, id)
		case post.Withdrawn, post.ListedByOldReleases:
			absent = append(absent, id)
		default:
			if err := f.publish(ctx, []api.Post{post}); err != nil {
				return nil, err
			}
		}
	}
	if len(refused) > 0 {
		if works, _ := lookup.ServesAny(ctx, visibleIDs); !works {
			r.Log.Warn("cannot tell whether posts are gone or backdated: give the key the read-only scope", "posts", len(refused), "first", refused[0])
			refused = nil
		}
	}
	return slices.Sorted(slices.Values(append(absent, refused...))), ctx.Err()
}

// remove announces that ascending ids are gone. highestSeen is a visible post near them, or zero.
func (f Refresh) remove(ctx context.Context, ids []int64, fetch uint64, highestSeen int64) error {
	r := f.reader
	ids, err := owner.Ask(ctx, r.Owner, func(t *tracker.Tracker) []int64 {
		t.NoteGone(ids, fetch)
		return t.Published(ids)
	})
	if err != nil || len(ids) == 0 {
		return err
	}
	var hidden []int64
	if !f.signalled {
		if ids, err = f.withoutSuspectIDs(ctx, ids, highestSeen); err != nil || len(ids) == 0 {
			return err
		}
		if hidden, err = f.hiddenCategories(ctx, ids); err != nil {
			return err
		}
	}
	changes, err := r.Owner.Remove(ctx, ids, fetch, hidden)
	f.note(changes)
	return err
}

// withoutSuspectIDs leaves out the ids that a restored backup would lack.
func (f Refresh) withoutSuspectIDs(ctx context.Context, ids []int64, highestSeen int64) ([]int64, error) {
	newest, err := f.reader.NewestPage(ctx)
	if err != nil {
		return nil, err
	}
	removable, err := owner.Ask(ctx, f.reader.Owner, func(t *tracker.Tracker) int64 { return t.RemovableThrough(max(newest.Highest, highestSeen)) })
	n, _ := slices.BinarySearch(ids, removable+1)
	if err == nil && n < len(ids) {
		f.reader.Log.Warn("the newest posts are gone or changed, as after a restored backup; their removal waits for the next new post",
			"from", ids[n], "posts", len(ids)-n)
	}
	return ids[:n], err
}

// hiddenCategories returns the categories of these posts that are themselves gone.
func (f Refresh) hiddenCategories(ctx context.Context, ids []int64) ([]int64, error) {
	r := f.reader
	categories, err := owner.Ask(ctx, r.Owner, func(t *tracker.Tracker) []int64 { return t.PublishedCategories(ids) })
	if err != nil || len(categories) == 0 {
		return nil, err
	}
	hidden := r.HiddenCategories(ctx, categories)
	if len(hidden) > 0 {
		r.Log.Warn("the forum no longer shows these categories, and their posts are announced as removed; unless they were "+
			"deleted or restricted, check that the account has not lost a group", "categories", hidden)
	}
	return hidden, nil
}
