package erasure

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"slices"
	"strings"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// A Target is what to erase. Exactly one field is set. AuthorID is as in [ingest.EventRecord].
type Target struct{ PostID, AuthorID string }

func (t Target) digest() Digest {
	if t.PostID != "" {
		return postDigest(t.PostID)
	}
	return authorDigest(t.AuthorID)
}

// A finder works out, in one pass over a stream, which records an erasure covers.
//
// A record need not name its post's author, and may come before one that does.
// So the finder notes which post each record is about, in 16 bytes, and asks
// for the few records again that turn out to matter.
type finder struct {
	origin ingest.Origin
	source string
	target Target
	// rejectedSuffix ends a rejected record's subject in both layouts.
	rejectedSuffix string
	// namesAuthor picks the records that may be the wanted author's.
	namesAuthor func(body []byte) bool
	// listed is the source's list as the erasure began. It has the messages that an interrupted erasure left.
	listed    Set
	leftovers int

	// wanted has the target, the author's posts, and reposts of these.
	wanted Set
	// suspected has the posts of rejected frames that name the author. Such a post may only
	// quote the author, so its other rejected frames are erased, and its records are not.
	suspected Set
	mentions  []mention
	// examined has the records that were read in full, by sequence.
	examined map[uint64]*record
	objects  objectIndex
}

// A mention says that the record with this sequence may be about a post, an author or an object.
type mention struct {
	of       Digest
	sequence uint64
}

// A record is what an erasure needs to know of a stored record.
type record struct {
	ref
	id       string
	postID   string
	authorID string
	repost   ingest.Repost
	// key is the record's key under keyed subjects.
	key      string
	rejected bool
	// bareDeletion marks a deletion that holds no text of its post. It stays, for subscribers that have yet to read it.
	bareDeletion bool
}

func newFinder(origin ingest.Origin, target Target, listed Set) *finder {
	return &finder{
		origin: origin, source: origin.String(), listed: listed,
		rejectedSuffix: strings.TrimPrefix(origin.Kind.RejectedType(), string(origin.Kind)),
		namesAuthor:    authorSearch(target.AuthorID),
		wanted:         Set{target.digest(): true},
		suspected:      Set{},
		target:         target,
		examined:       map[uint64]*record{},
		objects:        objectIndex{origin: origin, uploads: map[string]*upload{}},
	}
}

// observe takes the stream's next message.
func (f *finder) observe(m stream.Message) {
	if !m.IsFrom(f.source) {
		return
	}
	if f.listed[refOf(m).digest] {
		f.leftovers++
		f.examine(m)
		return
	}
	if strings.HasSuffix(m.Subject, f.rejectedSuffix) {
		for _, d := range rejectedMentions(f.origin.Kind, m.Body) {
			f.mentions = append(f.mentions, mention{of: d, sequence: m.Sequence})
		}
	}
	fields := withoutOriginal(m.Body)
	f.notePost(fields, m.Sequence)
	if _, repost, found := bytes.Cut(fields, repostKey); found {
		f.notePost(repost, m.Sequence)
	}
	if f.namesAuthor(fields) {
		f.examine(m)
	}
}

// notePost notes the first post that a part of a record names.
func (f *finder) notePost(part []byte, sequence uint64) {
	var buffer [64]byte
	postID, err := jsontext.AppendUnquote(buffer[:0], quotedPostID(part))
	if err == nil {
		f.mentions = append(f.mentions, mention{of: postDigest(string(postID)), sequence: sequence})
	}
}

// examine reads a record in full.
func (f *finder) examine(m stream.Message) {
	var body struct {
		ID   string `json:"id"`
		Type string `json:"type"`
		Data struct {
			Op         schema.Op      `json:"op"`
			PostID     string         `json:"post_id"`
			Author     schema.Account `json:"author"`
			Target     schema.Account `json:"target"`
			Refs       []schema.Ref   `json:"refs"`
			CategoryID string         `json:"category_id"`
			Original   jsontext.Value `json:"original"`
			Bytes      []byte         `json:"bytes"`
		} `json:"data"`
	}
	_ = json.Unmarshal(m.Body, &body, rawjson.Lenient) // a message that is no record matches nothing
	data := body.Data
	described := ingest.EventRecord(&schema.XEvent{
		Data: schema.XData{Common: schema.Common{PostID: data.PostID, Author: data.Author}, Target: data.Target, Refs: data.Refs},
	})
	r := &record{
		ref: refOf(m), id: body.ID, postID: data.PostID, authorID: described.AuthorID, repost: described.Repost,
		key:          cmp.Or(data.CategoryID, data.Target.ID),
		rejected:     body.Type == f.origin.Kind.RejectedType(),
		bareDeletion: data.Op == schema.OpDelete && data.Refs == nil && !mayHoldText(data.Original),
	}
	f.examined[m.Sequence] = r
	if r.postID != "" && (f.wanted.coversContent(r.authorID, r.repost) || f.listed[r.digest]) {
		f.wanted[postDigest(r.postID)] = true
	}
	if r.rejected && f.target.AuthorID != "" && slices.Contains(inputMentions(f.origin.Kind, data.Bytes), f.target.digest()) {
		if id := firstPostID(data.Bytes); id != "" {
			f.suspected[postDigest(id)] = true
		}
	}
}

// complete has pick examine the records that matter. A repost or a rejected frame among them can add more.
func (f *finder) complete(pick func(sequences []uint64) error) error {
	for known := 0; known < len(f.wanted)+len(f.suspected); {
		known = len(f.wanted) + len(f.suspected)
		if err := pick(f.unexamined()); err != nil {
			return err
		}
	}
	return nil
}

// unexamined returns, in order, the sequences that mention something wanted and have not been examined.
func (f *finder) unexamined() []uint64 {
	objects := Set{}
	for _, o := range f.objects.matching(f.wanted, f.listed) {
		objects[objectDigest(o.name)] = true
	}
	var sequences []uint64
	for _, m := range f.mentions {
		if (f.wanted[m.of] || f.suspected[m.of] || objects[m.of]) && f.examined[m.sequence] == nil {
			sequences = append(sequences, m.sequence)
		}
	}
	return slices.Compact(sequences)
}

// findings is all that the stream and the object store have of a target.
type findings struct {
	// suppress has the target and the author's posts.
	suppress []Digest
	// records are in the stream's order.
	records []*record
	objects []object
}

func (f *finder) findings() findings {
	found := findings{suppress: slices.Sorted(maps.Keys(f.wanted)), objects: f.objects.matching(f.wanted, f.listed)}
	for _, sequence := range slices.Sorted(maps.Keys(f.examined)) {
		r := f.examined[sequence]
		ofWantedPost := r.postID != "" && f.wanted[postDigest(r.postID)]
		// A rejected record is examined only if it mentions something wanted or suspected.
		if ofWantedPost || f.wanted.coversContent(r.authorID, r.repost) || r.rejected || f.listed[r.digest] {
			found.records = append(found.records, r)
		}
	}
	return found
}
