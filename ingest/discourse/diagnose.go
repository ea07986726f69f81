package discourse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/bus"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/live"
)

// urgentOnce is the policy of a diagnosis: a person is waiting, and wants to see a failure.
var urgentOnce = api.Policy{Urgent: true}

// Diagnose implements [ingest.Source].
func (s *Source) Diagnose(ctx context.Context) []ingest.Finding {
	defer s.transport.CloseIdleConnections()
	newest, err := s.client.Page(ctx, 0, urgentOnce)
	if err != nil {
		check := "forum"
		if e, ok := errors.AsType[*api.StatusError](err); ok && e.Status == http.StatusForbidden && e.Type != "" {
			check = "key"
		}
		// The client's errors end in the hint.
		detail, hint, _ := strings.CutLast(err.Error(), ": ")
		return []ingest.Finding{{Check: check, Level: ingest.Fail, Detail: detail, Hint: hint}}
	}
	forum := ingest.Finding{Check: "forum", Level: ingest.OK, Detail: fmt.Sprintf("%s answers; its newest post is %d", s.client.URL(), newest.Highest)}
	if newest.Highest == 0 {
		forum.Detail = s.client.URL().String() + " answers; its newest page shows no post"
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
		f.Detail = "the key acts as system, which reads every category and private message"
		f.Hint = "make an account for feedgate that is in the groups it needs, and a key for that account"
	case visible >= 0:
		if _, answer, err := s.client.LookUp(ctx, newest.Posts[visible].ID, urgentOnce); err == nil && answer != api.Served {
			f.Level = ingest.Warn
			f.Detail = "the key lists posts but may not fetch one, so a post that the forum cannot render holds up others, and release 3.3 shows few removals"
			f.Hint = "give the key the read-only scope"
		}
	}
	return f
}

func (s *Source) diagnoseBus(ctx context.Context) ingest.Finding {
	err := bus.Check(ctx, s.client)
	if err == nil {
		return ingest.Finding{Check: "bus", Level: ingest.OK, Detail: "the message bus answers, so new posts are seen at once"}
	}
	f := ingest.Finding{
		Check: "bus", Level: ingest.Warn, Detail: fmt.Sprintf("new posts will take up to %v: %v", min(s.config.pollInterval(), live.BusDownInterval), err),
		Hint: "let POST requests to /message-bus/ through, or lower poll_interval",
	}
	if e, ok := errors.AsType[*api.StatusError](err); ok && e.Status == http.StatusForbidden && s.config.credentials().HasKey() {
		f.Hint = "lower poll_interval; or, if the forum requires a login, use api_key with the global scope, which alone may poll the bus there"
	}
	return f
}

func (s *Source) diagnoseCategories(ctx context.Context) ingest.Finding {
	f := ingest.Finding{Check: "categories", Level: ingest.OK, Detail: "no restricted category would be published"}
	rule := s.config.categoryRule()
	named := slices.Concat(rule.Include, rule.Restricted.IDs)
	if !rule.HasKey && len(named)+len(rule.Exclude) == 0 {
		return f
	}
	listing, err := category.NewLister(categoryGetter{s.client}, rule.HasKey).List(ctx, nil)
	if err != nil {
		return diagnoseUnlisted(rule, err)
	}
	published, withheld := s.describeRestricted(rule, listing)
	if len(withheld) > 0 {
		f.Detail += "; categories.restricted or categories.include could add " + strings.Join(withheld, ", ")
	}
	unseen := slices.DeleteFunc(named, func(id int64) bool { return listing.Categories[id].ID == id })
	const checkReaders = "unless every subscriber may read them, take them out of categories.restricted and categories.include"
	switch unlistable := rule.HasKey && listing.Keyless; {
	case len(published) > 0:
		return categoryWarning("restricted categories would be published: "+strings.Join(published, ", "), checkReaders)
	case unlistable && rule.Restricted.All:
		return categoryWarning("the key may not list categories, and all restricted ones that it reads would be published", checkReaders)
	case unlistable && len(unseen) > 0:
		return categoryWarning(fmt.Sprintf("the categories %v are not public, and would be published if the key reads them", unseen), checkReaders)
	case len(unseen) > 0:
		return categoryWarning(fmt.Sprintf("the config names the categories %v, which the forum does not show to this reader", unseen),
			"correct the ids, or use a key that may read them")
	}
	return f
}

func categoryWarning(detail, hint string) ingest.Finding {
	return ingest.Finding{Check: "categories", Level: ingest.Warn, Detail: detail, Hint: hint}
}

// diagnoseUnlisted says what a rule does when nothing is known of the categories.
func diagnoseUnlisted(rule category.Rule, err error) ingest.Finding {
	const hint = "give the key the read-only scope, or ask the forum's staff why its categories cannot be read"
	switch {
	case !rule.HasKey:
		return categoryWarning(fmt.Sprintf("an id in the config will not cover its subcategories: %v", err), "list the subcategories' ids too")
	case rule.Restricted.All && len(rule.Include)+len(rule.Exclude) == 0:
		return categoryWarning(fmt.Sprintf("all restricted categories that the key reads would be published: %v", err), hint)
	}
	f := categoryWarning(fmt.Sprintf("posts would be held back, as their categories may be restricted: %v", err), hint)
	if len(rule.Include) == 0 {
		f.Level = ingest.Fail
	}
	return f
}

// describeRestricted names the restricted categories that would be published, and those that would not.
func (s *Source) describeRestricted(rule category.Rule, listing category.Listing) (published, withheld []string) {
	flags := category.NewFlags(rule, listing.Categories)
	for _, id := range slices.Sorted(maps.Keys(listing.Categories)) {
		c := listing.Categories[id]
		switch name := fmt.Sprintf("%.60q (%d)", s.client.Redact(c.Name), id); {
		case !c.Restricted:
		case flags.Verdict(id) == category.Allowed:
			published = append(published, name)
		default:
			withheld = append(withheld, name)
		}
	}
	return published, withheld
}
