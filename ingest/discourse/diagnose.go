package discourse

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/rawjson"
)

// Diagnose implements [ingest.Source].
func (s *Source) Diagnose(ctx context.Context) []ingest.Finding {
	defer s.client.transport.base.CloseIdleConnections()
	newest, err := s.client.page(ctx, 0, true)
	if err != nil {
		check := "forum"
		if e, ok := errors.AsType[*statusError](err); ok && e.status == http.StatusForbidden && e.errorType != "" {
			check = "key"
		}
		// The client's errors end in the mend.
		detail, mend := err.Error(), ""
		if i := strings.LastIndex(detail, ": "); i >= 0 {
			detail, mend = detail[:i], detail[i+2:]
		}
		return []ingest.Finding{{Check: check, Level: ingest.Fail, Detail: detail, Hint: mend}}
	}
	forum := ingest.Finding{Check: "forum", Level: ingest.OK, Detail: fmt.Sprintf("%s answers; its newest post is %d", s.client.public, newest.highest)}
	if newest.highest == 0 {
		forum.Detail = s.client.public + " answers; its newest page shows no post"
	}
	return []ingest.Finding{forum, s.diagnoseKey(ctx, newest), s.diagnoseBus(ctx), s.diagnoseCategories(ctx)}
}

func (s *Source) diagnoseKey(ctx context.Context, newest page) ingest.Finding {
	f := ingest.Finding{Check: "key", Level: ingest.OK, Detail: "the forum accepts the key"}
	visible := slices.IndexFunc(newest.posts, func(p post) bool { return p.flaw == "" && !p.withdrawn })
	switch {
	case !s.config.keyed():
		f.Detail = "none, so only public posts are published"
	case strings.EqualFold(s.config.APIUsername, "system"):
		f.Level, f.Detail = ingest.Warn, "the key acts as system, which reads every category"
		f.Hint = "make an account for feedgate that is in the groups it needs, and a key for that account"
	case visible >= 0:
		if fate, err := s.client.lookUp(ctx, newest.posts[visible].id, true); err == nil && fate != served {
			f.Level, f.Detail = ingest.Warn, "the key lists posts but may not fetch one, so unlisted topics count as removed, and release 3.3 shows no removals"
			f.Hint = "give the key the read-only scope"
		}
	}
	return f
}

func (s *Source) diagnoseBus(ctx context.Context) ingest.Finding {
	_, _, err := s.client.subscribe().poll(ctx)
	if err == nil {
		return ingest.Finding{Check: "bus", Level: ingest.OK, Detail: "the message bus answers, so new posts are seen at once"}
	}
	f := ingest.Finding{
		Check: "bus", Level: ingest.Warn, Detail: fmt.Sprintf("new posts will take up to %v: %v", s.pollInterval(true), err),
		Hint: "let POST requests to /message-bus/ through, or lower poll_interval",
	}
	if e, ok := errors.AsType[*statusError](err); ok && e.status == http.StatusForbidden && s.config.keyed() {
		f.Hint = "lower poll_interval; or, if the forum requires a login, use api_key with the global scope, which alone may poll the bus there"
	}
	return f
}

type category struct {
	ID         int64      `json:"id"`
	Name       string     `json:"name"`
	Restricted bool       `json:"read_restricted"`
	Children   []category `json:"subcategory_list"`
}

// categories lists those that the key can see. A large forum has only some of them in /site.json.
func (c *client) categories(ctx context.Context) (all []category) {
	for _, path := range []string{"/site.json?", "/categories.json?include_subcategories=true&"} {
		var reply struct {
			Categories []category `json:"categories"`
			List       struct {
				Categories []category `json:"categories"`
			} `json:"category_list"`
		}
		call := call{path: path + uncached(), urgent: true, timeout: requestTimeout}
		if _, err := c.do(ctx, &call); err != nil || json.Unmarshal(call.body, &reply, rawjson.Lenient) != nil {
			continue
		}
		for queue := slices.Concat(reply.Categories, reply.List.Categories); len(queue) > 0; queue = queue[1:] {
			next := queue[0]
			if queue = append(queue, next.Children...); !slices.ContainsFunc(all, func(c category) bool { return c.ID == next.ID }) {
				all = append(all, next)
			}
		}
	}
	return all
}

func (s *Source) diagnoseCategories(ctx context.Context) ingest.Finding {
	f := ingest.Finding{Check: "categories", Level: ingest.OK, Detail: "no restricted category would be published"}
	filter := s.config.Categories
	if !s.config.keyed() && len(filter.Include) == 0 {
		return f
	}
	all := s.client.categories(ctx)
	var restricted []string
	unknown := slices.Clone(filter.Include)
	for _, c := range all {
		if c.Restricted && filter.allow(c.ID) {
			restricted = append(restricted, fmt.Sprintf("%.60q (%d)", s.client.redactor.Replace(c.Name), c.ID))
		}
		unknown = slices.DeleteFunc(unknown, func(id int64) bool { return id == c.ID })
	}
	switch {
	case len(all) == 0:
		f.Level, f.Detail = ingest.Warn, "the forum's categories cannot be listed, so restricted ones may be published"
		f.Hint = "give the key the read-only scope, or check the account's groups on the forum"
	case len(restricted) > 0:
		f.Level, f.Detail = ingest.Warn, "restricted categories would be published: "+strings.Join(restricted, ", ")
		f.Hint = "unless every subscriber may read them, add their ids to categories.exclude, or take the account out of their groups"
	case len(unknown) > 0:
		f.Level, f.Detail = ingest.Warn, fmt.Sprintf("categories.include has %v, which the forum does not show to this reader", unknown)
		f.Hint = "correct the ids, or use a key that may read them"
	}
	return f
}
