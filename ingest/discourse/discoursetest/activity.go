package discoursetest

import (
	"slices"
	"time"
)

// A Draft describes a new post. The zero value is an ordinary public one.
type Draft struct {
	// Topic makes the post a reply in that topic. Without it, Category makes it
	// the first post of a new topic in that category.
	Topic    int64
	Category int
	// ReplyTo is the number of the post that it answers.
	ReplyTo int
	// Mention is the id of a user whom the text mentions.
	Mention int
	// Upload gives the post a picture.
	Upload bool
	State  State
	Flaw   Flaw
	// Backdated gives the post a creation time before all others.
	Backdated bool
	// Silent sends no bus message and no webhook.
	Silent bool
}

// Post adds an ordinary public post, signals it, and returns its id.
func (f *Forum) Post() int64 { return f.Add(Draft{}) }

// Add adds a post and returns its id. A Normal one is signalled on the bus.
func (f *Forum) Add(d Draft) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.addDraft(d).id
}

func (f *Forum) addDraft(d Draft) *row {
	r := f.add(time.Now())
	switch usual := defaultTopic(r.topicID); {
	case d.Topic != 0:
		f.place(r, d.Topic)
	case d.Category != 0:
		f.place(r, f.openTopic(d.Category))
	case r.topic.state != Normal || r.topic.category != usual.category:
		f.place(r, f.openTopic(int(usual.category)))
	}
	r.state = d.State
	r.flaw = d.Flaw
	r.replyTo = uint16(d.ReplyTo)
	r.upload = d.Upload
	if d.Mention != 0 {
		r.mention = f.author(uint16(d.Mention))
	}
	if d.Backdated {
		f.backdate(r)
	}
	f.record("post", r)
	if !d.Silent && (r.state == Normal || r.state == Whisper) {
		f.announceNew(r)
		f.postWebhook("post_created", r)
	}
	return r
}

// Skip uses up n ids, as private messages do.
func (f *Forum) Skip(n int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastID += n
}

// Signal sends the bus messages for a new post, whatever its state.
func (f *Forum) Signal(id int64) { f.change(id, "", f.announceNew) }

// Like sends the bus messages for a like. The post stays as it is.
func (f *Forum) Like(id int64) { f.change(id, "", f.announceLike) }

// Edit changes a post's text and raises its version.
func (f *Forum) Edit(id int64) {
	f.change(id, "edit", func(r *row) {
		r.version++
		f.rewrite(r)
		if f.opts.EditsBump && r.state == Normal && f.isLastInTopic(r) {
			f.announceLatest(r)
		}
	})
}

// EditQuietly changes only the text, like an author's edit in the grace period.
func (f *Forum) EditQuietly(id int64) { f.change(id, "edit", f.rewrite) }

// Redact edits a post and hides the revision, so only staff see the version rise.
func (f *Forum) Redact(id int64) {
	f.change(id, "edit", func(r *row) {
		r.version++
		r.hiddenRevisions++
		f.rewrite(r)
	})
}

// PurgeRevisions puts a post's version back to 1.
func (f *Forum) PurgeRevisions(id int64) {
	f.change(id, "edit", func(r *row) {
		r.version = 1
		r.hiddenRevisions = 0
		f.announce(r, "rebaked")
	})
}

func (f *Forum) rewrite(r *row) {
	r.text = f.rand.Uint32()
	r.updated = time.Now().UnixMilli()
	f.announce(r, "revised")
	f.postWebhook("post_edited", r)
}

// Set commits, deletes, hides, unlists or recovers one post.
func (f *Forum) Set(id int64, s State) {
	f.change(id, "state", func(r *row) {
		old := r.state
		r.state = s
		if s == old {
			return
		}
		if s == DeletedByAuthor || old == DeletedByAuthor {
			r.version++ // the placeholder is a revision
		}
		if message, event := signalsOf(old, s); message != "" {
			f.announce(r, message)
			f.postWebhook(event, r)
		}
	})
}

// Flag hides a post as users' flags do. The bus tells of the flag, which it does
// not if [Forum.Set] hides the post.
func (f *Forum) Flag(id int64) {
	f.change(id, "state", func(r *row) {
		r.state = Hidden
		f.announce(r, "acted")
	})
}

// signalsOf returns the type of bus message and the webhook event for a change
// of state. Either is empty if Discourse sends none.
func signalsOf(old, s State) (message, event string) {
	switch {
	case s == Deleted:
		return "deleted", "post_destroyed"
	case s == DeletedByAuthor:
		return "revised", "post_destroyed"
	case old == Deleted:
		return "recovered", "post_recovered"
	case old == DeletedByAuthor:
		return "revised", "post_recovered"
	case s == Whisper, old == Whisper:
		return "revised", "post_edited"
	case old == Hidden: // hiding itself sends nothing
		return "acted", ""
	}
	return "", ""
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
	r.retimed = true
	r.created = at.UnixMilli()
}

// change applies do to a post, and logs the result unless kind is empty.
func (f *Forum) change(id int64, kind string, do func(*row)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.mustFind(id)
	do(r)
	if kind != "" {
		f.record(kind, r)
	}
}

// Restore goes back to a backup that ends at lastID. Later ids are used again.
func (f *Forum) Restore(lastID int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i, _ := f.search(lastID + 1)
	f.rows = f.rows[:i]
	f.lastID = lastID
	f.retimed = slices.DeleteFunc(f.retimed, func(id int64) bool { return id > lastID })
	clear(f.bus.channels)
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
