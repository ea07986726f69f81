package discourse

import (
	"context"
	"slices"
)

// settle finds out which of the missing posts are gone. Being on no page is no
// proof: so is a post in an unlisted topic, or on 3.3 a backdated one. What
// cannot be settled now is left to the next sweep.
func (t task) settle(ctx context.Context, missing []int64, neighbours []post) error {
	newest, err := t.page(ctx, 0)
	if err != nil {
		return err
	}
	if err := t.recogniseNewest(newest); err != nil {
		return err
	}
	if newest.highest > 0 {
		neighbours = newest.posts
	}
	var top, witness int64 // the witness is a post that is known to be visible
	for _, p := range neighbours {
		if top = max(top, p.id); !p.withdrawn && p.flaw == "" {
			witness = p.id
		}
	}
	if n, _ := slices.BinarySearch(missing, t.trustedUpTo(top)+1); n < len(missing) {
		t.monitor.Log.Warn("the newest posts are gone or changed, as after a restored backup; their removal waits for the next new post",
			"from", missing[n], "posts", len(missing)-n)
		missing = missing[:n]
	}
	for ids := range slices.Chunk(missing, 25) {
		read := t.client.transport.reads.Add(1)
		gone, err := t.confirm(ctx, ids, witness)
		if err != nil {
			return err
		}
		err = t.publish(func(b *batch) error {
			for _, id := range gone {
				if p := (&post{id: id, read: read}); b.ledger.get(id).standing == present && !b.outdated(p) {
					b.announce(p, removed)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// confirm returns the ids that are gone, ascending.
func (t task) confirm(ctx context.Context, ids []int64, witness int64) (gone []int64, err error) {
	fates := t.lookUp(ctx, ids)
	if len(fates[forbidden]) > 0 {
		// A key that was revoked just now is refused in the same words. The page
		// comes only once the key works.
		if _, err := t.page(ctx, 0); err != nil {
			return nil, err
		}
		fates[forbidden] = t.lookUp(ctx, fates[forbidden])[forbidden]
	}
	refused := slices.Concat(fates[notFound], fates[forbidden])
	switch {
	case len(refused) == 0:
	case witness == 0:
		refused, err = t.offPages(ctx, refused, witness)
	default:
		// A refusal means something only if the same request serves a visible post.
		if control := t.lookUp(ctx, []int64{witness}); len(control[notFound])+len(control[forbidden]) > 0 {
			refused, err = t.offPages(ctx, refused, witness)
		} else if len(control[served]) == 0 {
			refused = nil
		} else if n := len(fates[forbidden]); n > 0 {
			t.monitor.Log.Warn("published posts are now forbidden, and announced as removed; unless they were hidden or moved, "+
				"check that the account has not lost a group", "posts", n, "first", fates[forbidden][0])
		}
	}
	gone = slices.Concat(refused, fates[withdrawn])
	slices.Sort(gone)
	return gone, err
}

// lookUp sorts ids by their fate, and leaves out those that got no sound answer.
func (t task) lookUp(ctx context.Context, ids []int64) map[fate][]int64 {
	fates := map[fate][]int64{}
	for _, id := range ids {
		f, err := t.client.lookUp(ctx, id, t.urgent)
		if err == nil {
			fates[f] = append(fates[f], id)
		} else if ctx.Err() == nil {
			t.monitor.Log.Warn("cannot tell whether a post is gone; the next sweep asks again", "error", err)
		}
	}
	return fates
}

// offPages is for a key that may only list posts. It returns the ids whose
// absence from their own page is proof, which it is unless the page is full and
// ordered by time.
func (t task) offPages(ctx context.Context, ids []int64, witness int64) (gone []int64, err error) {
	byID := false
	if witness > 0 {
		p, err := t.page(ctx, witness)
		if err != nil {
			return nil, err
		}
		byID = !p.has(witness) // as in walk
	}
	for _, id := range ids {
		p, err := t.page(ctx, id+1)
		switch {
		case err != nil:
			return nil, err
		case p.has(id):
		case byID || len(p.posts) < pageSize:
			gone = append(gone, id)
		default:
			t.monitor.Log.Warn("cannot tell whether a post is gone or backdated: give the key the read-only scope", "post", id)
		}
	}
	return gone, nil
}
