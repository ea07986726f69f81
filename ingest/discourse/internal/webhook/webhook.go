// Package webhook turns a forum's signed call into a command to read something
// again. Nothing else is taken from the payload: the forum renders it for its
// system user, sends calls in any order, and a recorded call can be replayed.
package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"net/http"
	"strings"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/rawjson"
)

// payload has one member, which is named after the event's type. The headers
// name the event too, but the signature does not cover them.
type payload struct {
	Post     *object `json:"post"`
	Topic    *object `json:"topic"`
	Category *object `json:"category"`
	// Solved is the post that the Solved plugin accepted, or no longer accepts.
	Solved *object `json:"solved"`
}

type object struct {
	ID      int64 `json:"id"`
	TopicID int64 `json:"topic_id"`
}

// Parse checks a call's signature and returns its command. That is the zero
// command for a ping, and for any event that names no post, topic or category.
func Parse(secret string, header http.Header, body []byte) (ingest.Command, error) {
	if !signed(secret, header.Get("X-Discourse-Event-Signature"), body) {
		return ingest.Command{}, ingest.ErrBadSignature
	}
	var p payload
	if json.Unmarshal(body, &p, rawjson.Lenient) != nil {
		// The decoder's error could quote the payload, which may be private.
		return ingest.Command{}, errors.New("the body is not the JSON of a Discourse event: set the webhook's content type to application/json")
	}
	refetch := ingest.Refetch{Background: true}
	switch {
	case p.Post != nil && p.Post.ID > 0:
		refetch.PostIDs = []int64{p.Post.ID}
	case p.Topic != nil && p.Topic.ID > 0:
		refetch.TopicIDs = []int64{p.Topic.ID}
	case p.Solved != nil && p.Solved.TopicID > 0:
		refetch.TopicIDs = []int64{p.Solved.TopicID} // another post may have lost the mark
	case p.Category != nil:
		refetch.Categories = true
	default:
		return ingest.Command{}, nil
	}
	return ingest.Command{Refetch: &refetch}, nil
}

func signed(secret, signature string, body []byte) bool {
	digits, ok := strings.CutPrefix(signature, "sha256=")
	given, err := hex.DecodeString(digits)
	if secret == "" || !ok || err != nil {
		return false
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return hmac.Equal(given, mac.Sum(nil))
}
