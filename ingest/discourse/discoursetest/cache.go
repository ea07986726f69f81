package discoursetest

import (
	"maps"
	"net/http"
	"time"
)

// cached is the anonymous cache's entry for a URL. The first request only marks it.
type cached struct {
	reply reply
	until time.Time
}

func (f *Forum) throughCache(url string, serve func() reply) reply {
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
	answer := serve()
	next := cached{until: now.Add(time.Minute)}
	if fresh && answer.status == http.StatusOK {
		next.reply = answer
		answer = answer.with("X-Discourse-Cached", "store")
	}
	f.cache[url] = next
	return answer
}
