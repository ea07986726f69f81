package bus

import (
	"cmp"
	"encoding/binary"
	"encoding/json/v2"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/feedgate/feedgate/internal/rawjson"
)

const (
	latestChannel     = "/latest"
	categoriesChannel = "/categories"
	statusChannel     = "/__status"
	topicPrefix       = "/topic/"

	// fromNow is the position that asks only for future messages.
	fromNow = -1
	// lastFive asks for a channel's last five messages too. They cover the time
	// between reading a post and subscribing to its topic.
	lastFive = -6
)

// removalChannels name whole topics that were deleted or recovered.
var removalChannels = []string{"/delete", "/recover", "/destroy"}

// A subscription is the channels that are followed, and the position in each.
// It watches the topics with the highest post ids.
type subscription struct {
	limit  int
	site   map[string]int64
	topics map[int64]watched
	// floor is the post id that a topic must exceed to be watched.
	floor int64
}

type watched struct{ newestPost, position int64 }

func newSubscription(limit int) *subscription {
	s := &subscription{limit: limit, site: map[string]int64{latestChannel: fromNow, categoriesChannel: fromNow}, topics: map[int64]watched{}}
	for _, channel := range removalChannels {
		s.site[channel] = fromNow
	}
	return s
}

// saw notes a post, and reports whether its topic has just become watched.
func (s *subscription) saw(topic, post int64) (joined bool) {
	if s.limit == 0 || topic <= 0 || post <= s.floor {
		return false
	}
	w, known := s.topics[topic]
	if !known {
		w.position = lastFive
	}
	w.newestPost = max(w.newestPost, post)
	s.topics[topic] = w
	if len(s.topics) > 2*s.limit {
		s.trim() // in bulk, so that a backfill does not sort for each post
	}
	return !known
}

// trim drops the topics past the limit, and returns the others, the most active first.
func (s *subscription) trim() []int64 {
	ids := slices.SortedFunc(maps.Keys(s.topics), func(a, b int64) int {
		return cmp.Or(cmp.Compare(s.topics[b].newestPost, s.topics[a].newestPost), cmp.Compare(b, a))
	})
	kept := min(len(ids), s.limit)
	for _, id := range ids[kept:] {
		delete(s.topics, id)
	}
	if kept > 0 && kept == s.limit {
		s.floor = s.topics[ids[kept-1]].newestPost
	}
	return ids[:kept]
}

// positions returns what a poll asks for.
func (s *subscription) positions() map[string]int64 {
	positions := maps.Clone(s.site)
	for _, id := range s.trim() {
		positions[topicPrefix+strconv.FormatInt(id, 10)] = s.topics[id].position
	}
	return positions
}

// apply moves the positions past some messages, and returns what these mean.
func (s *subscription) apply(messages []message) (news News) {
	for _, m := range messages {
		if m.Channel != statusChannel {
			s.applyMessage(m, &news)
			continue
		}
		var positions map[string]int64
		_ = json.Unmarshal(m.Data, &positions, rawjson.Lenient) // a position that is not taken is sent again
		for channel, position := range positions {
			s.applyStatus(channel, position, &news)
		}
	}
	return news
}

func (s *subscription) applyMessage(m message, news *News) {
	s.move(m.Channel, m.ID)
	data := parseData(m)
	switch topic := topicOf(m.Channel); {
	case m.Channel == latestChannel:
		news.Scan = true
		news.NewPosts++
		news.NewPostsIn = append(news.NewPostsIn, data.Payload.CategoryID)
	case m.Channel == categoriesChannel:
		news.Categories = true
	case slices.Contains(removalChannels, m.Channel) && data.TopicID > 0:
		news.Topics = append(news.Topics, data.TopicID)
	case topic > 0:
		news.addTopicMessage(topic, data)
	}
}

// applyStatus takes a position that came with no message. The bus sends one at
// the first subscription, after it withheld a message, and when a channel expired.
func (s *subscription) applyStatus(channel string, position int64, news *News) {
	old, followed := s.move(channel, position)
	switch missed := old >= 0 && position > 0; {
	case !followed, position == old:
	case channel == latestChannel:
		news.Scan = true
	case channel == categoriesChannel && missed:
		news.Categories = true
	case topicOf(channel) > 0 && missed:
		news.SuspectTopics = append(news.SuspectTopics, topicOf(channel))
	}
}

// move sets the position of a channel, if it is followed, and returns the old one.
func (s *subscription) move(channel string, position int64) (old int64, followed bool) {
	position = max(position, 0)
	if old, followed = s.site[channel]; followed {
		s.site[channel] = position
		return old, true
	}
	topic := topicOf(channel)
	w, followed := s.topics[topic]
	if followed {
		s.topics[topic] = watched{newestPost: w.newestPost, position: position}
	}
	return w.position, followed
}

// settle follows a poll's first array, which holds all the backlog that was asked
// for. A topic that it did not mention has had no message, so it is at position 0.
func (s *subscription) settle(asked map[string]int64) {
	for channel := range asked {
		topic := topicOf(channel)
		if w, ok := s.topics[topic]; ok && w.position == lastFive && asked[channel] == lastFive {
			w.position = 0
			s.topics[topic] = w
		}
	}
}

// accepted reports whether the bus has ever named a position.
func (s *subscription) accepted() bool { return s.site[latestChannel] >= 0 }

// topicOf returns the topic that a channel belongs to, or zero.
func topicOf(channel string) int64 {
	digits, ok := strings.CutPrefix(channel, topicPrefix)
	id, err := strconv.ParseInt(digits, 10, 64)
	if !ok || err != nil {
		return 0
	}
	return id
}

// marshal returns varints: the position of each of removalChannels, then for
// each topic its id, newest post and position. The first two are differences from
// the topic before. A restart scans for posts and lists the categories anyway.
func (s *subscription) marshal() (b []byte) {
	for _, channel := range removalChannels {
		b = binary.AppendVarint(b, s.site[channel])
	}
	var previousID, previousPost int64
	for _, id := range s.trim() {
		w := s.topics[id]
		b = binary.AppendVarint(b, id-previousID)
		b = binary.AppendVarint(b, w.newestPost-previousPost)
		b = binary.AppendVarint(b, w.position)
		previousID = id
		previousPost = w.newestPost
	}
	return b
}

// unmarshal takes what it can read. The rest is learned again from the posts that the source sees.
func (s *subscription) unmarshal(b []byte) {
	var values []int64
	for v, n := binary.Varint(b); n > 0; v, n = binary.Varint(b) {
		values = append(values, v)
		b = b[n:]
	}
	if len(values) < len(removalChannels) {
		return
	}
	for i, channel := range removalChannels {
		s.site[channel] = values[i]
	}
	var id, post int64
	for rest := values[len(removalChannels):]; len(rest) >= 3; rest = rest[3:] {
		id += rest[0]
		post += rest[1]
		s.topics[id] = watched{newestPost: max(post, s.topics[id].newestPost), position: rest[2]}
	}
}
