package discourse

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"time"
)

const (
	pageSize = 50
	// pageStep is how many ids below `before` a page covers on every release.
	pageStep = pageSize - 1
)

var errNotDiscourse = errors.New("the reply is not Discourse's JSON, but perhaps a web page or cut short: " +
	"check the url and its subfolder, and whether the forum needs a key")

// A page is one reply of /posts.json.
type page struct {
	// before is zero for the newest page.
	before int64
	// posts are oldest first.
	posts []post
	// lowest and highest are ids on the page, and middle is the highest in the
	// second half of the list.
	lowest, highest, middle int64
	size                    int
	// date is the forum's clock.
	date time.Time
}

func parsePage(reply io.Reader, before int64) (page, error) {
	p := page{before: before, posts: make([]post, 0, pageSize)}
	var last int64
	err := splitPosts(reply, func(e element) {
		post := parsePost(e)
		if id := post.id; id > 0 && (before == 0 || id <= before) {
			p.lowest, p.highest = min(cmp.Or(p.lowest, id), id), max(p.highest, id)
			if last = id; len(p.posts) >= pageSize/2 {
				p.middle = max(p.middle, id)
			}
		}
		post.near = cmp.Or(post.id, last)
		p.posts, p.size = append(p.posts, post), p.size+len(e.kept)
	})
	sortPosts(p.posts)
	return p, err
}

func sortPosts(posts []post) {
	slices.SortFunc(posts, func(a, b post) int { return cmp.Compare(a.id, b.id) })
}

// misplaced reports whether this is another page than was asked for. One post
// with too high an id among others is only that post's fault.
func (p page) misplaced() bool {
	n := len(p.posts)
	return p.before > 0 && n > 0 && p.posts[max(n-2, 0)].id > p.before
}

// ranked reports whether the page proves a release from 3.3 on, which lists the
// first 50 visible posts, however far down they are.
func (p page) ranked() bool { return p.lowest > 0 && p.lowest < cmp.Or(p.before, p.highest)-pageSize }

// edge is the lowest id from which the page is complete, and so the next
// `before` on the way down. The arguments are what the forum has proved so far.
func (p page) edge(ranked, byID bool) int64 {
	edge, step := p.lowest, int64(pageStep)
	switch {
	case len(p.posts) == 0 && ranked:
		return 0
	case len(p.posts) >= pageSize && p.highest-p.lowest >= pageSize && !byID:
		// Release 3.3 lists by creation time, so the last posts may be far older
		// ones whose time was moved forward.
		edge, step = cmp.Or(p.middle, p.highest), pageSize/2
	}
	if p.before == 0 {
		return edge
	}
	return min(cmp.Or(edge, p.before), p.before-step)
}

func (p page) has(id int64) bool {
	return slices.ContainsFunc(p.posts, func(p post) bool { return p.id == id })
}
