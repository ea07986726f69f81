package vendors

import (
	"fmt"
	"net/http"

	"github.com/gorilla/websocket"

	"github.com/feedgate/feedgate/schema"
)

var feed1322 = dialect{
	serve: func(m *Mock, w http.ResponseWriter, r *http.Request) {
		if !m.acceptsKey(r.URL.Query().Get("token")) {
			http.Error(w, "bad key", http.StatusUnauthorized)
			return
		}
		m.serveSocket(w, r, socketRules{busyCode: websocket.ClosePolicyViolation})
	},
	// The first stage is brief, and the last lacks the media of the one before.
	post: func(p Post) []string {
		brief := Post{ID: p.ID, Author: p.Author, Text: p.opening(), Created: p.Created, Ref: schema.Ref{Kind: p.Ref.Kind, PostID: p.Ref.PostID}}
		last := p
		last.Media = nil
		return []string{frame1322("tweet.mini.update", brief), frame1322("tweet.update", p), frame1322("tweet.full", last)}
	},
	deletion:  func(p Post) string { return frame1322("tweet.deleted", p) },
	hasCounts: true,
}

func frame1322(typ string, p Post) string {
	var images, videos, thumbnails []string
	for _, file := range p.Media {
		if file.Type == "image" {
			images = append(images, quote(file.URL))
			continue
		}
		videos = append(videos, quote(file.URL))
		thumbnails = append(thumbnails, quote(file.Thumbnail))
	}
	kinds := map[schema.RefKind]string{"": "TWEET", schema.RefQuote: "QUOTE", schema.RefReply: "REPLY", schema.RefRepost: "RETWEET"}
	link := map[schema.RefKind]string{schema.RefQuote: "null", schema.RefReply: "null"}
	link[p.Ref.Kind] = fmt.Sprintf(`{"id":%q,"handle":%q}`, p.Ref.PostID, p.Ref.Author.Handle)
	subtweet := "null"
	if p.hasRefText() {
		subtweet = fmt.Sprintf(`{"id":%q,"author":%s,"body":{"text":%s}}`, p.Ref.PostID, user1322(p.Ref.Author), quote(p.Ref.Text))
	}
	post := fmt.Sprintf(`"id":%q,"type":%q,"created_at":%d,"author":%s,"subtweet":%s,"reply":%s,"quoted":%s,"body":{"text":%s},`+
		`"media":{"images":%s,"videos":%s,"thumbnails":%s,"proxied":null}`,
		p.ID, kinds[p.Ref.Kind], p.Created.UnixMilli(), user1322(p.Author), subtweet, link[schema.RefReply], link[schema.RefQuote],
		quote(p.Text), list(images...), list(videos...), list(thumbnails...))
	if typ != "tweet.mini.update" {
		post += fmt.Sprintf(`,"metrics":{"likes":%d,"quotes":0,"replies":0,"retweets":0,"advanced":null}`, p.Likes)
	}
	return fmt.Sprintf(`{"id":"%s/%s","type":%[1]q,"source":"1322","tweet":{%[3]s}}`, typ, p.ID, post)
}

func user1322(a schema.Account) string {
	return fmt.Sprintf(`{"id":%q,"handle":%q,"profile":{"name":%s}}`, a.ID, a.Handle, quote(a.Name))
}
