package vendors

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/feedgate/feedgate/schema"
)

const maxBackfill = 5 * time.Minute

var xFilteredStream = dialect{
	serve: func(m *Mock, w http.ResponseWriter, r *http.Request) {
		// X would leave out what is not asked for. A refusal is easier to notice.
		for name, needed := range map[string][]string{
			"tweet.fields": {"created_at", "public_metrics", "note_tweet"},
			"expansions":   {"author_id", "attachments.media_keys", "referenced_tweets.id.author_id"},
			"media.fields": {"url", "variants", "preview_image_url"},
		} {
			for _, value := range needed {
				if !strings.Contains(","+r.URL.Query().Get(name)+",", ","+value+",") {
					xProblem(w, http.StatusBadRequest, "this mock needs "+value+" in "+name)
					return
				}
			}
		}
		serveXLines(m, w, r)
	},
	post: func(p Post) []string {
		return []string{fmt.Sprintf(`{"data":%s,"includes":%s,"matching_rules":[{"id":"71","tag":"tides"}]}`, xPost(p), xIncludes(p))}
	},
	hasCounts: true,
}

var xActivity = dialect{
	serve: serveXLines,
	post: func(p Post) []string {
		return []string{xActivityEvent(p.ID, "post.create", p, xPost(p), xIncludes(p))}
	},
	deletion: func(p Post) string {
		payload := fmt.Sprintf(`{"id":%q,"author_id":%q}`, p.ID, p.Author.ID)
		return xActivityEvent("-"+p.ID, "post.delete", p, payload, `{"users":[{"data":`+xUser(p.Author)+`}]}`)
	},
	hasCounts: true,
}

func serveXLines(m *Mock, w http.ResponseWriter, r *http.Request) {
	token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !m.acceptsKey(token) || !isBearer {
		xProblem(w, http.StatusUnauthorized, "the bearer token is not valid")
		return
	}
	minutes, _ := strconv.Atoi(r.URL.Query().Get("backfill_minutes")) // a bad number is refused as zero
	backfill := time.Duration(minutes) * time.Minute
	if r.URL.Query().Has("backfill_minutes") && !m.acceptsBackfill(backfill) {
		xProblem(w, http.StatusBadRequest, "this account may not use that backfill_minutes")
		return
	}
	c := m.admit(0, backfill)
	if c == nil {
		xProblem(w, http.StatusTooManyRequests, "the stream has all the connections that it may")
		return
	}
	w.Header().Set("Content-Type", "application/json")
	flusher := http.NewResponseController(w)
	_ = flusher.Flush() // the first write fails too
	m.stream(c, r.Context().Done(), func(frame string) error {
		if _, err := io.WriteString(w, frame+"\r\n"); err != nil {
			return err
		}
		return flusher.Flush()
	})
}

func xProblem(w http.ResponseWriter, status int, detail string) {
	http.Error(w, fmt.Sprintf(`{"title":%q,"status":%d,"detail":%q}`, http.StatusText(status), status, detail), status)
}

func xActivityEvent(uuid, typ string, p Post, payload, includes string) string {
	return fmt.Sprintf(`{"data":{"event_uuid":%q,"filter":{"user_id":%q},"event_type":%q,"payload":%s,"includes":%s}}`,
		uuid, p.Author.ID, typ, payload, includes)
}

// xPost writes a long post, whose whole text is only in note_tweet.
func xPost(p Post) string {
	post := fmt.Sprintf(`{"id":%q,"author_id":%q,"text":%s,"note_tweet":{"text":%s},"created_at":%q,"edit_history_tweet_ids":[%[1]q],`+
		`"public_metrics":{"retweet_count":0,"reply_count":0,"like_count":%[6]d,"quote_count":0,"impression_count":0}`,
		p.ID, p.Author.ID, quote(p.opening()), quote(p.Text), p.Created.Format("2006-01-02T15:04:05.000Z"), p.Likes)
	if len(p.Media) > 0 {
		var keys []string
		for i := range p.Media {
			keys = append(keys, xMediaKey(p, i))
		}
		post += `,"attachments":{"media_keys":` + list(keys...) + `}`
	}
	if p.Ref.Kind != "" {
		kinds := map[schema.RefKind]string{schema.RefQuote: "quoted", schema.RefReply: "replied_to", schema.RefRepost: "retweeted"}
		post += fmt.Sprintf(`,"referenced_tweets":[{"type":%q,"id":%q}]`, kinds[p.Ref.Kind], p.Ref.PostID)
	}
	return post + "}"
}

// xIncludes lists the author last, since X promises no order.
func xIncludes(p Post) string {
	var users, posts, media []string
	if p.hasRefText() {
		users = append(users, xUser(p.Ref.Author))
		posts = append(posts, fmt.Sprintf(`{"id":%q,"author_id":%q,"text":%s}`, p.Ref.PostID, p.Ref.Author.ID, quote(p.Ref.Text)))
	}
	users = append(users, xUser(p.Author))
	for i, file := range p.Media {
		if file.Type == "image" {
			media = append(media, fmt.Sprintf(`{"media_key":%s,"type":"photo","url":%q}`, xMediaKey(p, i), file.URL))
			continue
		}
		media = append(media, fmt.Sprintf(`{"media_key":%s,"type":"video","preview_image_url":%q,"variants":%s}`,
			xMediaKey(p, i), file.Thumbnail, videoVariants(file, "bit_rate")))
	}
	return fmt.Sprintf(`{"users":%s,"tweets":%s,"media":%s}`, list(users...), list(posts...), list(media...))
}

// videoVariants puts the best file between a worse one and a playlist.
func videoVariants(file schema.Media, rateName string) string {
	return fmt.Sprintf(`[{%[1]q:256000,"content_type":"video/mp4","url":"%[2]s?small"},{%[1]q:2176000,"content_type":"video/mp4","url":"%[2]s"},`+
		`{"content_type":"application/x-mpegURL","url":"%[2]s.m3u8"}]`, rateName, file.URL)
}

func xMediaKey(p Post, i int) string { return fmt.Sprintf(`"%d_%s"`, i, p.ID) }

func xUser(a schema.Account) string {
	return fmt.Sprintf(`{"id":%q,"username":%q,"name":%s}`, a.ID, a.Handle, quote(a.Name))
}
