package discoursetest

import (
	"net/http"
	"strconv"
	"strings"
)

// Counts are the requests that a forum has had, answered or refused.
type Counts struct{ Pages, Posts, Topics, Categories, Polls, KeyedPolls int }

// Requests returns the counts so far.
func (f *Forum) Requests() Counts {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts
}

type endpoint int

const (
	noEndpoint   endpoint = iota
	busPoll               // POST /message-bus/ID/poll
	postList              // /posts.json
	singlePost            // /posts/ID.json
	topicView             // /t/ID.json and /t/ID/posts.json
	siteInfo              // /site.json
	categoryList          // /categories.json
	categoryFind          // /categories/find.json
)

// endpointOf also returns the id in the path, if it has one.
func (f *Forum) endpointOf(r *http.Request) (endpoint, int64) {
	path, inside := strings.CutPrefix(r.URL.Path, f.opts.Subfolder+"/")
	first, rest, _ := strings.Cut(strings.TrimSuffix(path, ".json"), "/")
	id, _ := strconv.ParseInt(strings.TrimSuffix(rest, "/posts"), 10, 64)
	switch {
	case !inside:
	case r.Method == http.MethodPost && first == "message-bus" && strings.HasSuffix(rest, "/poll"):
		return busPoll, 0
	case path == "posts.json":
		return postList, 0
	case first == "posts":
		return singlePost, id
	case first == "t":
		return topicView, id
	case path == "site.json":
		return siteInfo, 0
	case path == "categories.json":
		return categoryList, 0
	case path == "categories/find.json":
		return categoryFind, 0
	}
	return noEndpoint, 0
}

func (c *Counts) add(e endpoint, a access) {
	switch e {
	case busPoll:
		c.Polls++
		if a != anonymous {
			c.KeyedPolls++
		}
	case postList:
		c.Pages++
	case singlePost:
		c.Posts++
	case topicView:
		c.Topics++
	default:
		c.Categories++
	}
}

// ServeHTTP serves the forum's posts, topics, categories and message bus.
func (f *Forum) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := r.ParseForm()
	var positions map[string]int
	if err == nil && r.Method == http.MethodPost {
		positions, err = readPositions(r)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	f.mu.Lock()
	answer := f.route(r, positions)
	f.mu.Unlock()
	switch {
	case answer.hang:
		<-r.Context().Done()
	case answer.stream != nil:
		answer.stream(w)
	default:
		answer.write(w)
	}
}

// route is what lies in front of the application: its proxy and middleware.
func (f *Forum) route(r *http.Request, positions map[string]int) reply {
	e, id := f.endpointOf(r)
	if e == noEndpoint {
		return webPage(http.StatusNotFound)
	}
	a := f.access(r)
	f.counts.add(e, a)
	if f.opts.RateLimits && a != adminKey {
		if wait := f.limits.byAddress(); wait > 0 {
			f.faults.fired[RateLimited]++
			return addressLimit(wait)
		}
	}
	if f.faults.fire(CrawlerSlowed) {
		if wait := f.limits.byCrawler(); wait > 0 {
			return crawlerLimit(wait)
		}
	}
	if e == busPoll {
		return f.startPoll(r, positions, a)
	}
	if a == anonymous && f.faults.fire(CrawlerBlocked) {
		return plainText(http.StatusForbidden, "Crawler is not allowed!")
	}
	if answer, ok := f.faults.answer(); ok {
		return answer
	}
	if a != anonymous && f.faults.fire(Downgrade) {
		return f.admit(r, e, id, anonymous).with("Set-Cookie", "dosp=1; Path=/")
	}
	answer := f.admit(r, e, id, a)
	if answer.status == http.StatusOK && f.faults.fire(Truncate) {
		answer.body = answer.body[:len(answer.body)/2]
	}
	return answer
}

// admit checks the request's key, and then serves it.
func (f *Forum) admit(r *http.Request, e endpoint, id int64, a access) reply {
	switch {
	case a == anonymous && f.opts.LoginRequired && f.opts.Release == V32:
		return webPage(http.StatusFound).with("Location", f.opts.Subfolder+"/login")
	case a == anonymous && f.opts.LoginRequired:
		return refusal(http.StatusForbidden, "not_logged_in")
	case a == anonymous:
		return f.throughCache(r.URL.RequestURI(), func() reply { return f.serve(r, e, id, reader{}) })
	case a == badKey, f.faults.fire(RevokedKey), a == adminKey && !f.inScope(e):
		return forbidden()
	}
	if f.opts.RateLimits {
		if wait := f.limits.byKey(a); wait > 0 {
			f.faults.fired[RateLimited]++
			return limitJSON(wait)
		}
	}
	return f.serve(r, e, id, f.reader(a))
}

func (f *Forum) serve(r *http.Request, e endpoint, id int64, who reader) reply {
	switch {
	case e == postList:
		before, _ := strconv.ParseInt(r.Form.Get("before"), 10, 64) // anything else means the newest page
		return f.page(before, who)
	case e == singlePost:
		return f.single(id, who)
	case e == topicView:
		return f.viewTopic(id, r.Form, who)
	case f.faults.fire(CategoriesDown):
		return applicationError()
	case e == siteInfo:
		return f.site(who)
	case e == categoryList:
		return f.listCategories(r.Form, who)
	}
	return f.findCategories(r.Form, who)
}
