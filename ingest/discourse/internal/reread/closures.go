package reread

import (
	"context"
	"slices"

	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/owner"
	"github.com/feedgate/feedgate/ingest/discourse/internal/reader"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

// closures removes the posts of categories that are no longer allowed. The ledger
// has each post's category, so that takes no request but the listing.
type closures struct {
	reader    *reader.Reader
	directory *category.Directory
	// emptied are the denied categories whose posts have been removed.
	emptied []int64
}

func (c *closures) remove(ctx context.Context) error {
	o := c.reader.Owner
	published, err := owner.Ask(ctx, o, (*tracker.Tracker).AllPublishedCategories)
	if err != nil {
		return err
	}
	// If the listing fails, no category is denied, and the sweep finds the posts.
	flags, _ := c.directory.Flags(ctx, slices.Concat(published, c.directory.Cached().Denied()))
	denied := flags.Denied()
	closed := slices.DeleteFunc(slices.Clone(denied), func(id int64) bool {
		return slices.Contains(c.emptied, id) && !slices.Contains(published, id)
	})
	c.emptied = denied
	fetch := c.reader.NextFetch()
	// Each slice is a job of its own, so that new posts are stored in between.
	for after := int64(0); len(closed) > 0; {
		slice, err := owner.Ask(ctx, o, func(t *tracker.Tracker) tracker.Slice { return t.InCategories(closed, after) })
		if err != nil || slice.Through == after {
			return err
		}
		if _, err := o.Remove(ctx, slice.IDs, fetch, closed); err != nil {
			return err
		}
		after = slice.Through
	}
	return nil
}
