package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/feedgate/feedgate/schema"
)

// An Answer is what the forum says when it is asked for one post by id.
type Answer int

// The answers.
const (
	Served Answer = iota
	// Withdrawn is a deleted or hidden post, as staff are served it.
	Withdrawn
	NotFound
	// Forbidden is also the answer to a bad key, or one of too narrow a scope.
	Forbidden
)

// LookUp asks for one post by id.
func (c *Client) LookUp(ctx context.Context, id int64, policy Policy) (Answer, error) {
	body, err := c.Get(ctx, fmt.Sprintf("/posts/%d.json", id), false, policy)
	if e, ok := errors.AsType[*StatusError](err); ok {
		switch {
		case e.Status == http.StatusNotFound, e.Status == http.StatusGone:
			return NotFound, nil
		case e.Status == http.StatusForbidden && e.Type == "invalid_access":
			return Forbidden, nil
		}
	}
	if err != nil {
		return Served, err
	}
	post := ParsePost(body)
	switch {
	case post.ID != id || post.Flaw == schema.RejectInvalidJSON:
		return Served, fmt.Errorf("look up post %d: %w", id, ErrNotDiscourse)
	case post.Withdrawn:
		return Withdrawn, nil
	}
	return Served, nil
}
