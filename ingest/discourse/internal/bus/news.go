package bus

import (
	"encoding/json/v2"

	"github.com/feedgate/feedgate/internal/rawjson"
)

// News is what some messages ask of the source. No message holds a post's text,
// so all news is a reason to read something. An id can be listed more than once.
type News struct {
	// Scan is set if there may be new posts, and NewPosts counts those that were announced.
	Scan     bool
	NewPosts int
	// NewPostsIn are the categories that those announcements name.
	NewPostsIn []int64
	// Categories is set if a category may have changed.
	Categories bool
	// Posts changed, and so did something that all the posts of Topics share.
	Posts, Topics []int64
	// SuspectTopics had a message that the forum withheld. It could be a move into
	// a restricted category, but is more often for another user.
	SuspectTopics []int64
}

func (n News) empty() bool {
	return !n.Scan && !n.Categories && len(n.Posts)+len(n.Topics)+len(n.SuspectTopics) == 0
}

type messageData struct {
	Type string `json:"type"`
	// ID is a post's, except in the type "stats".
	ID          int64 `json:"id"`
	TopicID     int64 `json:"topic_id"`
	ReloadTopic bool  `json:"reload_topic"`
	Payload     struct {
		CategoryID int64 `json:"category_id"`
	} `json:"payload"`
}

func parseData(m message) (data messageData) {
	_ = json.Unmarshal(m.Data, &data, rawjson.Lenient) // plugins send data of any shape
	return data
}

// addTopicMessage adds a message from a topic's own channel. Likes, counters and
// read marks change no record. A new post is announced on /latest too.
func (n *News) addTopicMessage(topic int64, data messageData) {
	switch data.Type {
	case "revised", "rebaked", "acted", "deleted", "destroyed", "recovered":
		if data.ID > 0 {
			n.Posts = append(n.Posts, data.ID)
		}
	case "accepted_solution", "unaccepted_solution":
		data.ReloadTopic = true
	}
	if data.ReloadTopic {
		n.Topics = append(n.Topics, topic)
	}
}
