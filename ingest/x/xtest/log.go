package xtest

import (
	"strconv"
	"time"
)

// An Event is one entry of a feed's log.
type Event struct {
	// ID, Op and Type are empty for a raw frame.
	ID, SID, Op, Type string
	// Time is when the event was logged, by the real clock.
	Time time.Time
	// Stale marks an event that a client drops: a create that follows its own
	// update, or a second deletion.
	Stale bool
}

// RecordID is the id of the record that the event should become.
func (e Event) RecordID() string {
	if e.Op == "update" {
		return e.ID + ":update:" + e.SID
	}
	return e.ID + ":" + e.Op
}

// entry is an event in a few words. Its frame is made again at each sending.
type entry struct {
	at  int64 // Unix nanoseconds
	raw *Raw
	// age is how many seconds before its logging the event claims to have happened.
	age uint32
	// seq is the count in its sid.
	seq     uint32
	id      uint32
	account uint32
	renames uint16
	kind    kind
	update  bool
	final   bool
	stale   bool
}

type kind uint8

const (
	tweet kind = iota
	quote
	reply
	match
	rename
	follow
	deletion
)

var kinds = [...]string{"tweet.create", "tweet.quote", "tweet.reply", "search.match", "profile.screen_name", "follow.add", "tweet.delete"}

func (e *entry) op() string {
	if e.kind == deletion {
		return "delete"
	}
	if e.update {
		return "update"
	}
	return "create"
}

// A Raw frame is sent as it is: Head, then Fill times the letter "a", then Tail.
// The fill is streamed, so a frame of 300 MB takes no memory.
type Raw struct {
	Head   []byte
	Fill   int64
	Tail   []byte
	Binary bool
}

// Publish logs n events and sends them to the open sockets. They are a seeded
// mix of tweets, their later updates, keyword matches, renames and follows.
func (f *Feed) Publish(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	for range n {
		f.add(now, f.invent())
	}
	f.wakeAll()
}

// PublishStale logs an update, and then its create.
func (f *Feed) PublishStale() {
	f.mu.Lock()
	defer f.mu.Unlock()
	id := uint32(len(f.log) + 1)
	f.add(time.Now(), entry{id: id, update: true, final: true})
	f.add(time.Now(), entry{id: id, stale: true})
	f.wakeAll()
}

// PublishOld logs n tweets whose time lies this far back, as when old posts are found.
func (f *Feed) PublishOld(n int, age time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for range n {
		f.add(time.Now(), entry{id: uint32(len(f.log) + 1), final: true, age: uint32(age.Seconds())})
	}
	if age > f.opts.Retention {
		f.stats.Outdated += n
	}
	f.wakeAll()
}

// PublishDeleted logs a tweet, and then its deletion twice.
func (f *Feed) PublishDeleted() {
	f.mu.Lock()
	defer f.mu.Unlock()
	id := uint32(len(f.log) + 1)
	f.add(time.Now(), entry{id: id, final: true})
	f.add(time.Now(), entry{id: id, kind: deletion})
	f.add(time.Now(), entry{id: id, kind: deletion, stale: true})
	f.wakeAll()
}

// PublishRaw logs the frame that build makes for the next sid, and returns that sid.
func (f *Feed) PublishRaw(build func(sid string) Raw) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	sid := string(f.appendSID(nil, &entry{seq: f.nextSeq(), at: now.UnixNano()}))
	f.add(now, entry{raw: new(build(sid))})
	f.wakeAll()
	return sid
}

// PublishUnmapped logs a batch of posts in a shape that the default field map misses.
func (f *Feed) PublishUnmapped() {
	f.count(&f.stats.Unmapped)
	f.PublishRaw(func(sid string) Raw {
		return Raw{Head: add(nil, `{"event_type":"tweet","tweets":[{"id":"`, sid, `/1","text":"Fog"},{"id":"`, sid, `/2","text":"Rain"}]}`)}
	})
}

// Len counts the entries of the log.
func (f *Feed) Len() int { return len(f.entries()) }

// Log returns all that was ever published, in order, expired or not.
func (f *Feed) Log() []Event {
	entries := f.entries()
	events := make([]Event, len(entries))
	for i, e := range entries {
		events[i] = Event{SID: string(f.appendSID(nil, &e)), Time: time.Unix(0, e.at), Stale: e.stale}
		if e.raw == nil {
			events[i].ID, events[i].Op, events[i].Type = "ev"+strconv.Itoa(int(e.id)), e.op(), kinds[e.kind]
		}
	}
	return events
}

// Frame returns the frame of the log's entry i, or the Head of a raw one.
func (f *Feed) Frame(i int) []byte {
	e := &f.entries()[i]
	if e.raw != nil {
		return e.raw.Head
	}
	return f.appendFrame(nil, e)
}

func (f *Feed) entries() []entry {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log
}

func (f *Feed) add(now time.Time, e entry) {
	e.at = now.UnixNano()
	e.seq = f.nextSeq()
	e.renames = f.renames[e.account]
	f.log = append(f.log, e)
}

func (f *Feed) nextSeq() uint32 { return uint32(len(f.log) - f.wiped) }

func (f *Feed) wakeAll() {
	for s := range f.sockets {
		s.wake()
	}
}

func (f *Feed) invent() entry {
	e := entry{id: uint32(len(f.log) + 1), account: uint32(f.rng.IntN(f.opts.Accounts)), final: true}
	if f.opts.CreatesOnly {
		return e
	}
	switch roll := f.rng.IntN(100); {
	case roll < 35 && len(f.waiting) > 0:
		e, f.waiting = f.waiting[0], f.waiting[1:]
	case roll < 55:
		update := e
		update.update = true
		if f.rng.IntN(4) == 0 {
			update.kind = quote
		}
		f.waiting = append(f.waiting, update)
		e.final = false
	case roll < 70: // a tweet that is complete at first sight
	case roll < 80:
		e.kind = reply
	case roll < 95:
		e.kind = match
	case roll < 99:
		e.kind = follow
	default:
		e.kind = rename
		f.renames[e.account]++
	}
	return e
}
