// Package vendors has a mock of each provider that feedgate has a profile for.
// The mocks follow the providers' docs and SDKs. None was recorded from a live feed.
package vendors

import (
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"
)

// Options configure a [Mock].
type Options struct {
	// Provider is a value of the config key of that name.
	Provider string
	// Token is the only key that the mock accepts.
	Token string
	// Backfill lets the key use X's backfill_minutes, as an Enterprise account may.
	Backfill bool
}

// Stats counts what a mock's clients did.
type Stats struct {
	Connections int
	// BadKeys, Busy and BadBackfills count refused dials: for the key, for its
	// limit of one connection, and for a backfill that it may not ask for.
	BadKeys, Busy, BadBackfills int
	// Backfills counts the connections that began with a backfill.
	Backfills int
}

// A dialect is what differs between providers.
type dialect struct {
	// serve takes one request, in the provider's transport.
	serve func(*Mock, http.ResponseWriter, *http.Request)
	// post has a new post's frames.
	post func(Post) []string
	// deletion is nil if the provider tells of none.
	deletion  func(Post) string
	keepAlive string
	// hasCounts is true if the frames tell a post's likes.
	hasCounts bool
}

var dialects = map[string]dialect{
	"x-filtered-stream": xFilteredStream,
	"x-activity":        xActivity,
	"twitterapi.io":     twitterAPI,
	"tweetstream":       tweetStream,
	"1322":              feed1322,
}

// A Mock is one provider's feed, for one key. It is safe for concurrent use.
type Mock struct {
	opts    Options
	dialect dialect

	mu    sync.Mutex
	log   []sentFrame
	posts map[string]Post
	stats Stats
	// client is nil while the key has no connection, and freedAt is when it lost the last.
	client  *client
	freedAt time.Time
}

type sentFrame struct {
	text string
	at   time.Time
}

// A client is the key's one connection.
type client struct {
	next    int // its place in the log
	wake    chan struct{}
	dropped chan struct{}
}

// New returns a mock, which is an [http.Handler] on any path.
func New(opts Options) (*Mock, error) {
	d, ok := dialects[opts.Provider]
	if !ok {
		return nil, fmt.Errorf("there is no mock of %q", opts.Provider)
	}
	return &Mock{opts: opts, dialect: d, posts: map[string]Post{}}, nil
}

func (m *Mock) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.dialect.serve(m, w, r) }

// Publish sends a post in all of its stages, and then a keep-alive. With no
// client connected, only a backfill can bring it later.
func (m *Mock) Publish(p Post) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.send(append(m.dialect.post(p), m.dialect.keepAlive)...)
	if !m.dialect.hasCounts {
		p.Likes = 0
	}
	m.posts[p.ID] = p
}

// Delete deletes a post that was published. If the provider tells of no
// deletions, it does nothing and returns false.
func (m *Mock) Delete(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dialect.deletion == nil {
		return false
	}
	m.send(m.dialect.deletion(m.posts[id]))
	delete(m.posts, id)
	return true
}

// Posts returns, by id, the posts that are not deleted. Likes is zero if the provider does not tell it.
func (m *Mock) Posts() map[string]Post {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.posts)
}

// Frames returns every frame so far, whether or not a client was there for it.
func (m *Mock) Frames() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	frames := make([]string, len(m.log))
	for i, frame := range m.log {
		frames[i] = frame.text
	}
	return frames
}

// Stats returns the counts so far.
func (m *Mock) Stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stats
}

// Drop ends the client's connection, if there is one.
func (m *Mock) Drop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.release(m.client)
}

// send needs the lock.
func (m *Mock) send(frames ...string) {
	for _, text := range frames {
		m.log = append(m.log, sentFrame{text: text, at: time.Now()})
	}
	if m.client != nil {
		select {
		case m.client.wake <- struct{}{}:
		default:
		}
	}
}

// release frees the key if c has it. It needs the lock.
func (m *Mock) release(c *client) {
	if c != nil && c == m.client {
		close(c.dropped)
		m.client = nil
		m.freedAt = time.Now()
	}
}

// acceptsKey counts a key that is wrong.
func (m *Mock) acceptsKey(key string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if key != m.opts.Token {
		m.stats.BadKeys++
	}
	return key == m.opts.Token
}

// acceptsBackfill counts a backfill that the key may not ask for.
func (m *Mock) acceptsBackfill(backfill time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	allowed := m.opts.Backfill && backfill > 0 && backfill <= maxBackfill
	if !allowed {
		m.stats.BadBackfills++
	}
	return allowed
}

// admit returns nil if the key has a connection, or had one within slotHeld.
func (m *Mock) admit(slotHeld, backfill time.Duration) *client {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.client != nil || time.Since(m.freedAt) < slotHeld {
		m.stats.Busy++
		return nil
	}
	m.stats.Connections++
	m.client = &client{next: len(m.log), wake: make(chan struct{}, 1), dropped: make(chan struct{})}
	if backfill > 0 {
		m.stats.Backfills++
		for m.client.next > 0 && time.Since(m.log[m.client.next-1].at) <= backfill {
			m.client.next--
		}
	}
	return m.client
}

func (m *Mock) unsent(c *client) []sentFrame {
	m.mu.Lock()
	defer m.mu.Unlock()
	frames := m.log[c.next:]
	c.next = len(m.log)
	return frames
}

func (m *Mock) leave(c *client) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.release(c)
}
