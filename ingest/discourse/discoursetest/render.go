package discoursetest

import (
	"fmt"
	"time"
)

// BookmarkName is in every post that a reader with a key is served. It is that reader's secret.
const BookmarkName = "my private bookmark"

// A view is how a post is served. Only a listed post names its topic's title and category.
type view struct {
	reader
	listed, withoutRaw bool
}

// The values of post_type.
const (
	regularType     = 1
	smallActionType = 3
	whisperType     = 4
)

const (
	otherFields = `,"avatar_template":"/letter_avatar_proxy/v4/letter/u/df705f/{size}.png","reply_count":0,` +
		`"quote_count":0,"incoming_link_count":0,"yours":false,"primary_group_name":null,"flair_name":null,` +
		`"flair_url":null,"flair_bg_color":null,"flair_color":null,"flair_group_id":null,"badges_granted":[],"can_edit":false,` +
		`"can_delete":false,"can_recover":false,"can_see_hidden_post":false,"can_wiki":false,"user_title":null,` +
		`"moderator":false,"admin":false,"staff":false,"trust_level":1,"edit_reason":null,"can_view_edit_history":true,"wiki":false`
	publicFields = `,"bookmarked":false,"actions_summary":[{"id":2,"count":1}]`
	bookmark     = `,"bookmarked":true,"bookmark_id":7,"bookmark_name":"` + BookmarkName + `"`
	memberFields = bookmark + `,"actions_summary":[{"id":2,"count":1,"acted":true,"can_undo":true},{"id":8,"can_act":true}]`
	staffFields  = bookmark + `,"actions_summary":[{"id":2,"count":1,"can_act":true},{"id":8,"count":3,"can_act":true}],"locked":true,` +
		`"notice":{"type":"new_user"},"reviewable_id":12,"reviewable_score_count":3,"reviewable_score_pending_count":1`
)

func timeOf(ms int64) time.Time { return time.UnixMilli(ms).UTC() }

func stamp(ms int64) string { return timeOf(ms).Format("2006-01-02T15:04:05.000Z") }

func (f *Forum) renderAll(b []byte, rows []row, v view) []byte {
	b = append(b, '[')
	for i, r := range rows {
		if i > 0 {
			b = append(b, ',')
		}
		b = f.render(b, r, v)
	}
	return append(b, ']')
}

// render appends a post of about 2 kB. Its reads drift with every page that is served.
func (f *Forum) render(b []byte, r row, v view) []byte {
	if loaded, ok := f.loaded[r.id]; ok {
		return append(b, loaded.served(v)...)
	}
	p := f.post(r, v.reader)
	if r.state == Hidden && !v.staff {
		p.Raw = "This post was flagged and is hidden."
		p.Upload = ""
		v.withoutRaw = true
	}
	b = append(b, '{')
	if r.flaw != NoID {
		b = fmt.Appendf(b, `"id":%d,`, r.id)
	}
	b = fmt.Appendf(b, `"name":%s,"username":"%s","user_id":%d,"created_at":"%s","updated_at":"%s","post_number":%d,`+
		`"reads":%d,"topic_id":%d,"topic_slug":"%s","version":%d,"accepted_answer":%t`,
		quotedOrNull(p.Name), p.Username, p.UserID, stamp(r.created), stamp(r.updated), p.Number,
		f.counts.Pages, p.Topic, slugOf(p.Title), p.Version, p.Accepted)
	b = appendState(b, r)
	if !v.withoutRaw {
		b = fmt.Appendf(b, `,"raw":"%s"`, p.Raw)
	}
	if p.ReplyTo != 0 {
		b = fmt.Appendf(b, `,"reply_to_post_number":%d`, p.ReplyTo)
	} else if !f.opts.Terse {
		b = append(b, `,"reply_to_post_number":null`...)
	}
	if v.listed {
		b = fmt.Appendf(b, `,"topic_title":"%s","category_id":%d`, p.Title, p.Category)
	}
	if p.Upload != "" {
		b = fmt.Appendf(b, `,"cooked":"\u003cp\u003e\u003cimg src=\"%s\" data-base62-sha1=\"%x\"\u003e\u003c/p\u003e"`, p.Upload, p.ID)
	} else if !f.opts.Terse {
		b = fmt.Appendf(b, `,"cooked":"\u003cp dir=\"ltr\"\u003e%s\u003c/p\u003e"`, p.Raw)
	}
	if !f.opts.Terse {
		b = fmt.Appendf(b, `,"score":%d.2%s`, f.counts.Pages/5, otherFields)
	}
	switch {
	case v.staff:
		b = append(b, staffFields...)
	case v.keyed:
		b = append(b, memberFields...)
	case !f.opts.Terse:
		b = append(b, publicFields...)
	}
	if field := flawedFields[r.flaw]; field != nil {
		b = append(b, field()...)
	}
	return append(b, '}')
}

// appendState adds what a post shows of its state. Of a deleted topic, only the first post shows it.
func appendState(b []byte, r row) []byte {
	postType := regularType
	switch r.state {
	case SmallAction:
		postType = smallActionType
	case Whisper:
		postType = whisperType
	}
	b = fmt.Appendf(b, `,"post_type":%d,"hidden":%t,"user_deleted":%t`, postType, r.state == Hidden, r.state == DeletedByAuthor)
	if r.state == Deleted || r.topic.state == Deleted && r.number == 1 {
		return fmt.Appendf(b, `,"deleted_at":"%s","deleted_by":{"id":1,"username":"moderator"}`, stamp(r.updated))
	}
	return append(b, `,"deleted_at":null`...)
}

func quotedOrNull(s string) string {
	if s == "" {
		return "null"
	}
	return `"` + s + `"`
}
