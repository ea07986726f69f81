package discoursetest

import (
	"fmt"
	"time"
)

// An audience is who gets a bus message.
type audience int

const (
	everyone audience = iota
	members
	staff
	// participants are in a private message. No reader of the simulator is one.
	participants
)

func (a audience) includes(who reader) bool {
	return a == everyone || a == members && who.member || a == staff && who.staff
}

func (f *Forum) audienceOf(r *row) audience {
	switch {
	case r.is(Private):
		return participants
	case r.state == Whisper:
		return staff
	case f.categories[int(r.topic.category)].Restricted:
		return members
	}
	return everyone
}

func topicChannel(r *row) string { return fmt.Sprint("/topic/", r.topicID) }

// postMessage has the version that staff see, and the time of sending.
func postMessage(r *row, kind, more string) string {
	return fmt.Sprintf(`{"id":%d,"post_number":%d,"updated_at":"%s","user_id":%d,"last_editor_id":%[4]d,"type":"%s","version":%d%s}`,
		r.id, r.number, stamp(time.Now().UnixMilli()), r.author.id, kind, r.version, more)
}

// announce tells a topic's channel of a change to one post.
func (f *Forum) announce(r *row, kind string) {
	f.publishChange(topicChannel(r), postMessage(r, kind, ""), r)
}

func (f *Forum) announceTopicRevised(first *row) {
	f.publishChange(topicChannel(first), postMessage(first, "revised", `,"reload_topic":true`), first)
}

// announceLike also sends the topic's counters, under the topic's id.
func (f *Forum) announceLike(r *row) {
	f.announce(r, "liked")
	f.publishChange(topicChannel(r), fmt.Sprintf(`{"like_count":1,"id":%d,"type":"stats"}`, r.topicID), r)
}

func (f *Forum) announceNew(r *row) {
	f.announce(r, "created")
	f.announceLatest(r)
}

// announceLatest says that a post has bumped its topic. A background job sends that.
func (f *Forum) announceLatest(r *row) {
	data := fmt.Sprintf(`{"topic_id":%d,"message_type":"latest","payload":{"bumped_at":"%s","category_id":%d,"archetype":"regular"}}`,
		r.topicID, stamp(r.created), r.topic.category)
	to := f.audienceOf(r)
	if f.opts.JobDelay == 0 {
		f.publish("/latest", data, to)
		return
	}
	time.AfterFunc(f.opts.JobDelay, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.publish("/latest", data, to)
	})
}

// announceTopic sends a site-wide message, such as "delete", about a whole topic.
func (f *Forum) announceTopic(first *row, kind string) {
	f.publishChange("/"+kind, fmt.Sprintf(`{"topic_id":%d,"message_type":"%s"}`, first.topicID, kind), first)
}

func (f *Forum) announceCategory(c Category) {
	to := everyone
	if c.Restricted {
		to = members
	}
	f.publish("/categories", string(marshal(categoriesReply{Categories: []Category{c}})), to)
}

// publishChange sends a message to those who may read the post that it is about.
func (f *Forum) publishChange(channel, data string, about *row) {
	if f.opts.SignalChanges {
		f.publish(channel, data, f.audienceOf(about))
	}
}

func (f *Forum) publish(channel, data string, to audience) {
	if !f.faults.fire(BusSilent) {
		f.bus.publish(channel, data, to)
	}
}
