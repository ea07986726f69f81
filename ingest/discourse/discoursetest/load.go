package discoursetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// A loadedPost is a post that the test wrote itself.
type loadedPost struct {
	ID          int64     `json:"id"`
	Topic       int64     `json:"topic_id"`
	Title       string    `json:"topic_title"`
	Category    uint16    `json:"category_id"`
	Number      uint16    `json:"post_number"`
	ReplyTo     uint16    `json:"reply_to_post_number"`
	Version     uint16    `json:"version"`
	UserID      int       `json:"user_id"`
	Username    string    `json:"username"`
	Name        string    `json:"name"`
	Raw         string    `json:"raw"`
	Accepted    bool      `json:"accepted_answer"`
	UserDeleted bool      `json:"user_deleted"`
	CreatedAt   time.Time `json:"created_at"`

	// listed is the post as it was given, and byID as it is served by its id.
	listed, byID []byte
}

func (l loadedPost) served(v view) []byte {
	if v.listed {
		return l.listed
	}
	return l.byID
}

func (l loadedPost) describe(p *Post) {
	p.Title = l.Title
	p.UserID = l.UserID
	p.Username = l.Username
	p.Name = l.Name
	p.Raw = l.Raw
}

func parseLoaded(line []byte) (loadedPost, error) {
	l := loadedPost{listed: bytes.Clone(line)}
	if err := json.Unmarshal(line, &l); err != nil {
		return l, err
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(line, &members); err != nil {
		return l, err
	}
	delete(members, "topic_title")
	delete(members, "category_id")
	l.byID = marshal(members)
	return l, nil
}

// Load makes the forum list the given posts, which are JSON objects, one to a
// line. They are served as they are. Posts of an earlier Load that are not among
// them are deleted, and other posts stay. Only new posts are signalled.
func (f *Forum) Load(lines []byte) error {
	posts := map[int64]loadedPost{}
	var order []int64
	for line := range bytes.Lines(bytes.TrimSpace(lines)) {
		l, err := parseLoaded(bytes.TrimSpace(line))
		if err != nil {
			return fmt.Errorf("discoursetest: load line %d: %w", len(order)+1, err)
		}
		posts[l.ID] = l
		order = append(order, l.ID)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for id := range f.loaded {
		f.mustFind(id).state = Deleted
	}
	f.loaded = posts
	for _, id := range order {
		f.store(posts[id])
	}
	return nil
}

func (f *Forum) store(l loadedPost) {
	i, known := f.search(l.ID)
	if !known {
		f.rows = slices.Insert(f.rows, i, row{})
		f.lastID = max(f.lastID, l.ID)
	}
	f.ensureCategory(int(l.Category))
	r := &f.rows[i]
	*r = row{
		id: l.ID, topicID: l.Topic, topic: topic{category: l.Category}, number: l.Number, replyTo: l.ReplyTo,
		version: l.Version, accepted: l.Accepted, retimed: r.retimed,
	}
	if l.UserDeleted {
		r.state = DeletedByAuthor
	}
	f.retime(r, l.CreatedAt)
	if !known {
		f.announceNew(r)
	}
}
