package discoursetest

import (
	"fmt"
	"slices"
	"time"
)

// A Draft describes a new post. The zero value is an ordinary public one.
type Draft struct {
	Category int
	State    State
	Flaw     Flaw
	// Backdated gives the post a creation time before all others.
	Backdated bool
	// Silent sends no bus message.
	Silent bool
}

// Post adds an ordinary public post, signals it, and returns its id.
func (f *Forum) Post() int64 { return f.Add(Draft{}) }

// Add adds a post and returns its id. A Normal one is signalled on the bus.
func (f *Forum) Add(d Draft) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.add(time.Now())
	r.state, r.flaw = d.State, d.Flaw
	if d.Category != 0 {
		r.category = uint16(d.Category)
	}
	if d.Backdated {
		f.backdate(r)
	}
	f.log = append(f.log, entry{"post", time.Now(), *r})
	if r.state == Normal && !d.Silent {
		f.bus.publish(*r)
	}
	return r.id
}

// Skip uses up n ids, as private messages do.
func (f *Forum) Skip(n int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastID += n
}

// Signal sends the bus message for a post, whatever its state.
func (f *Forum) Signal(id int64) { f.change(id, "", func(r *row) { f.bus.publish(*r) }) }

// Edit changes a post's text and raises its version. No change is signalled.
func (f *Forum) Edit(id int64) {
	f.change(id, "edit", func(r *row) {
		r.text, r.version, r.updated = f.rand.Uint32(), r.version+1, time.Now().UnixMilli()
	})
}

// EditQuietly changes only the text, like an author's edit in the grace period.
func (f *Forum) EditQuietly(id int64) {
	f.change(id, "edit", func(r *row) { r.text, r.updated = f.rand.Uint32(), time.Now().UnixMilli() })
}

// Set commits, deletes, hides, unlists or recovers a post.
func (f *Forum) Set(id int64, s State) { f.change(id, "state", func(r *row) { r.state = s }) }

// Move puts a post in another category.
func (f *Forum) Move(id int64, category int) {
	f.change(id, "move", func(r *row) { r.category = uint16(category) })
}

// Backdate moves a post's creation time before all others.
func (f *Forum) Backdate(id int64) { f.change(id, "", f.backdate) }

// Retime sets a post's creation time, as staff can, and as a topic's timed publication does.
func (f *Forum) Retime(id int64, at time.Time) { f.change(id, "", func(r *row) { f.retime(r, at) }) }

func (f *Forum) backdate(r *row) { f.retime(r, time.UnixMilli(r.created).AddDate(-10, 0, 0)) }

func (f *Forum) retime(r *row, at time.Time) {
	if !r.retimed {
		f.retimed = append(f.retimed, r.id)
	}
	r.retimed, r.created = true, at.UnixMilli()
}

// Spoil changes how a post is served. [Sound] mends it.
func (f *Forum) Spoil(id int64, flaw Flaw) { f.change(id, "", func(r *row) { r.flaw = flaw }) }

// change panics on an id that is no post's, which is a mistake in the test.
func (f *Forum) change(id int64, kind string, do func(*row)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i, ok := f.search(id)
	if !ok {
		panic(fmt.Sprintf("discoursetest: no post has the id %d", id))
	}
	do(&f.rows[i])
	if kind != "" {
		f.log = append(f.log, entry{kind, time.Now(), f.rows[i]})
	}
}

// Restore goes back to a backup that ends at lastID. Later ids are used again.
func (f *Forum) Restore(lastID int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i, _ := f.search(lastID + 1)
	f.rows, f.lastID, f.bus.messages, f.bus.last = f.rows[:i], lastID, nil, 0
	f.retimed = slices.DeleteFunc(f.retimed, func(id int64) bool { return id > lastID })
}

// Step does one random thing that a forum's users do, mostly posting.
func (f *Forum) Step() {
	f.mu.Lock()
	dice := f.rand.IntN(100)
	var r row
	if n := len(f.rows); n > 0 {
		r = f.rows[n-1-f.rand.IntN(min(n, 20))]
	}
	f.mu.Unlock()
	switch {
	case dice < 75 || r.id == 0:
		f.Post()
	case dice < 82:
		f.Skip(1)
	case r.state != Normal:
		f.Set(r.id, Normal)
	case dice < 92:
		f.Edit(r.id)
	case dice < 96:
		f.EditQuietly(r.id)
	default:
		f.Set(r.id, Deleted)
	}
}
