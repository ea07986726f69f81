package discourse

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest"
)

const (
	// maxStrangers recent ids that come back as other posts stop the source.
	maxStrangers = 3
	// maxVanished of the newest posts gone at once look like a restored backup.
	maxVanished = 10
)

// recognise checks that recent ids still mean the same posts. It needs r.mu.
func (r *run) recognise(posts []post) error {
	var same int64     // the highest id that is as remembered; a backup loses only the ids at the end
	var retimed string // staff can change the time of a topic's posts, which keep their text
	for i := range slices.Backward(posts) {
		p := &posts[i]
		switch known := r.recent.find(p.id); {
		case known == nil || p.created.IsZero() || known.created == (time.Time{}).UnixMilli():
		case known.created == p.created.UnixMilli():
			same = max(same, p.id)
		case known.hash == p.hash && (same > 0 || cmp.Or(retimed, p.topic.ID) == p.topic.ID):
			retimed = p.topic.ID
		default:
			r.strangers[p.id] = true
		}
	}
	if len(r.strangers) >= maxStrangers {
		return r.replaced(slices.Sorted(maps.Keys(r.strangers)))
	}
	maps.DeleteFunc(r.strangers, func(id int64, _ bool) bool { return id <= same })
	return nil
}

// recogniseNewest also notices a forum whose ids end below all the recent ones.
func (r *run) recogniseNewest(newest page) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Floor > newest.highest && newest.highest > 0 && r.recent.find(r.Floor) == nil {
		r.pastTheEnd.Do(func() {
			r.monitor.Log.Warn("the position is past the forum's newest post, and no post up to it will be published; "+
				"if that is a mistake, move it with `feedgate cursor set`", "position", r.Floor, "newest", newest.highest)
		})
	}
	prints := r.recent.prints
	if len(prints) == 0 || newest.highest >= prints[0].id {
		r.health.report("newest", nil)
		return r.recognise(newest.posts)
	}
	latest := slices.MaxFunc(prints, func(a, b fingerprint) int { return cmp.Compare(a.created, b.created) }).created
	var younger []int64
	for _, p := range newest.posts {
		if p.id > 0 && p.created.After(time.UnixMilli(latest)) {
			younger = append(younger, p.id)
		}
	}
	if len(younger) >= maxStrangers {
		return r.replaced(younger)
	}
	if newest.highest > 0 && len(prints) >= maxVanished {
		r.health.report("newest", fmt.Errorf("the forum's posts end at %d, below all the %d newest that it had: check the url and the "+
			"account's groups; if the forum was restored from a backup, give this source a new name", newest.highest, len(prints)))
	}
	return nil
}

func (r *run) replaced(ids []int64) error {
	return ingest.Stopf("posts %v of %s have other creation times than before: the forum was restored from a backup or replaced, "+
		"and its ids now mean other posts. Check the url; if it is right, give this source a new name, which makes it a new source",
		ids[:maxStrangers], r.client.public)
}

// trustedUpTo is the highest id whose absence may be taken for a removal, when
// the forum's posts end at top. The rest wait for a later post to show that the
// forum's ids were not wound back.
func (r *run) trustedUpTo(top int64) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.strangers) > 0 {
		return 0
	}
	vanished := 0
	for range r.ledger.present(top, maxID) {
		if vanished++; vanished == maxVanished {
			return top
		}
	}
	return maxID
}
