package vendors

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/gorilla/websocket"

	"github.com/feedgate/feedgate/schema"
)

var tweetStream = dialect{
	serve: func(m *Mock, w http.ResponseWriter, r *http.Request) {
		const badKey, tooManySockets = 4001, 4029
		rules := socketRules{subprotocols: []string{"tweetstream.v1"}, busyCode: tooManySockets}
		var key string
		for _, offered := range websocket.Subprotocols(r) {
			if token, ok := strings.CutPrefix(offered, "tweetstream.auth.token."); ok {
				key = token
			}
		}
		if !m.acceptsKey(key) {
			refuseAfterUpgrade(w, r, rules, badKey)
			return
		}
		m.serveSocket(w, r, rules)
	},
	post:      tweetStreamStages,
	deletion:  func(p Post) string { return tweetStreamFrame("delete", p, "") },
	keepAlive: `{"v":1,"t":"control","op":"auth_ping","ts":1798884000000,"d":{}}`,
}

// tweetStreamStages sends the author only at first, and ends with a frame that has no text.
func tweetStreamStages(p Post) []string {
	content := fmt.Sprintf(`,"text":%s,"createdAt":%d,"author":%s`, quote(p.opening()), p.Created.UnixMilli(), tweetStreamUser(p.Author))
	if p.Ref.Kind != "" {
		content += fmt.Sprintf(`,"ref":{"type":%q,"tweetId":%q`, strings.Replace(string(p.Ref.Kind), "repost", "retweet", 1), p.Ref.PostID)
		if p.hasRefText() {
			content += fmt.Sprintf(`,"text":%s,"author":%s`, quote(p.Ref.Text), tweetStreamUser(p.Ref.Author))
		}
		content += "}"
	}
	frames := []string{tweetStreamFrame("content", p, content), tweetStreamFrame("update", p, `,"text":`+quote(p.Text))}
	if len(p.Media) > 0 {
		var media []string
		for _, file := range p.Media {
			media = append(media, fmt.Sprintf(`{"type":%q,"url":%q,"thumbnail":%q}`, file.Type, file.URL, file.Thumbnail))
		}
		frames = append(frames, tweetStreamFrame("update", p, `,"media":`+list(media...)))
	}
	return append(frames, tweetStreamFrame("meta", p, `,"ocr":{"text":"PIER 4"}`))
}

func tweetStreamFrame(op string, p Post, members string) string {
	return fmt.Sprintf(`{"v":1,"t":"tweet","op":%q,"ts":%d,"d":{"tweetId":%q%s}}`, op, p.Created.UnixMilli(), p.ID, members)
}

func tweetStreamUser(a schema.Account) string {
	return fmt.Sprintf(`{"id":%q,"handle":"@%s","name":%s}`, a.ID, a.Handle, quote(a.Name))
}
