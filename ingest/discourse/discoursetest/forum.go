// Package discoursetest simulates a Discourse forum: its post list as three
// generations of releases serve it, its topics, categories, message bus,
// webhooks, keys, cache and rate limits, and faults that can be switched on.
//
// With [Options.SignalChanges] and [Options.WebhookSecret], each change sends the
// bus messages and webhooks that Discourse sends for it. A method panics on an
// id that is no post's, which is a mistake in the test.
//
// A [Forum] is an http.Handler. It starts no goroutine, so it also runs under
// testing/synctest. [Forum.Visible] and [Forum.Log] are the expected answers.
package discoursetest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// Release selects how /posts.json pages.
type Release int

// The generations of /posts.json?before=b.
const (
	// Current (3.4 on) lists the first 50 visible posts below b, by id.
	Current Release = iota
	// V33 lists the first 50 visible posts up to b, by creation time.
	V33
	// V32 (up to 3.2) lists what is visible of the ids b-49..b.
	V32
)

// Releases lists every [Release].
func Releases() []Release { return []Release{Current, V33, V32} }

func (r Release) String() string { return [...]string{"current", "3.3", "3.2"}[r] }

// Options describe a forum. The zero value is an empty, open, current one.
type Options struct {
	Seed    uint64
	Release Release
	// History is how many ids are used at the start, and Density the share of
	// them that are public posts. Zero density means all.
	History int
	Density float64
	// Subfolder is the path below which the forum lives, such as "/forum".
	Subfolder string
	// APIKey and UserAPIKey are the keys that the forum accepts. Either one
	// reads every restricted category.
	APIKey, UserAPIKey string
	// Staff makes a key's user staff. By id, staff are served posts that are
	// deleted, hidden, whispered or private. They also get review data.
	Staff bool
	// ReadOnly and ListOnly narrow the admin key's scope to GET requests, or to
	// posts:list. The bus takes such a key for none.
	ReadOnly, ListOnly bool
	// ListCategories and ReadTopics add the scopes categories:list and topics:read to ListOnly.
	ListCategories, ReadTopics bool
	LoginRequired              bool
	// LazyCategories keeps the categories out of /site.json, and pages /categories.json.
	LazyCategories bool
	// SignalChanges turns on the bus's /topic/ID, /delete and /recover. Without it
	// only new posts and categories are signalled, so a test can hide a change.
	SignalChanges bool
	// JobDelay is how far the forum's job queue is behind. It delays /latest, but
	// not a topic's own channel.
	JobDelay time.Duration
	// EditsBump makes [Forum.Edit] of a topic's last post send /latest, as Discourse
	// did until autumn 2025.
	EditsBump bool
	// WebhookSecret makes the forum queue signed calls for [Forum.Webhooks].
	WebhookSecret string
	// RateLimits enforces Discourse's default limits.
	RateLimits bool
	// Terse makes posts a fifth of their real size, for long tests.
	Terse bool
}

// An Event is one entry of the forum's log.
type Event struct {
	// Kind is "post", "edit", "state", "move", "topic", "author" or "answer".
	Kind string
	At   time.Time
	// Post is the post just after the event.
	Post Post
}

type entry struct {
	kind string
	at   time.Time
	row  row
}

// A Forum is safe for concurrent use.
type Forum struct {
	opts   Options
	corpus string

	mu     sync.Mutex
	rand   *rand.Rand
	rows   []row // by id; private messages have none
	lastID int64
	// retimed lists the posts whose creation time is out of step with their id.
	retimed []int64
	// topics and authors hold only those that differ from their defaults.
	topics     map[int64]topic
	authors    map[uint16]author
	categories map[int]Category
	// loaded holds the posts that came from [Forum.Load].
	loaded map[int64]loadedPost

	webhooks webhooks
	log      []entry
	bus      bus
	faults   faults
	limits   limits
	cache    map[string]cached
	counts   Counts
	// pageBytes is the likely size of the next page.
	pageBytes int
}

// New returns a forum whose history ends a day ago.
func New(opts Options) *Forum {
	f := &Forum{
		opts: opts, rand: rand.New(rand.NewPCG(opts.Seed, 0)), cache: map[string]cached{},
		topics: map[int64]topic{}, authors: map[uint16]author{}, categories: defaultCategories(),
		bus: bus{channels: map[string]*channel{}, polls: map[*heldPoll]bool{}},
	}
	f.corpus = corpus(f.rand)
	density := cmp.Or(opts.Density, 1)
	f.rows = make([]row, 0, int(float64(opts.History)*density))
	start := time.Now().Add(-24*time.Hour - time.Duration(opts.History)*time.Second)
	for i := range opts.History {
		if f.rand.Float64() < density {
			f.add(start.Add(time.Duration(i) * time.Second))
		} else {
			f.lastID++
		}
	}
	return f
}

// add appends an ordinary post in the topic whose turn it is.
func (f *Forum) add(at time.Time) *row {
	f.lastID++
	id := f.lastID
	topicID := topicOf(id)
	f.rows = append(f.rows, row{
		id: id, created: at.UnixMilli(), updated: at.UnixMilli(), text: f.rand.Uint32(), version: 1,
		topicID: topicID, topic: f.topic(topicID), number: uint16(1 + (id-1)%32/4), author: f.author(uint16(1 + id%97)),
	})
	return &f.rows[len(f.rows)-1]
}

// mustFind returns the row of a post that the test says is there.
func (f *Forum) mustFind(id int64) *row {
	i, ok := f.search(id)
	if !ok {
		panic(fmt.Sprintf("discoursetest: no post has the id %d", id))
	}
	return &f.rows[i]
}

func (f *Forum) record(kind string, r *row) { f.log = append(f.log, entry{kind, time.Now(), *r}) }

// search returns the index of the first row with at least this id.
func (f *Forum) search(id int64) (int, bool) {
	return slices.BinarySearchFunc(f.rows, id, func(r row, id int64) int { return cmp.Compare(r.id, id) })
}

// Get returns a post in any state.
func (f *Forum) Get(id int64) (Post, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i, ok := f.search(id)
	if !ok {
		return Post{}, false
	}
	return f.post(f.rows[i], reader{}), true
}

// Visible returns, oldest first, the posts that the post list shows with their
// text, to a reader with a key or without one. It leaves out whispers, and the
// placeholders of posts that their authors deleted.
func (f *Forum) Visible(keyed bool) []Post {
	f.mu.Lock()
	defer f.mu.Unlock()
	who := reader{keyed: keyed, member: keyed, staff: keyed && f.opts.Staff}
	var posts []Post
	for _, r := range f.rows {
		if f.listed(r, who) && r.state != Hidden && r.state != Whisper && r.state != DeletedByAuthor {
			posts = append(posts, f.post(r, who))
		}
	}
	return posts
}

// Log returns what has happened since [New], in order.
func (f *Forum) Log() []Event {
	f.mu.Lock()
	defer f.mu.Unlock()
	events := make([]Event, len(f.log))
	for i, e := range f.log {
		events[i] = Event{Kind: e.kind, At: e.at, Post: f.post(e.row, reader{})}
	}
	return events
}

// LastID is the highest id in use.
func (f *Forum) LastID() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.lastID
}
