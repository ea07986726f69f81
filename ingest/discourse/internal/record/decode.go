package record

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"strconv"
	"strings"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

// stored has the fields of any record that a recovery needs.
type stored struct {
	ID   string `json:"id"`
	Data struct {
		Position   string         `json:"position"`
		Backfill   bool           `json:"backfill"`
		Topic      schema.Topic   `json:"topic"`
		CategoryID string         `json:"category_id"`
		Original   jsontext.Value `json:"original"`

		Reason string `json:"reason"`
		After  string `json:"after"`
		Before string `json:"before"`
	} `json:"data"`
}

// Decode returns the change that a stored record stands for. Some stand for none:
// an erasure, a rejected post that had no id, and the Log's own gaps.
func Decode(body []byte) (c tracker.Change, ok bool, err error) {
	var r stored
	if err := json.Unmarshal(body, &r, rawjson.Lenient); err != nil {
		return c, false, err
	}
	switch {
	case r.Data.Reason == string(schema.GapUnreadable):
		c, ok = r.gap()
	case r.Data.Position == "":
		return c, false, nil
	default:
		c, ok = r.change()
	}
	if !ok {
		return c, false, fmt.Errorf("its id %q is not one of feedgate's", r.ID)
	}
	return c, true, nil
}

func (r *stored) gap() (tracker.Change, bool) {
	const longest = 1 << 16 // far more ids than are ever read at once
	after, afterOK := api.ParseID(r.Data.After)
	before, beforeOK := api.ParseID(r.Data.Before)
	c := tracker.Change{Kind: tracker.Unreadable, Post: &api.Post{ID: after + 1}, Through: before - 1}
	return c, afterOK && beforeOK && before-after < longest
}

func (r *stored) change() (tracker.Change, bool) {
	postID, rest, _ := strings.Cut(r.ID, ":")
	kind, count, _ := strings.Cut(rest, ":")
	id, ok := api.ParseID(postID)
	number, err := strconv.ParseUint(cmp.Or(count, "0"), 10, 32)

	post := api.ParsePost(r.Data.Original)
	post.ID = id
	// The original of a post that was looked up by id lacks these two.
	post.Topic.Title = r.Data.Topic.Title
	post.Category, _ = api.ParseID(r.Data.CategoryID)
	return tracker.Change{Kind: tracker.Kind(kind), Post: &post, Number: uint32(number), Historical: r.Data.Backfill}, ok && err == nil
}
