package discoursetest

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
)

const (
	pageSize = 50
	// topicPageSize is how many posts a topic serves unless they are named.
	topicPageSize = 20
)

// page serves /posts.json.
func (f *Forum) page(before int64, who reader) reply {
	top, bottom := before, int64(1)
	switch {
	case before <= 0:
		top = f.lastID
	case f.opts.Release == Current:
		top--
	}
	if f.opts.Release == V32 {
		bottom = top - pageSize + 1
	}
	byTime := f.opts.Release != Current
	var rows []row
	end, _ := f.search(top + 1)
	for i := end - 1; i >= 0 && f.rows[i].id >= bottom && len(rows) < pageSize; i-- {
		if r := f.rows[i]; f.listed(r, who) && (!byTime || !r.retimed) {
			rows = append(rows, r)
		}
	}
	if byTime {
		for _, id := range f.retimed {
			if r := f.mustFind(id); id >= bottom && id <= top && f.listed(*r, who) {
				rows = append(rows, *r)
			}
		}
		slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.created, a.created) })
	}
	rows = rows[:min(len(rows), pageSize)]
	if slices.ContainsFunc(rows, unrenderable) {
		return applicationError()
	}
	body := append(make([]byte, 0, f.pageBytes), `{"latest_posts":`...)
	body = f.renderAll(body, rows, view{reader: who, listed: true})
	f.pageBytes = min(len(body)*5/4, 1<<20)
	return success(append(body, '}'))
}

func unrenderable(r row) bool { return r.flaw == Unrenderable }

// single serves /posts/ID.json.
func (f *Forum) single(id int64, who reader) reply {
	i, ok := f.search(id)
	if !ok {
		return notFound()
	}
	r := f.rows[i]
	if answer, refused := f.refuse(r, who); refused {
		return answer
	}
	if unrenderable(r) {
		return applicationError()
	}
	return success(f.render(nil, r, view{reader: who}))
}

// viewTopic serves a topic with its first posts, or with those in post_ids[].
func (f *Forum) viewTopic(id int64, query url.Values, who reader) reply {
	t := f.topic(id)
	if answer, refused := f.refuse(row{topic: t}, who); refused {
		return answer
	}
	named := query["post_ids[]"]
	var stream []int64
	var rows []row
	for r := range f.postsOf(id) {
		if r.state == Pending || r.state == Deleted || r.state == Whisper && !who.staff {
			continue
		}
		stream = append(stream, r.id)
		if slices.Contains(named, strconv.FormatInt(r.id, 10)) || len(named) == 0 && len(rows) < topicPageSize {
			rows = append(rows, *r)
		}
	}
	switch {
	case len(stream) == 0:
		return notFound()
	case slices.ContainsFunc(rows, unrenderable):
		return applicationError()
	}
	archetype, deletedAt := "regular", "null"
	switch t.state {
	case Private:
		archetype = "private_message"
	case Deleted:
		deletedAt = `"` + stamp(f.mustFind(stream[0]).updated) + `"`
	}
	body := fmt.Appendf(nil, `{"id":%d,"title":"%s","slug":"%s","category_id":%d,"visible":%t,"archetype":"%s",`+
		`"deleted_at":%s,"post_stream":{"stream":%s,"posts":`,
		id, t.title(id), slugOf(t.title(id)), t.category, t.state != Unlisted, archetype, deletedAt, marshal(stream))
	body = f.renderAll(body, rows, view{reader: who, withoutRaw: query.Get("include_raw") != "true"})
	return success(append(body, "}}"...))
}
