package erasure

import (
	"encoding/json/v2"
	"iter"
	"strings"

	"github.com/feedgate/feedgate/schema"
)

// longID is the number of digits from which a number counts as an id wherever it stands.
const longID = 8

// rejectedMentions lists the posts and authors that a rejected record may be
// about, and the object that holds its input.
func rejectedMentions(kind schema.Kind, body []byte) []Digest {
	var r schema.Rejected
	if json.Unmarshal(body, &r) != nil {
		return nil
	}
	mentions := inputMentions(kind, r.Data.Bytes)
	if kind == schema.KindDiscourse && r.Data.Position != "" {
		mentions = append(mentions, postDigest(r.Data.Position))
	}
	if r.Data.Object != "" {
		mentions = append(mentions, objectDigest(r.Data.Object))
	}
	return mentions
}

// inputMentions lists the posts and authors that rejected input may be about.
// The input may be cut short or be no JSON at all, so it is read as words.
func inputMentions(kind schema.Kind, input []byte) []Digest {
	if kind == schema.KindDiscourse {
		return forumMentions(input)
	}
	return feedMentions(input)
}

// forumMentions reads a Discourse post. It starts with its own id, and names its author in user_id.
func forumMentions(input []byte) []Digest {
	var post, author []Digest
	for key, value := range wordPairs(input) {
		switch {
		case key == "id" && post == nil:
			post = []Digest{postDigest(value)}
		case key == "user_id":
			author = append(author, authorDigest(value))
		}
	}
	return append(post, author...)
}

// feedMentions reads a frame of unknown shape. Any id in it may be a post's or an author's.
func feedMentions(input []byte) []Digest {
	var mentions []Digest
	for key, value := range wordPairs(input) {
		if isIDKey(key) || len(value) >= longID && strings.Trim(value, "0123456789") == "" {
			mentions = append(mentions, postDigest(value), authorDigest(value))
		}
	}
	return mentions
}

// firstPostID returns the first value in rejected input whose key says that it is a post's id.
func firstPostID(input []byte) string {
	for key, value := range wordPairs(input) {
		switch strings.ToLower(key) {
		case "tweetid", "tweet_id", "postid", "post_id":
			return value
		}
	}
	return ""
}

// isIDKey accepts keys such as id, id_str, user_id and authorId. A sid is a position.
func isIDKey(key string) bool {
	key = strings.TrimSuffix(key, "_str")
	return key != "sid" && len(key) >= 2 && strings.EqualFold(key[len(key)-2:], "id")
}

// wordPairs yields each word of the input with the word before it. In JSON,
// also in JSON that is quoted inside JSON, that pairs a plain value with its key.
func wordPairs(input []byte) iter.Seq2[string, string] {
	return func(yield func(previous, word string) bool) {
		previous := ""
		for word := range strings.FieldsFuncSeq(string(input), isPunctuation) {
			if !yield(previous, word) {
				return
			}
			previous = word
		}
	}
}

func isPunctuation(r rune) bool {
	switch r {
	case '"', '\\', ':', ',', '{', '}', '[', ']', ' ', '\t', '\r', '\n':
		return true
	}
	return false
}
