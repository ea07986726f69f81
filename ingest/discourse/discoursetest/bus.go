package discoursetest

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	longPoll = 25 * time.Second
	backlog  = 100
)

// bus is the /latest channel of the message bus.
type bus struct {
	messages []row // the newest has the id last
	last     int
	news     chan struct{} // closed and replaced at each message
}

func (b *bus) publish(r row) {
	b.messages = append(b.messages[max(len(b.messages)-backlog+1, 0):], r)
	b.last++
	close(b.news)
	b.news = make(chan struct{})
}

// since returns the messages after position that a reader may see, and a
// status message if there is another position to take.
func (b *bus) since(position int, keyed bool) (messages []string, status string) {
	status = fmt.Sprintf(`{"global_id":-1,"message_id":-1,"channel":"/__status","data":{"/latest":%d}}`, b.last)
	if position < 0 || position > b.last {
		return []string{status}, ""
	}
	for i, r := range b.messages {
		if id := b.last - len(b.messages) + 1 + i; id > position && (keyed || r.category != RestrictedCategory) {
			position = id
			messages = append(messages, fmt.Sprintf(`{"global_id":%d,"message_id":%[1]d,"channel":"/latest","data":{"topic_id":%d,`+
				`"message_type":"latest","payload":{"bumped_at":"%s","category_id":%d,"archetype":"regular"}}}`,
				id, topicOf(r.id), stamp(r.created), r.category))
		}
	}
	if position == b.last {
		status = ""
	}
	return messages, status
}

// poll is called with f.mu held, and releases it while it waits. A message that
// the reader may not see does not end the wait; the next poll skips over it.
func (f *Forum) poll(r *http.Request, a access) reply {
	scoped := a == adminKey && (f.opts.ReadOnly || f.opts.ListOnly) // neither scope allows a POST
	if a == badKey || scoped || (f.opts.RateLimits && f.limits.byKey(a) > 0) {
		a = anonymous
	}
	switch {
	case f.faults.fire(BusDown):
		return webPage(http.StatusBadGateway)
	case a == anonymous && f.opts.LoginRequired:
		return reply{status: http.StatusForbidden, body: []byte("Invalid Access")}.with("Content-Type", "text/plain")
	}
	position, err := strconv.Atoi(r.PostForm.Get("/latest"))
	if err != nil {
		return reply{status: http.StatusOK, body: []byte("[]")}
	}
	messages, status := f.bus.since(position, a != anonymous)
	if status != "" {
		messages = append(messages, status)
	}
	timeout := time.After(longPoll)
	for waiting := !f.faults.fire(BusAtOnce); waiting && len(messages) == 0; {
		news := f.bus.news
		f.mu.Unlock()
		select {
		case <-news:
		case <-timeout:
			waiting = false
		case <-r.Context().Done():
			waiting = false
		}
		f.mu.Lock()
		messages, _ = f.bus.since(position, a != anonymous)
	}
	return reply{status: http.StatusOK, body: []byte("[" + strings.Join(messages, ",") + "]")}
}
