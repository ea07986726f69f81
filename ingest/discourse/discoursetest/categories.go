package discoursetest

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
)

// RestrictedCategory needs a key. A new forum's public categories are 1 to 5.
const RestrictedCategory = 9

const (
	categoriesPerPage = 20
	// lazyChildren is how many subcategories a lazily loaded list adds to each category.
	lazyChildren = 5
	// manyCategories is the number above which the list is paged even without lazy loading.
	manyCategories = 1000
)

// A Category is one of the forum's categories. Its flag is its own, whatever its parent's is.
type Category struct {
	ID         int    `json:"id"`
	Parent     int    `json:"parent_category_id,omitzero"`
	Name       string `json:"name"`
	Restricted bool   `json:"read_restricted"`
}

func defaultCategories() map[int]Category {
	categories := map[int]Category{RestrictedCategory: {ID: RestrictedCategory, Name: "Staff", Restricted: true}}
	for i, name := range []string{"General", "Support", "Features", "Themes", "Site feedback"} {
		categories[i+1] = Category{ID: i + 1, Name: name}
	}
	return categories
}

// SetCategory creates or replaces a category. It is announced to those who may now read it.
func (f *Forum) SetCategory(c Category) {
	f.mu.Lock()
	defer f.mu.Unlock()
	event := "category_created"
	if _, ok := f.categories[c.ID]; ok {
		event = "category_updated"
	}
	if c.Name == "" {
		c.Name = categoryName(c.ID)
	}
	f.categories[c.ID] = c
	f.announceCategory(c)
	f.queueWebhook(event, string(marshal(c)))
}

// DeleteCategory deletes a category, which Discourse allows only once it has no topics.
func (f *Forum) DeleteCategory(id int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.ContainsFunc(f.rows, func(r row) bool { return int(r.topic.category) == id && !r.is(Deleted) }) {
		panic(fmt.Sprintf("discoursetest: category %d still has topics", id))
	}
	f.queueWebhook("category_destroyed", string(marshal(f.categories[id])))
	delete(f.categories, id)
	f.publish("/categories", fmt.Sprintf(`{"deleted_categories":[%d]}`, id), everyone)
}

// ensureCategory makes a public category for an id that a test uses without creating it.
func (f *Forum) ensureCategory(id int) {
	if _, ok := f.categories[id]; !ok {
		f.categories[id] = Category{ID: id, Name: categoryName(id)}
	}
}

func categoryName(id int) string { return fmt.Sprint("Category ", id) }

// categoriesFor returns, by id, the categories that a reader sees and that keep accepts.
func (f *Forum) categoriesFor(who reader, keep func(Category) bool) []Category {
	found := []Category{}
	for _, id := range slices.Sorted(maps.Keys(f.categories)) {
		if c := f.categories[id]; (who.member || !c.Restricted) && keep(c) {
			found = append(found, c)
		}
	}
	return found
}

type categoriesReply struct {
	Categories []Category `json:"categories"`
	Lazy       bool       `json:"lazy_load_categories,omitzero"`
}

// site serves /site.json. With lazy loading it has only the categories in the
// reader's sidebar, which here is the first one.
func (f *Forum) site(who reader) reply {
	lazy := f.opts.LazyCategories
	shown := f.categoriesFor(who, func(c Category) bool { return !lazy || who.keyed && c.ID == 1 })
	return success(marshal(categoriesReply{Categories: shown, Lazy: lazy}))
}

// findCategories serves /categories/find.json.
func (f *Forum) findCategories(query url.Values, who reader) reply {
	found := f.categoriesFor(who, func(c Category) bool { return slices.Contains(query["ids[]"], strconv.Itoa(c.ID)) })
	if len(found) == 0 {
		return notFound()
	}
	return success(marshal(categoriesReply{Categories: found}))
}

type listedCategory struct {
	Category
	ChildIDs []int            `json:"subcategory_ids"`
	Children []listedCategory `json:"subcategory_list,omitzero"`
}

// listCategories serves /categories.json: the top categories, or the children of parent_category_id.
func (f *Forum) listCategories(query url.Values, who reader) reply {
	parent, _ := strconv.Atoi(query.Get("parent_category_id"))
	page, _ := strconv.Atoi(query.Get("page"))
	if c, ok := f.categories[parent]; parent != 0 && (!ok || c.Restricted && !who.member) {
		return notFound()
	}
	listed := f.childrenOf(parent, who, query.Get("include_subcategories") == "true")
	size := len(listed)
	if f.opts.LazyCategories || len(f.categories) > manyCategories {
		size = categoriesPerPage
	}
	start := min((max(page, 1)-1)*size, len(listed))
	listed = listed[start:min(start+size, len(listed))]
	return success(fmt.Appendf(nil, `{"category_list":{"categories":%s}}`, marshal(listed)))
}

func (f *Forum) childrenOf(parent int, who reader, nested bool) []listedCategory {
	listed := []listedCategory{}
	for _, c := range f.categoriesFor(who, func(c Category) bool { return c.Parent == parent }) {
		children := f.childrenOf(c.ID, who, nested)
		entry := listedCategory{Category: c, ChildIDs: []int{}}
		for _, child := range children {
			entry.ChildIDs = append(entry.ChildIDs, child.ID)
		}
		if f.opts.LazyCategories {
			children = children[:min(len(children), lazyChildren)]
		}
		if nested {
			entry.Children = children
		}
		listed = append(listed, entry)
	}
	return listed
}
