package discoursetest

import "net/http"

// access is the kind of key that a request has.
type access int

const (
	anonymous access = iota
	adminKey
	userKey
	badKey
)

// A reader is whom a reply is made for. A member may read restricted categories.
type reader struct{ keyed, member, staff bool }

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

func (f *Forum) reader(a access) reader {
	if a == anonymous {
		return reader{}
	}
	return reader{keyed: true, member: !f.faults.fire(LostGroup), staff: f.opts.Staff}
}

// inScope reports whether the admin key may use an endpoint.
func (f *Forum) inScope(e endpoint) bool {
	return !f.opts.ListOnly || e == postList || e == categoryList && f.opts.ListCategories || e == topicView && f.opts.ReadTopics
}

// listed reports whether /posts.json shows a post to a reader.
func (f *Forum) listed(r row, who reader) bool {
	if !who.member && f.categories[int(r.topic.category)].Restricted {
		return false
	}
	if r.is(Pending) || r.is(Deleted) || r.is(Private) || r.state == Whisper && !who.staff {
		return false
	}
	unusual := r.is(Unlisted) || r.state == Hidden || r.state == Whisper || r.state == SmallAction
	return !unusual || f.opts.Release != Current
}

// refuse returns the answer to a reader who may not fetch a post by its id.
func (f *Forum) refuse(r row, who reader) (reply, bool) {
	switch {
	case r.state == Pending, r.is(Deleted) && !who.staff:
		return notFound(), true
	case !who.member && f.categories[int(r.topic.category)].Restricted:
		return forbidden(), true
	case !who.staff && (r.state == Hidden || r.state == Whisper || r.is(Private)):
		return forbidden(), true
	}
	return reply{}, false
}
