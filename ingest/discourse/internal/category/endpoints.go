package category

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/feedgate/feedgate/internal/rawjson"
)

const (
	// pageSize is the length of a full page of /categories.json.
	pageSize = 20
	// idsPerRequest keeps a URL well inside what servers take.
	idsPerRequest = 200
	// maxRequests ends a listing of a forum that never runs out of pages.
	maxRequests = 1000
)

// A Getter makes requests to a forum. Its error means that no sound answer came.
type Getter interface {
	Get(ctx context.Context, path string, keyless bool) (status int, body []byte, err error)
}

// An unusableError is an answer that lists no categories. Another endpoint may.
type unusableError struct {
	reason string
	// lasting is set if the endpoint is likely to answer the same next time.
	lasting bool
	// notFound may only mean that none of the wanted categories is there.
	notFound bool
}

func (e unusableError) Error() string { return e.reason }

type wireCategory struct {
	ID         int64          `json:"id"`
	Parent     int64          `json:"parent_category_id"`
	Name       string         `json:"name"`
	Restricted *bool          `json:"read_restricted"`
	ChildIDs   []int64        `json:"subcategory_ids"`
	Children   []wireCategory `json:"subcategory_list"`
}

type wireReply struct {
	Categories []wireCategory `json:"categories"`
	Lazy       bool           `json:"lazy_load_categories"`
	List       struct {
		Categories []wireCategory `json:"categories"`
	} `json:"category_list"`
}

// A query is one attempt to learn of the wanted categories from one endpoint.
type query struct {
	getter  Getter
	keyless bool
	// wanted is empty if all are wanted.
	wanted []int64

	requests int
	found    map[int64]Category
	// parents maps each subcategory that a reply names to its parent.
	parents map[int64]int64
}

func (q *query) get(ctx context.Context, path string) (wireReply, error) {
	var reply wireReply
	q.requests++
	if q.requests > maxRequests {
		return reply, unusableError{reason: fmt.Sprintf("the list goes on after %d requests", maxRequests), lasting: true}
	}
	status, body, err := q.getter.Get(ctx, path, q.keyless)
	switch {
	case err != nil:
		return reply, err
	case status != http.StatusOK:
		return reply, unusableError{reason: fmt.Sprint("status ", status), lasting: status == http.StatusForbidden, notFound: status == http.StatusNotFound}
	case json.Unmarshal(body, &reply, rawjson.Lenient) != nil:
		return reply, unusableError{reason: "the reply is no list of categories"}
	}
	q.add(reply.Categories, 0)
	q.add(reply.List.Categories, 0)
	return reply, nil
}

func (q *query) add(categories []wireCategory, parent int64) {
	for _, w := range categories {
		// What is listed without a key is public. With a key, only the flag can say so.
		if w.ID > 0 && (q.keyless || w.Restricted != nil) {
			c := Category{ID: w.ID, Parent: w.Parent, Name: w.Name, Restricted: w.Restricted != nil && *w.Restricted}
			if c.Parent == 0 {
				c.Parent = max(parent, q.parents[w.ID])
			}
			q.found[w.ID] = c
		}
		for _, child := range w.ChildIDs {
			q.parents[child] = w.ID
		}
		q.add(w.Children, w.ID)
	}
}

// missing returns the wanted categories, or their ancestors, that are not found yet.
func (q *query) missing() (ids []int64) {
	for _, id := range q.wanted {
		if line, whole := lineage(q.found, id); !whole {
			ids = append(ids, line[len(line)-1])
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (q *query) satisfied() bool { return len(q.wanted) > 0 && len(q.missing()) == 0 }

// site reads /site.json, which lists all categories unless the forum loads them lazily.
func (q *query) site(ctx context.Context) error {
	reply, err := q.get(ctx, "/site.json")
	if err == nil && reply.Lazy {
		return unusableError{reason: "the forum loads its categories lazily", lasting: true}
	}
	return err
}

// find asks for the wanted categories by id, and then for their parents. A 404
// proves nothing: it means that none is shown, or that the release lacks the endpoint.
func (q *query) find(ctx context.Context) error {
	if len(q.wanted) == 0 {
		return unusableError{reason: "it lists only given ids"}
	}
	var asked []int64
	for {
		ids := slices.DeleteFunc(q.missing(), func(id int64) bool { return slices.Contains(asked, id) })
		if len(ids) == 0 {
			return nil
		}
		ids = ids[:min(len(ids), idsPerRequest)]
		params := make([]string, len(ids))
		for i, id := range ids {
			params[i] = fmt.Sprint("ids%5B%5D=", id)
		}
		if _, err := q.get(ctx, "/categories/find.json?"+strings.Join(params, "&")); err != nil {
			return err
		}
		asked = append(asked, ids...)
	}
}

// list reads /categories.json: the top categories, then the children that it only named.
func (q *query) list(ctx context.Context) error {
	if err := q.pages(ctx, ""); err != nil {
		return err
	}
	opened := map[int64]bool{}
	for !q.satisfied() {
		child, ok := q.nextUnlistedChild()
		if !ok {
			return nil
		}
		parent := q.parents[child]
		if opened[parent] {
			return unusableError{reason: fmt.Sprintf("it names the subcategory %d but does not list it", child)}
		}
		opened[parent] = true
		if err := q.pages(ctx, fmt.Sprint("&parent_category_id=", parent)); err != nil {
			return err
		}
	}
	return nil
}

// nextUnlistedChild returns a subcategory that was named and not listed, a wanted one if possible.
func (q *query) nextUnlistedChild() (child int64, ok bool) {
	for id := range q.parents {
		if _, found := q.found[id]; found {
			continue
		}
		if slices.Contains(q.wanted, id) {
			return id, true
		}
		child = max(child, id)
	}
	return child, child != 0
}

func (q *query) pages(ctx context.Context, filter string) error {
	var previousFirst int64
	for page := 1; !q.satisfied(); page++ {
		reply, err := q.get(ctx, fmt.Sprintf("/categories.json?include_subcategories=true&page=%d%s", page, filter))
		if err != nil {
			return err
		}
		// A forum that does not page its list ignores the number, and repeats itself.
		listed := reply.List.Categories
		if len(listed) < pageSize || listed[0].ID == previousFirst {
			break
		}
		previousFirst = listed[0].ID
	}
	return nil
}
