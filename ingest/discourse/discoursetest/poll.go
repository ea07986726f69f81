package discoursetest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	longPoll = 25 * time.Second
	// chunkEnd follows each array of a chunked reply.
	chunkEnd = "\r\n|\r\n"
)

// readPositions takes a poll's channels from a JSON body or a form.
func readPositions(r *http.Request) (map[string]int, error) {
	positions := map[string]int{}
	if strings.Contains(r.Header.Get("Content-Type"), "application/json") {
		if err := json.NewDecoder(r.Body).Decode(&positions); err != nil {
			return nil, err
		}
	}
	for name := range r.PostForm {
		positions[name], _ = strconv.Atoi(r.PostForm.Get(name)) // as in Ruby, anything else is 0
	}
	delete(positions, "__seq")
	_, err := io.Copy(io.Discard, r.Body) // net/http notices a closed connection only after the body's end
	return positions, err
}

// startPoll answers a poll at once, or returns a reply that holds it.
func (f *Forum) startPoll(r *http.Request, positions map[string]int, a access) reply {
	scoped := a == adminKey && (f.opts.ReadOnly || f.opts.ListOnly) // neither scope allows a POST
	if a == badKey || scoped || (f.opts.RateLimits && f.limits.byKey(a) > 0) {
		a = anonymous
	}
	switch {
	case f.faults.fire(BusDown):
		return webPage(http.StatusBadGateway)
	case f.faults.fire(BusOverloaded):
		return limitText(time.Duration(30+f.rand.IntN(120))*time.Second, "")
	case a == anonymous && f.opts.LoginRequired:
		return plainText(http.StatusForbidden, "Invalid Access")
	}
	who := f.reader(a)
	messages := f.bus.since(positions, who)
	chunked := r.Header.Get("Dont-Chunk") == ""
	if f.faults.fire(BusAtOnce) || !chunked && len(messages) > 0 {
		return success(array(messages))
	}
	p := &heldPoll{reader: who, positions: positions, wake: make(chan struct{}, 1)}
	f.bus.polls[p] = true
	buffered := chunked && f.faults.fire(BusBuffered)
	return reply{stream: func(w http.ResponseWriter) {
		defer f.endPoll(p)
		if chunked {
			f.streamChunks(w, r, p, messages, buffered)
		} else {
			f.sendFirstMessage(w, r, p)
		}
	}}
}

func (f *Forum) endPoll(p *heldPoll) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.bus.polls, p)
}

// await returns a held poll's next messages, or none once it is over.
func (f *Forum) await(r *http.Request, p *heldPoll, timeout <-chan time.Time) []string {
	for {
		select {
		case <-p.wake:
		case <-timeout:
			return nil
		case <-r.Context().Done():
			return nil
		}
		f.mu.Lock()
		messages := p.waiting
		p.waiting = nil
		f.mu.Unlock()
		if len(messages) > 0 {
			return messages
		}
	}
}

func (f *Forum) sendFirstMessage(w http.ResponseWriter, r *http.Request, p *heldPoll) {
	messages := f.await(r, p, time.After(longPoll))
	success(array(messages[:min(len(messages), 1)])).write(w)
}

// streamChunks sends the backlog, then each message by itself, and an empty array at the end.
func (f *Forum) streamChunks(w http.ResponseWriter, r *http.Request, p *heldPoll, backlog []string, buffered bool) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	var unsent bytes.Buffer
	flush := func() {
		_, _ = unsent.WriteTo(w) // a client that left is not the forum's problem
		_ = http.NewResponseController(w).Flush()
	}
	defer flush()
	send := func(messages ...string) {
		unsent.Write(array(messages))
		unsent.WriteString(chunkEnd)
		if !buffered {
			flush()
		}
	}
	send(backlog...)
	timeout := time.After(longPoll)
	for messages := f.await(r, p, timeout); messages != nil; messages = f.await(r, p, timeout) {
		for _, m := range messages {
			send(m)
		}
	}
	send()
}

func array(values []string) []byte { return []byte("[" + strings.Join(values, ",") + "]") }
