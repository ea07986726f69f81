package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/feedgate/feedgate/internal/rawjson"
)

// PageSize is the most posts that a page holds.
const PageSize = 50

var errWrongPage = errors.New("the reply has later posts than were asked for: a proxy in front of the forum must pass the query string on")

// A Page is one reply of /posts.json.
type Page struct {
	// Before is the id that was asked for. It is zero for the newest page.
	Before int64
	// Posts are sorted by id.
	Posts []Post
	// IDs are in the order in which the forum listed them.
	IDs []int64
	// Lowest and Highest are among IDs, or zero if there are none.
	Lowest, Highest int64
	// Size is the reply's length in bytes.
	Size int
	// Date is the forum's clock.
	Date time.Time
	// ByIDFrom is set if the forum failed to serve the page, and its posts were
	// looked up by id instead. It is the lowest id that was asked for.
	ByIDFrom int64
}

// Has reports whether the page lists a post.
func (p Page) Has(id int64) bool { return slices.Contains(p.IDs, id) }

// ServedIDs returns a few of the page's posts that the forum should also serve by id.
// Up to release 3.3 a page also lists hidden posts, which it refuses by id.
func (p Page) ServedIDs() (ids []int64) {
	const enough = 3
	for i := len(p.Posts) - 1; i >= 0 && len(ids) < enough; i-- {
		if post := &p.Posts[i]; post.IsSound() && !post.Withdrawn {
			ids = append(ids, post.ID)
		}
	}
	return ids
}

// Page fetches the posts before an id, or with zero the newest.
func (c *Client) Page(ctx context.Context, before int64, policy Policy) (page Page, err error) {
	r := request{purpose: "read the newest posts of " + c.publicURL.String(), path: "/posts.json", policy: policy}
	if before > 0 {
		r.purpose = fmt.Sprintf("read the posts before %d of %s", before, c.publicURL)
		r.path = fmt.Sprintf("/posts.json?before=%d", before)
	}
	r.read = func(resp *http.Response, fetch uint64) error {
		body, err := c.readBody(resp)
		if err != nil {
			return err
		}
		page, err = ParsePage(body, before)
		if err != nil {
			return err
		}
		for i := range page.Posts {
			page.Posts[i].Fetch = fetch
		}
		date, _ := http.ParseTime(resp.Header.Get("Date"))
		page.Date = cmp.Or(date, time.Now())
		return nil
	}
	err = c.do(ctx, r)
	return page, err
}

// A listedPost is a post's fields and its place in the reply, from one pass over the bytes.
type listedPost struct {
	fields     postJSON
	start, end int64
}

// A postList refuses a list that is far longer than a page, before it has taken the memory.
type postList []listedPost

func (list *postList) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if token, err := dec.ReadToken(); err != nil || token.Kind() != '[' {
		return ErrNotDiscourse
	}
	*list = make(postList, 0, PageSize)
	for dec.PeekKind() != ']' {
		if len(*list) == 20*PageSize {
			return ErrNotDiscourse
		}
		*list = append(*list, listedPost{})
		if err := (*list)[len(*list)-1].decode(dec); err != nil {
			return err
		}
	}
	_, err := dec.ReadToken()
	return err
}

func (l *listedPost) decode(dec *jsontext.Decoder) (err error) {
	l.start = dec.InputOffset() // before any comma and space
	if dec.PeekKind() == '{' {
		err = json.UnmarshalDecode(dec, &l.fields)
	} else {
		err = dec.SkipValue()
	}
	l.end = dec.InputOffset()
	return err
}

// ParsePage decodes the reply to a request for the posts before an id.
func ParsePage(body []byte, before int64) (Page, error) {
	var reply struct {
		Posts postList `json:"latest_posts"`
	}
	if json.Unmarshal(body, &reply, rawjson.Lenient) != nil || reply.Posts == nil {
		return Page{}, ErrNotDiscourse
	}
	page := Page{Before: before, Size: len(body), Posts: make([]Post, 0, len(reply.Posts))}
	previous, tooHigh := before, 0
	for i := range reply.Posts {
		listed := &reply.Posts[i]
		post := listed.fields.post(bytes.TrimLeft(body[listed.start:listed.end], ", \t\r\n"))
		switch {
		case post.ID == 0:
			post.NextID = previous // the forum lists the newest first
		case before > 0 && post.ID > before:
			tooHigh++
		default:
			page.IDs = append(page.IDs, post.ID)
			previous = post.ID
		}
		page.Posts = append(page.Posts, post)
	}
	switch {
	case tooHigh > 1, tooHigh == 1 && len(page.Posts) == 1: // a single one among others is only that post's fault
		return Page{}, errWrongPage
	case len(page.IDs) > 0:
		page.Lowest = slices.Min(page.IDs)
		page.Highest = slices.Max(page.IDs)
	case len(page.Posts) > 1: // none of them has an id
		return Page{}, ErrNotDiscourse
	}
	SortPosts(page.Posts)
	return page, nil
}

// PageOf makes a page of the posts that were looked up by id, for the ids from
// `from` up to before.
func PageOf(posts []Post, from, before int64) Page {
	SortPosts(posts)
	page := Page{Before: before, Posts: posts, ByIDFrom: from, Date: time.Now()}
	for _, p := range slices.Backward(posts) {
		page.IDs = append(page.IDs, p.ID)
		page.Lowest = p.ID
		page.Highest = max(page.Highest, p.ID)
		page.Size += len(p.Original)
	}
	return page
}
