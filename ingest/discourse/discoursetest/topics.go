package discoursetest

import (
	"iter"
	"strconv"
)

const (
	// postsPerTopic is how many post numbers a topic keeps for the posts whose turn it is.
	postsPerTopic = 8
	// firstOpenedTopic is above the ids of the topics that take turns.
	firstOpenedTopic = 1_000_000_000
)

type topic struct {
	category   uint16
	lastNumber uint16
	renames    uint8
	state      State
}

// Four topics at a time take turns, for eight posts each.
func topicOf(id int64) int64 { return 1 + (id-1)/32*4 + (id-1)%4 }

func defaultTopic(id int64) topic {
	return topic{category: uint16(1 + id%5), lastNumber: postsPerTopic}
}

func (t topic) title(id int64) string {
	title := titles[id%int64(len(titles))]
	if t.renames > 0 {
		title += " part " + strconv.Itoa(int(t.renames)+1)
	}
	return title
}

func (f *Forum) topic(id int64) topic {
	if t, ok := f.topics[id]; ok {
		return t
	}
	return defaultTopic(id)
}

// openTopic returns the id of a new, empty topic.
func (f *Forum) openTopic(category int) int64 {
	f.ensureCategory(category)
	id := int64(firstOpenedTopic + len(f.topics))
	f.topics[id] = topic{category: uint16(category)}
	return id
}

// place makes a post the last of a topic.
func (f *Forum) place(r *row, topicID int64) {
	t := f.topic(topicID)
	t.lastNumber++
	f.topics[topicID] = t
	r.topicID = topicID
	r.topic = t
	r.number = t.lastNumber
	r.accepted = false
}

// postsOf yields a topic's posts in any state, by id.
func (f *Forum) postsOf(topicID int64) iter.Seq[*row] {
	return func(yield func(*row) bool) {
		for i := range f.rows {
			if f.rows[i].topicID == topicID && !yield(&f.rows[i]) {
				return
			}
		}
	}
}

func (f *Forum) isLastInTopic(r *row) bool {
	for other := range f.postsOf(r.topicID) {
		if other.number > r.number && other.state == Normal {
			return false
		}
	}
	return true
}

// Move splits a post off into a new topic in a category. Nothing is signalled.
func (f *Forum) Move(id int64, category int) {
	f.change(id, "move", func(r *row) { f.place(r, f.openTopic(category)) })
}

// Merge moves a post to the end of another topic, and returns its id there. A
// topic's first post stays, and is copied under a new id. The old topic gets a
// [SmallAction]. Nothing is signalled.
func (f *Forum) Merge(id, topicID int64) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	original := *f.mustFind(id)
	moved := f.mustFind(id)
	if original.number == 1 {
		moved = f.add(timeOf(original.created))
		moved.text = original.text
		moved.author = original.author
		moved.state = original.state
		f.retime(moved, timeOf(original.created))
	}
	f.place(moved, topicID)
	f.record("move", moved)
	movedID := moved.id
	f.addDraft(Draft{Topic: original.topicID, State: SmallAction})
	return movedID
}

// RenameTopic gives a topic a new title. That is a revision of its first post.
func (f *Forum) RenameTopic(topicID int64) {
	f.reviseTopic(topicID, func(t *topic) { t.renames++ })
}

// MoveTopic puts a topic in another category. That is a revision of its first
// post, which is announced only to those who may read the new category.
func (f *Forum) MoveTopic(topicID int64, category int) {
	f.reviseTopic(topicID, func(t *topic) {
		f.ensureCategory(category)
		t.category = uint16(category)
	})
}

func (f *Forum) reviseTopic(topicID int64, do func(*topic)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	first := f.changeTopic(topicID, do)
	if first == nil {
		return
	}
	first.version++
	f.record("edit", first)
	f.announceTopicRevised(first)
	f.topicWebhook("topic_edited", first)
}

// SetTopic deletes, unlists or recovers a whole topic, or makes it a private message.
func (f *Forum) SetTopic(topicID int64, s State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	old := f.topic(topicID).state
	first := f.changeTopic(topicID, func(t *topic) { t.state = s })
	switch {
	case first == nil, s == old:
	case s == Deleted:
		f.announce(first, "deleted")
		f.announceTopic(first, "delete")
		f.topicWebhook("topic_destroyed", first)
	case old == Deleted:
		f.announce(first, "recovered")
		f.announceTopic(first, "recover")
		f.topicWebhook("topic_recovered", first)
	}
}

// changeTopic returns the topic's first post, or nil if it has no posts.
func (f *Forum) changeTopic(topicID int64, do func(*topic)) (first *row) {
	t := f.topic(topicID)
	do(&t)
	f.topics[topicID] = t
	for r := range f.postsOf(topicID) {
		r.topic = t
		f.record("topic", r)
		if first == nil || r.number < first.number {
			first = r
		}
	}
	return first
}

// Accept makes a post its topic's one accepted answer. Nothing is signalled.
func (f *Forum) Accept(id int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for r := range f.postsOf(f.mustFind(id).topicID) {
		if accepted := r.id == id; accepted != r.accepted {
			r.accepted = accepted
			f.record("answer", r)
		}
	}
}
