package discoursetest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const pageSize = 50

// Counts are the requests that a forum has had, answered or refused.
type Counts struct{ Pages, Posts, Polls, KeyedPolls int }

// Requests returns the counts so far.
func (f *Forum) Requests() Counts {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts
}

type access int

const (
	anonymous access = iota
	adminKey
	userKey
	badKey
)

type reply struct {
	status int
	header [][2]string
	body   []byte
	hang   bool
}

func (r reply) with(name, value string) reply {
	r.header = append(slices.Clip(r.header), [2]string{name, value})
	return r
}

func refusal(status int, errorType string) reply {
	return reply{status: status, body: fmt.Appendf(nil, `{"errors":["%s"],"error_type":"%s"}`, http.StatusText(status), errorType)}
}

// ServeHTTP serves /posts.json, /posts/ID.json, /site.json and the message bus.
func (f *Forum) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := r.ParseForm(); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	f.mu.Lock()
	answer := f.route(r)
	f.mu.Unlock()
	if answer.hang {
		<-r.Context().Done()
		return
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(answer.body)))
	for _, h := range answer.header {
		w.Header().Set(h[0], h[1])
	}
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body) // a client that left is not the forum's problem
}

func (f *Forum) route(r *http.Request) reply {
	path, inside := strings.CutPrefix(r.URL.Path, f.opts.Subfolder)
	a := f.access(r)
	isPoll := r.Method == http.MethodPost && strings.HasPrefix(path, "/message-bus/") && strings.HasSuffix(path, "/poll")
	switch {
	case !inside:
		return webPage(http.StatusNotFound)
	case isPoll:
		f.counts.Polls++
		if a != anonymous {
			f.counts.KeyedPolls++
		}
	case path == "/posts.json":
		f.counts.Pages++
	case strings.HasPrefix(path, "/posts/"):
		f.counts.Posts++
	case path != "/site.json":
		return webPage(http.StatusNotFound)
	}
	if f.opts.RateLimits {
		if wait := f.limits.byAddress(); wait > 0 {
			f.faults.fired[RateLimited]++
			return limitText(wait)
		}
	}
	if isPoll {
		return f.poll(r, a)
	}
	if answer, ok := f.faults.answer(); ok {
		return answer
	}
	if a != anonymous && f.faults.fire(Downgrade) {
		return f.read(r, path, anonymous).with("Set-Cookie", "dosp=1; Path=/")
	}
	answer := f.read(r, path, a)
	if answer.status == http.StatusOK && f.faults.fire(Truncate) {
		answer.body = answer.body[:len(answer.body)/2]
	}
	return answer
}

func (f *Forum) access(r *http.Request) access {
	admin, user := r.Header.Get("Api-Key"), r.Header.Get("User-Api-Key")
	switch {
	case admin == "" && user == "":
		return anonymous
	case admin != "" && admin == f.opts.APIKey:
		return adminKey
	case user != "" && user == f.opts.UserAPIKey:
		return userKey
	}
	return badKey
}

func (f *Forum) read(r *http.Request, path string, a access) reply {
	switch {
	case a == anonymous && f.opts.LoginRequired && f.opts.Release == V32:
		return webPage(http.StatusFound).with("Location", f.opts.Subfolder+"/login")
	case a == anonymous && f.opts.LoginRequired:
		return refusal(http.StatusForbidden, "not_logged_in")
	case a == badKey, a != anonymous && f.faults.fire(RevokedKey), a == adminKey && f.opts.ListOnly && path != "/posts.json":
		return refusal(http.StatusForbidden, "invalid_access")
	}
	if f.opts.RateLimits {
		if wait := f.limits.byKey(a); wait > 0 {
			f.faults.fired[RateLimited]++
			return limitJSON(wait)
		}
	}
	member := a != anonymous && !f.faults.fire(LostGroup)
	before, _ := strconv.ParseInt(r.Form.Get("before"), 10, 64) // anything else means the newest page
	switch {
	case path == "/site.json":
		return site(member)
	case path != "/posts.json":
		return f.single(path, member, a != anonymous && f.opts.Staff)
	case a == anonymous:
		return f.cachedPage(r.URL.RequestURI(), before)
	}
	return f.page(before, member)
}

func (f *Forum) listed(r row, member bool) bool {
	old := f.opts.Release != Current
	return (member || r.category != RestrictedCategory) && (r.state == Normal || old && (r.state == Hidden || r.state == Unlisted))
}

func (f *Forum) page(before int64, member bool) reply {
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
		if r := f.rows[i]; f.listed(r, member) && (!byTime || !r.retimed) {
			rows = append(rows, r)
		}
	}
	if byTime {
		for _, id := range f.retimed {
			if i, _ := f.search(id); id >= bottom && id <= top && f.listed(f.rows[i], member) {
				rows = append(rows, f.rows[i])
			}
		}
		slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.created, a.created) })
	}
	body := append(make([]byte, 0, f.pageBytes), `{"latest_posts":[`...)
	for i, r := range rows[:min(len(rows), pageSize)] {
		if i > 0 {
			body = append(body, ',')
		}
		body = f.render(body, r, true, f.counts.Pages)
	}
	f.pageBytes = min(len(body)*5/4, 1<<20)
	return reply{status: http.StatusOK, body: append(body, "]}"...)}
}

// cached is the anonymous cache's entry for a URL. The first request only marks it.
type cached struct {
	reply reply
	until time.Time
}

func (f *Forum) cachedPage(url string, before int64) reply {
	now := time.Now()
	if f.counts.Pages%1024 == 0 {
		maps.DeleteFunc(f.cache, func(_ string, c cached) bool { return now.After(c.until) })
	}
	old := f.cache[url]
	fresh := now.Before(old.until)
	if fresh && old.reply.body != nil {
		f.faults.fired[Cached]++
		return old.reply.with("X-Discourse-Cached", "true")
	}
	answer, next := f.page(before, false), cached{until: now.Add(time.Minute)}
	if fresh {
		next.reply, answer = answer, answer.with("X-Discourse-Cached", "store")
	}
	f.cache[url] = next
	return answer
}

func (f *Forum) single(path string, member, staff bool) reply {
	id, _ := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(path, "/posts/"), ".json"), 10, 64)
	i, ok := f.search(id)
	if !ok || f.rows[i].state == Pending || f.rows[i].state == Deleted && !staff {
		return refusal(http.StatusNotFound, "not_found")
	}
	if r := f.rows[i]; r.category == RestrictedCategory && !member || r.state == Hidden && !staff {
		return refusal(http.StatusForbidden, "invalid_access")
	}
	return reply{status: http.StatusOK, body: f.render(nil, f.rows[i], false, f.counts.Pages)}
}

func site(member bool) reply {
	var categories []string
	for i, name := range []string{"General", "Support", "Features", "Themes", "Site feedback"} {
		categories = append(categories, fmt.Sprintf(`{"id":%d,"name":"%s","read_restricted":false}`, i+1, name))
	}
	if member {
		categories = append(categories, fmt.Sprintf(`{"id":%d,"name":"Staff","read_restricted":true}`, RestrictedCategory))
	}
	return reply{status: http.StatusOK, body: []byte(`{"categories":[` + strings.Join(categories, ",") + "]}")}
}
