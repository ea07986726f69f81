// Package discoursetest simulates a Discourse forum: its post list as three
// generations of releases serve it, its message bus, keys, cache and rate
// limits, and faults that can be switched on.
//
// A [Forum] is an http.Handler. It starts no goroutine, so it also runs under
// testing/synctest. [Forum.Visible] and [Forum.Log] are the expected answers.
package discoursetest

import (
	"cmp"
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
	// reads [RestrictedCategory].
	APIKey, UserAPIKey string
	// Staff lets a key fetch deleted and hidden posts by id.
	Staff bool
	// ReadOnly and ListOnly narrow the admin key's scope to GET requests, or to
	// posts:list. The bus takes such a key for none.
	ReadOnly, ListOnly bool
	LoginRequired      bool
	// RateLimits enforces Discourse's default limits.
	RateLimits bool
	// Terse makes posts a fifth of their real size, for long tests.
	Terse bool
}

// RestrictedCategory needs a key. The public categories are 1 to 5.
const RestrictedCategory = 9

// State is what has become of a post.
type State uint8

// The states of a post.
const (
	Normal State = iota
	// Pending has an id but is not there yet: uncommitted, or in a private place.
	Pending
	Deleted
	// Hidden is flagged. Releases before 3.4 list it without its text.
	Hidden
	// Unlisted is in an unlisted topic. Only releases before 3.4 list it.
	Unlisted
)

// A Post is a post as the forum knows it.
type Post struct {
	ID, Topic int64
	Number    int
	Category  int
	Version   int
	Username  string
	Raw       string
	CreatedAt time.Time
	State     State
	Flaw      Flaw
}

// An Event is one entry of the forum's log.
type Event struct {
	// Kind is "post", "edit", "state" or "move".
	Kind string
	At   time.Time
	// Post is the post just after the event.
	Post Post
}

// row is a post in 40 bytes. Its text follows from the seed.
type row struct {
	id, created, updated int64 // times in Unix milliseconds
	text                 uint32
	version, category    uint16
	state                State
	flaw                 Flaw
	retimed              bool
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
	log     []entry
	bus     bus
	faults  faults
	limits  limits
	cache   map[string]cached
	counts  Counts
	// pageBytes is the likely size of the next page.
	pageBytes int
}

// New returns a forum whose history ends a day ago.
func New(opts Options) *Forum {
	f := &Forum{opts: opts, rand: rand.New(rand.NewPCG(opts.Seed, 0)), cache: map[string]cached{}}
	f.corpus = corpus(f.rand)
	f.bus.news = make(chan struct{})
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

func (f *Forum) add(at time.Time) *row {
	f.lastID++
	f.rows = append(f.rows, row{
		id: f.lastID, created: at.UnixMilli(), updated: at.UnixMilli(),
		text: f.rand.Uint32(), version: 1, category: uint16(1 + topicOf(f.lastID)%5),
	})
	return &f.rows[len(f.rows)-1]
}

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
	return f.post(f.rows[i]), true
}

// Visible returns, oldest first, the posts that the post list shows with their
// text, to a reader with a key or without one.
func (f *Forum) Visible(keyed bool) []Post {
	f.mu.Lock()
	defer f.mu.Unlock()
	var posts []Post
	for _, r := range f.rows {
		if f.listed(r, keyed) && r.state != Hidden {
			posts = append(posts, f.post(r))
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
		events[i] = Event{Kind: e.kind, At: e.at, Post: f.post(e.row)}
	}
	return events
}

// LastID is the highest id in use.
func (f *Forum) LastID() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.lastID
}
