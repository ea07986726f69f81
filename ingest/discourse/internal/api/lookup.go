package api

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

// An Answer is what the forum says when it is asked for one post by id.
type Answer int

// The answers.
const (
	Served Answer = iota
	NotFound
	// Forbidden is also the answer to a bad key, or one of too narrow a scope.
	Forbidden
)

// LookUp asks for one post by id. Served that way, a post has no topic title and
// no category: [Post.SetTopic] adds them.
func (c *Client) LookUp(ctx context.Context, id int64, policy Policy) (post Post, answer Answer, err error) {
	wasInvalid := false
	err = c.do(ctx, request{
		purpose: fmt.Sprint("look up post ", id), path: fmt.Sprintf("/posts/%d.json", id), policy: policy,
		read: func(resp *http.Response, fetch uint64) error {
			body, err := c.readBody(resp)
			if err != nil {
				return err
			}
			post = ParsePost(body)
			post.Fetch = fetch
			post.ListedByOldReleases = post.action
			post.Omitted, _ = io.Copy(io.Discard, resp.Body)
			switch {
			case post.ID != id:
				return ErrNotDiscourse
			case post.Omitted > 0:
				post.Flaw = schema.RejectTooLarge
			case post.Flaw == schema.RejectInvalidJSON && !wasInvalid:
				wasInvalid = true // it may just have been cut short, so only the second time counts
				return ErrNotDiscourse
			}
			return nil
		},
	})
	if e, ok := errors.AsType[*StatusError](err); ok {
		switch {
		case e.Status == http.StatusNotFound, e.Status == http.StatusGone:
			return Post{}, NotFound, nil
		case e.Status == http.StatusForbidden && e.Type == "invalid_access":
			return Post{}, Forbidden, nil
		}
	}
	return post, Served, err
}

// A Topic is what a post's topic adds to the post.
type Topic struct {
	Title    string
	Category int64
	// Withdrawn marks a topic that is deleted or a private message. Its
	// posts are on no page, but may still be served by id.
	Withdrawn bool
	Unlisted  bool
}

// Topic asks for one topic.
func (c *Client) Topic(ctx context.Context, id int64, policy Policy) (Topic, error) {
	body, err := c.Get(ctx, fmt.Sprintf("/t/%d.json", id), false, policy)
	if err != nil {
		return Topic{}, err
	}
	var fields struct {
		ID         loose `json:"id"`
		Title      loose `json:"title"`
		CategoryID loose `json:"category_id"`
		Archetype  loose `json:"archetype"`
		Visible    loose `json:"visible"`
		DeletedAt  loose `json:"deleted_at"`
	}
	if json.Unmarshal(body, &fields, rawjson.Lenient) != nil || fields.ID.id() != id {
		return Topic{}, fmt.Errorf("read topic %d: %w", id, ErrNotDiscourse)
	}
	return Topic{
		Title: fields.Title.text(), Category: fields.CategoryID.id(),
		Withdrawn: fields.Archetype.text() == "private_message" || fields.DeletedAt.text() != "",
		Unlisted:  fields.Visible.isFalse(),
	}, nil
}

// SetTopic completes a post that was looked up by id.
func (p *Post) SetTopic(t Topic) {
	p.Topic.Title = t.Title
	p.Category = t.Category
	p.Withdrawn = p.Withdrawn || t.Withdrawn
	p.ListedByOldReleases = p.ListedByOldReleases || t.Unlisted
}

// IsRenderFailure reports whether err is how a forum fails when it cannot turn
// a post into JSON: with status 500, or a reply that is invalid or too large.
func IsRenderFailure(err error) bool {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Status == http.StatusInternalServerError
	}
	return errors.Is(err, ErrNotDiscourse)
}
