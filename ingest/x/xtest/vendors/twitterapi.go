package vendors

import (
	"fmt"
	"net/http"
	"time"

	"github.com/gorilla/websocket"

	"github.com/feedgate/feedgate/schema"
)

var twitterAPI = dialect{
	serve: func(m *Mock, w http.ResponseWriter, r *http.Request) {
		if !m.acceptsKey(r.Header.Get("X-Api-Key")) {
			http.Error(w, "bad key", http.StatusUnauthorized)
			return
		}
		m.serveSocket(w, r, socketRules{
			hello:    `{"event_type":"connected","timestamp":1798884000000}`,
			slotHeld: 90 * time.Second,
			busyCode: websocket.ClosePolicyViolation,
		})
	},
	// A post comes once for each rule that it matches.
	post:      func(p Post) []string { return []string{twitterAPIBatch("tides", p), twitterAPIBatch("piers", p)} },
	keepAlive: `{"event_type":"ping","timestamp":1798884000000}`,
	hasCounts: true,
}

func twitterAPIBatch(rule string, p Post) string {
	var media []string
	for _, file := range p.Media {
		if file.Type == "image" {
			media = append(media, fmt.Sprintf(`{"type":"photo","media_url_https":%q}`, file.URL))
			continue
		}
		media = append(media, fmt.Sprintf(`{"type":"video","media_url_https":%q,"video_info":{"variants":%s}}`,
			file.Thumbnail, videoVariants(file, "bitrate")))
	}
	post := fmt.Sprintf(`"id":%q,"text":%s,"author":%s,"createdAt":%q,"likeCount":%d,"retweetCount":0,"replyCount":0,"extendedEntities":{"media":%s}`,
		p.ID, quote(p.Text), twitterAPIUser(p.Author), p.Created.Format(time.RubyDate), p.Likes, list(media...))

	referred := fmt.Sprintf(`{"id":%q,"text":%s,"author":%s}`, p.Ref.PostID, quote(p.Ref.Text), twitterAPIUser(p.Ref.Author))
	switch p.Ref.Kind {
	case schema.RefQuote:
		post += `,"quoted_tweet":` + referred
	case schema.RefRepost:
		post += `,"retweeted_tweet":` + referred
	case schema.RefReply:
		post += `,"isReply":true,"inReplyToId":` + quote(p.Ref.PostID)
	default:
		post += `,"isReply":false,"inReplyToId":null,"quoted_tweet":null,"retweeted_tweet":null`
	}
	return fmt.Sprintf(`{"event_type":"tweet","rule_id":"id-%[1]s","rule_tag":"%[1]s","timestamp":%d,"tweets":[{%s}]}`,
		rule, p.Created.UnixMilli(), post)
}

func twitterAPIUser(a schema.Account) string {
	return fmt.Sprintf(`{"id":%q,"userName":%q,"name":%s}`, a.ID, a.Handle, quote(a.Name))
}
