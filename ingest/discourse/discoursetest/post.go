package discoursetest

import "time"

// State is what has become of a post, or of a topic.
type State uint8

// The states. A topic can be Normal, Deleted, Unlisted or Private.
const (
	Normal State = iota
	// Pending has an id but is not there yet, as its transaction has not committed.
	Pending
	Deleted
	// Hidden is flagged. Releases before 3.4 list it without its text.
	Hidden
	// Unlisted is in an unlisted topic. Only releases before 3.4 list it.
	Unlisted
	// DeletedByAuthor stays listed, with [Placeholder] for its text.
	DeletedByAuthor
	// Whisper is for staff alone. Releases before 3.4 list it to them.
	Whisper
	// Private is in a private message. No release lists it.
	Private
	// SmallAction is a note such as "2 posts were split". Only releases before 3.4 list it.
	SmallAction
)

// Placeholder is the text of a post that its author deleted.
const Placeholder = "(post deleted by author)"

// A Post is a post as the forum knows it.
type Post struct {
	ID, Topic int64
	Title     string
	Number    int
	// ReplyTo is the number of the post that this one answers, or zero.
	ReplyTo      int
	Category     int
	CategoryName string
	// Restricted is the category's read_restricted flag.
	Restricted bool
	// Version counts hidden revisions only for staff.
	Version int
	UserID  int
	// Name is empty once the author is anonymised.
	Username, Name string
	Raw            string
	// Upload is the address of the post's picture, if it has one.
	Upload    string
	Accepted  bool
	CreatedAt time.Time
	// State is the post's own, and TopicState that of its topic.
	State, TopicState State
	Flaw              Flaw
}

// row is a post without its strings, which follow from the seed. It holds
// copies of its topic and author, so a row in the log keeps their past values.
type row struct {
	id, topicID      int64
	created, updated int64 // in Unix milliseconds
	text             uint32
	topic            topic
	author, mention  author
	number, replyTo  uint16
	// version is what staff see. Others see it less hiddenRevisions.
	version, hiddenRevisions  uint16
	state                     State
	flaw                      Flaw
	retimed, accepted, upload bool
}

// is reports whether the post or its topic is in a state.
func (r row) is(s State) bool { return r.state == s || r.topic.state == s }

func (f *Forum) post(r row, who reader) Post {
	category := f.categories[int(r.topic.category)]
	p := Post{
		ID: r.id, Topic: r.topicID, Title: r.topic.title(r.topicID), Number: int(r.number), ReplyTo: int(r.replyTo),
		Category: category.ID, CategoryName: category.Name, Restricted: category.Restricted,
		Version: int(r.version), UserID: int(r.author.id), Username: r.author.username(), Name: r.author.name(),
		Raw: f.raw(r), Accepted: r.accepted, CreatedAt: time.UnixMilli(r.created).UTC(),
		State: r.state, TopicState: r.topic.state, Flaw: r.flaw,
	}
	if !who.staff {
		p.Version -= int(r.hiddenRevisions)
	}
	if r.upload && r.state != DeletedByAuthor {
		p.Upload = "https://cdn.example/uploads/default/original/1X/" + uploadName(r)
	}
	if loaded, ok := f.loaded[r.id]; ok {
		loaded.describe(&p)
	}
	return p
}
