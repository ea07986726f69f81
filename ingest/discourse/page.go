package discourse

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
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
	// lowest and highest are ids on the page, and last is the one listed last.
	lowest, highest, last int64
	size                  int
	// date is the forum's clock.
	date time.Time
}

// parsePage finds the ends of the posts before it parses any, so that one post
// of broken JSON does not take the others with it.
func parsePage(body []byte, before int64) (page, error) {
	p := page{before: before, size: len(body), posts: make([]post, 0, pageSize)}
	rest, ok := postList(body)
	for ok && !bytes.HasPrefix(rest, []byte("]")) {
		end, depth := valueEnd(rest)
		if end <= 0 || len(p.posts) == 20*pageSize {
			return page{}, errNotDiscourse
		}
		p.posts = append(p.posts, parsePost(bytes.TrimRight(rest[:end], space), depth))
		rest = bytes.TrimLeft(bytes.TrimPrefix(rest[end:], []byte(",")), space)
	}
	if !ok {
		return page{}, errNotDiscourse
	}
	beyond := 0
	for i := range p.posts {
		switch id := p.posts[i].id; {
		case before > 0 && id > before:
			beyond++
		case id > 0:
			p.lowest, p.highest, p.last = min(cmp.Or(p.lowest, id), id), max(p.highest, id), id
		}
		p.posts[i].near = cmp.Or(p.posts[i].id, p.last)
	}
	if beyond > 0 && p.last == 0 {
		return page{}, errors.New("the reply has later posts than were asked for: a proxy in front of the forum must pass the query string on")
	}
	sortPosts(p.posts)
	return p, nil
}

func sortPosts(posts []post) {
	slices.SortFunc(posts, func(a, b post) int { return cmp.Compare(a.id, b.id) })
}

const space = " \t\r\n"

// postList returns what follows the opening bracket of latest_posts.
func postList(body []byte) ([]byte, bool) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(body), lenient)
	if t, err := dec.ReadToken(); err != nil || t.Kind() != '{' {
		return nil, false
	}
	for {
		name, err := dec.ReadToken()
		if err != nil || name.Kind() != '"' {
			return nil, false
		}
		if name.String() == "latest_posts" {
			t, err := dec.ReadToken()
			return bytes.TrimLeft(body[dec.InputOffset():], space), err == nil && t.Kind() == '['
		}
		if dec.SkipValue() != nil {
			return nil, false
		}
	}
}

// valueEnd finds the comma or bracket that ends an array's element, or -1, and
// how deep the element nests. It looks at nothing but quotes and brackets.
func valueEnd(b []byte) (end, deepest int) {
	depth := 0
	for i := 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			for escaped := true; escaped; {
				n := bytes.IndexByte(b[i+1:], '"')
				if n < 0 {
					return -1, 0
				}
				i += 1 + n
				escaped = false
				for j := i - 1; b[j] == '\\'; j-- {
					escaped = !escaped
				}
			}
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			if depth--; depth < 0 {
				return i, deepest
			}
		case ',':
			if depth == 0 {
				return i, deepest
			}
		}
	}
	return -1, 0
}

// ranked reports whether the page proves a release from 3.3 on, which lists the
// first 50 visible posts, however far down they are.
func (p page) ranked() bool { return p.lowest > 0 && p.lowest < cmp.Or(p.before, p.highest)-pageSize }

// edge is the lowest id from which the page is complete, and so the next
// `before` on the way down.
func (p page) edge(ranked bool) int64 {
	edge, step := p.lowest, int64(pageStep)
	switch {
	case len(p.posts) == 0 && ranked:
		return 0
	case len(p.posts) >= pageSize:
		// Older releases cut by creation time, so a post with a later date can
		// have a far lower id than the cut, and takes another's place.
		edge, step = p.last, pageSize/2
	}
	if p.before == 0 {
		return edge
	}
	return min(cmp.Or(edge, p.before), p.before-step)
}

func (p page) has(id int64) bool {
	return slices.ContainsFunc(p.posts, func(p post) bool { return p.id == id })
}
