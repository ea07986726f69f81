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
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/internal/rawjson"
)

// urgent is the policy of a diagnosis: a person is waiting, and wants to see a failure.
var urgent = api.Policy{Urgent: true}

// Diagnose implements [ingest.Source].
func (s *Source) Diagnose(ctx context.Context) []ingest.Finding {
	defer s.transport.CloseIdleConnections()
	newest, err := s.client.Page(ctx, 0, urgent)
	if err != nil {
		check := "forum"
		if e, ok := errors.AsType[*api.StatusError](err); ok && e.Status == http.StatusForbidden && e.Type != "" {
			check = "key"
		}
		// The client's errors end in the hint.
		detail, hint := err.Error(), ""
		if i := strings.LastIndex(detail, ": "); i >= 0 {
			detail, hint = detail[:i], detail[i+2:]
		}
		return []ingest.Finding{{Check: check, Level: ingest.Fail, Detail: detail, Hint: hint}}
	}
	forum := ingest.Finding{Check: "forum", Level: ingest.OK, Detail: fmt.Sprintf("%s answers; its newest post is %d", s.client.URL(), newest.Highest)}
	if newest.Highest == 0 {
		forum.Detail = s.client.URL() + " answers; its newest page shows no post"
	}
	return []ingest.Finding{forum, s.diagnoseKey(ctx, newest), s.diagnoseBus(ctx), s.diagnoseCategories(ctx)}
}

func (s *Source) diagnoseKey(ctx context.Context, newest api.Page) ingest.Finding {
	f := ingest.Finding{Check: "key", Level: ingest.OK, Detail: "the forum accepts the key"}
	visible := slices.IndexFunc(newest.Posts, func(p api.Post) bool { return p.Flaw == "" && !p.Withdrawn })
	switch {
	case !s.config.credentials().HasKey():
		f.Detail = "none, so only public posts are published"
	case strings.EqualFold(s.config.APIUsername, "system"):
		f.Level = ingest.Warn
		f.Detail = "the key acts as system, which reads every category"
		f.Hint = "make an account for feedgate that is in the groups it needs, and a key for that account"
	case visible >= 0:
		if answer, err := s.client.LookUp(ctx, newest.Posts[visible].ID, urgent); err == nil && answer != api.Served {
			f.Level = ingest.Warn
			f.Detail = "the key lists posts but may not fetch one, so unlisted topics count as removed, and release 3.3 shows no removals"
			f.Hint = "give the key the read-only scope"
		}
	}
	return f
}

func (s *Source) diagnoseBus(ctx context.Context) ingest.Finding {
	_, _, err := s.client.Subscribe().Poll(ctx)
	if err == nil {
		return ingest.Finding{Check: "bus", Level: ingest.OK, Detail: "the message bus answers, so new posts are seen at once"}
	}
	f := ingest.Finding{
		Check: "bus", Level: ingest.Warn, Detail: fmt.Sprintf("new posts will take up to %v: %v", s.config.pollInterval(true), err),
		Hint: "let POST requests to /message-bus/ through, or lower poll_interval",
	}
	if e, ok := errors.AsType[*api.StatusError](err); ok && e.Status == http.StatusForbidden && s.config.credentials().HasKey() {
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

// listCategories lists those that the key can see. A large forum has only some of them in /site.json.
func (s *Source) listCategories(ctx context.Context) (all []category) {
	for _, path := range []string{"/site.json", "/categories.json?include_subcategories=true"} {
		var reply struct {
			Categories []category `json:"categories"`
			List       struct {
				Categories []category `json:"categories"`
			} `json:"category_list"`
		}
		body, err := s.client.Get(ctx, path, false, urgent)
		if err != nil || json.Unmarshal(body, &reply, rawjson.Lenient) != nil {
			continue
		}
		for queue := slices.Concat(reply.Categories, reply.List.Categories); len(queue) > 0; queue = queue[1:] {
			next := queue[0]
			queue = append(queue, next.Children...)
			if !slices.ContainsFunc(all, func(c category) bool { return c.ID == next.ID }) {
				all = append(all, next)
			}
		}
	}
	return all
}

func (s *Source) diagnoseCategories(ctx context.Context) ingest.Finding {
	f := ingest.Finding{Check: "categories", Level: ingest.OK, Detail: "no restricted category would be published"}
	filter := s.config.Categories
	if !s.config.credentials().HasKey() && len(filter.Include) == 0 {
		return f
	}
	all := s.listCategories(ctx)
	var restricted []string
	unknown := slices.Clone(filter.Include)
	for _, c := range all {
		if c.Restricted && filter.allow(c.ID) {
			restricted = append(restricted, fmt.Sprintf("%.60q (%d)", s.client.Redact(c.Name), c.ID))
		}
		unknown = slices.DeleteFunc(unknown, func(id int64) bool { return id == c.ID })
	}
	switch {
	case len(all) == 0:
		f.Level = ingest.Warn
		f.Detail = "the forum's categories cannot be listed, so restricted ones may be published"
		f.Hint = "give the key the read-only scope, or check the account's groups on the forum"
	case len(restricted) > 0:
		f.Level = ingest.Warn
		f.Detail = "restricted categories would be published: " + strings.Join(restricted, ", ")
		f.Hint = "unless every subscriber may read them, add their ids to categories.exclude, or take the account out of their groups"
	case len(unknown) > 0:
		f.Level = ingest.Warn
		f.Detail = fmt.Sprintf("categories.include has %v, which the forum does not show to this reader", unknown)
		f.Hint = "correct the ids, or use a key that may read them"
	}
	return f
}
