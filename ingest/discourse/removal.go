package discourse

import (
	"context"
	"slices"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

// removeIfGone finds out which of the missing posts are gone, and removes those.
// Being on no page is no proof: a post in an unlisted topic is on none either.
// What it cannot find out now is left to the next sweep.
func removeIfGone(ctx context.Context, r *reader, missing []int64, neighbours []api.Post) error {
	newest, err := r.pager.Page(ctx, 0)
	if err != nil {
		return err
	}
	if _, err := r.checkNewest(ctx, newest); err != nil {
		return err
	}
	if newest.Highest > 0 {
		neighbours = newest.Posts
	}
	var highest, visibleID int64
	for _, p := range neighbours {
		highest = max(highest, p.ID)
		if !p.Withdrawn && p.Flaw == "" {
			visibleID = p.ID
		}
	}
	removable, err := ask(ctx, r.owner, func(t *tracker.Tracker) int64 { return t.RemovableThrough(highest) })
	if err != nil {
		return err
	}
	if n, _ := slices.BinarySearch(missing, removable+1); n < len(missing) {
		r.log.Warn("the newest posts are gone or changed, as after a restored backup; their removal waits for the next new post",
			"from", missing[n], "posts", len(missing)-n)
		missing = missing[:n]
	}
	for ids := range slices.Chunk(missing, 25) {
		fetch := r.client.NextFetch()
		gone, err := confirmGone(ctx, r, ids, visibleID)
		if err != nil {
			return err
		}
		if err := r.owner.remove(ctx, gone, fetch); err != nil {
			return err
		}
	}
	return nil
}

// confirmGone returns, ascending, the ids that the forum says are gone. visibleID
// is any visible post, or zero.
func confirmGone(ctx context.Context, r *reader, ids []int64, visibleID int64) (gone []int64, err error) {
	answers := lookUp(ctx, r, ids)
	if len(answers[api.Forbidden]) > 0 {
		// A key that was revoked just now is refused in the same words. So wait
		// for a page, which comes only once the key works, and ask again.
		if _, err := r.pager.Page(ctx, 0); err != nil {
			return nil, err
		}
		answers[api.Forbidden] = lookUp(ctx, r, answers[api.Forbidden])[api.Forbidden]
	}
	gone = slices.Concat(answers[api.NotFound], answers[api.Forbidden])
	if len(gone) > 0 {
		// A refusal means something only if the same request serves a visible post.
		control := api.Forbidden
		if visibleID > 0 {
			control, err = r.client.LookUp(ctx, visibleID, api.Policy{Urgent: r.urgent})
		}
		switch {
		case err != nil, control == api.Withdrawn:
			gone, err = nil, nil
		case control != api.Served:
			gone, err = absentFromPages(ctx, r, gone, visibleID)
		case len(answers[api.Forbidden]) > 0:
			r.log.Warn("published posts are now forbidden, and announced as removed; unless they were hidden or moved, "+
				"check that the account has not lost a group", "posts", len(answers[api.Forbidden]), "first", answers[api.Forbidden][0])
		}
	}
	gone = append(gone, answers[api.Withdrawn]...)
	slices.Sort(gone)
	return gone, err
}

// lookUp groups ids by the forum's answer, and leaves out those that got none.
func lookUp(ctx context.Context, r *reader, ids []int64) map[api.Answer][]int64 {
	answers := map[api.Answer][]int64{}
	for _, id := range ids {
		answer, err := r.client.LookUp(ctx, id, api.Policy{Urgent: r.urgent})
		if err == nil {
			answers[answer] = append(answers[answer], id)
		} else if ctx.Err() == nil {
			r.log.Warn("cannot tell whether a post is gone; the next sweep asks again", "error", err)
		}
	}
	return answers
}

// absentFromPages is for a key that may list posts but not look one up.
func absentFromPages(ctx context.Context, r *reader, ids []int64, visibleID int64) ([]int64, error) {
	absent, unsure, err := r.pager.Absent(ctx, ids, visibleID)
	for _, id := range unsure {
		r.log.Warn("cannot tell whether a post is gone or backdated: give the key the read-only scope", "post", id)
	}
	return absent, err
}
