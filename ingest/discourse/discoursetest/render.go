package discoursetest

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

// A Flaw spoils the JSON of one post.
type Flaw uint8

// The flaws.
const (
	Sound Flaw = iota
	InvalidUTF8
	InvalidJSON
	// TooDeep has a field nested 20,000 deep.
	TooDeep
	NoID
	// Huge has a field of 2 MB.
	Huge
	// OddTypes repeats known fields with other types, as a plugin might. It is valid JSON.
	OddTypes
	// LoneSurrogate has half of a surrogate pair in a field. It is valid JSON.
	LoneSurrogate
	// Giant has a field of 20 MiB.
	Giant
)

var flawedFields = [...]func() string{
	InvalidUTF8:   func() string { return `,"signature":"caf` + "\xe9" + `"` },
	InvalidJSON:   func() string { return `,"rating":NaN` },
	TooDeep:       func() string { return `,"tree":` + strings.Repeat("[", 20000) + strings.Repeat("]", 20000) },
	Huge:          func() string { return `,"blob":"` + strings.Repeat("x", 2<<20) + `"` },
	Giant:         func() string { return `,"blob":"` + strings.Repeat("x", 20<<20) + `"` },
	OddTypes:      func() string { return `,"name":{"first":"A"},"post_number":[1],"topic_title":7` },
	LoneSurrogate: func() string { return `,"signature":"\ud83d"` },
}

var (
	words = strings.Fields(`the a we it to after before when with without upgrade plugin theme backup search category
		topic setting error log server email works fails returns shows needs tried restart cache import docs thanks`)
	titles = []string{
		"Search is slow after the upgrade", "How do I move a category", "Backups to object storage",
		"Theme preview shows old colours", "Release notes", "Email replies are not arriving", "Welcome",
	}
	slugs = func() (slugs []string) {
		for _, title := range titles {
			slugs = append(slugs, strings.ToLower(strings.ReplaceAll(title, " ", "-")))
		}
		return slugs
	}()
)

// corpus is the text that posts are cut from. It needs no JSON escapes.
func corpus(r *rand.Rand) string {
	var b strings.Builder
	for b.Len() < 16<<10 {
		b.WriteString(words[r.IntN(len(words))] + " ")
	}
	return b.String()
}

// Four topics at a time take turns, for eight posts each.
func topicOf(id int64) int64 { return 1 + (id-1)/32*4 + (id-1)%4 }

func (f *Forum) post(r row) Post {
	size := 60 + int(r.text>>16)%500
	if f.opts.Terse {
		size = 20
	} else if r.text%16 == 0 {
		size *= 6
	}
	text := f.corpus[int(r.text)%(len(f.corpus)-4<<10):]
	text = text[strings.IndexByte(text, ' ')+1:]
	return Post{
		ID: r.id, Topic: topicOf(r.id), Number: 1 + int((r.id-1)%32/4), Category: int(r.category), Version: int(r.version),
		Username:  "user" + strconv.FormatInt(1+r.id%97, 10),
		Raw:       text[:size] + " #" + strconv.FormatUint(uint64(r.text), 36),
		CreatedAt: time.UnixMilli(r.created).UTC(), State: r.state, Flaw: r.flaw,
	}
}

func stamp(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z") }

const otherFields = `,"avatar_template":"/letter_avatar_proxy/v4/letter/u/df705f/{size}.png","post_type":1,"reply_count":0,` +
	`"reply_to_post_number":null,"quote_count":0,"incoming_link_count":0,"yours":false,"primary_group_name":null,"flair_name":null,` +
	`"flair_url":null,"flair_bg_color":null,"flair_color":null,"flair_group_id":null,"badges_granted":[],"can_edit":false,` +
	`"can_delete":false,"can_recover":false,"can_see_hidden_post":false,"can_wiki":false,"user_title":null,"bookmarked":false,` +
	`"actions_summary":[{"id":2,"count":1}],"moderator":false,"admin":false,"staff":false,"trust_level":1,"user_deleted":false,` +
	`"edit_reason":null,"can_view_edit_history":true,"wiki":false`

// render appends a post of about 2 kB. Its reads drift with every request, and
// only a listed post names its topic's title and category.
func (f *Forum) render(b []byte, r row, listed bool, reads int) []byte {
	p := f.post(r)
	b = append(b, '{')
	if r.flaw != NoID {
		b = fmt.Appendf(b, `"id":%d,`, r.id)
	}
	raw, deletedAt := `"`+p.Raw+`"`, "null"
	if r.state == Hidden && !f.opts.Staff {
		p.Raw, raw = "This post was flagged and is hidden.", "null"
	}
	if r.state == Deleted {
		deletedAt = `"` + stamp(r.updated) + `"`
	}
	topic := p.Topic % int64(len(titles))
	b = fmt.Appendf(b, `"name":"User %d","username":"%s","user_id":%[1]d,"created_at":"%[3]s","updated_at":"%s","post_number":%d,`+
		`"reads":%d,"topic_id":%d,"topic_slug":"%s","version":%d,"raw":%s,"hidden":%t,"deleted_at":%s`,
		1+r.id%97, p.Username, stamp(r.created), stamp(r.updated), p.Number, reads, p.Topic, slugs[topic], r.version, raw, r.state == Hidden, deletedAt)
	if listed {
		b = fmt.Appendf(b, `,"topic_title":"%s","category_id":%d`, titles[topic], r.category)
	}
	if !f.opts.Terse {
		b = fmt.Appendf(b, `,"cooked":"\u003cp dir=\"ltr\"\u003e%s\u003c/p\u003e","score":%d.2%s`, p.Raw, reads/5, otherFields)
	}
	if field := flawedFields[r.flaw]; field != nil {
		b = append(b, field()...)
	}
	return append(b, '}')
}
