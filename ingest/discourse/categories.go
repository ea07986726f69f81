package discourse

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
)

// Categories chooses posts by category id.
type Categories struct {
	// Include, unless empty, lists the only categories to publish. In it and in
	// Exclude, an id covers its subcategories too. Exclude wins.
	Include []int64 `yaml:"include"`
	Exclude []int64 `yaml:"exclude"`
	// Restricted names the restricted categories that may be published. So does Include.
	Restricted Restricted `yaml:"restricted"`
}

// Restricted is all of the categories that the forum marks read_restricted, or some of them.
type Restricted struct {
	All bool
	IDs []int64 `config:"list"`
}

// UnmarshalText reads "true" or "false".
func (r *Restricted) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "true":
		*r = Restricted{All: true}
	case "false":
		*r = Restricted{}
	default:
		return errors.New("write true for all restricted categories, false for none, or a list of ids such as [4, 9]")
	}
	return nil
}

func (c Categories) validate() error {
	for _, id := range c.Include {
		if id <= 0 || slices.Contains(c.Exclude, id) {
			return ingest.BadKey("categories.include", "%d must be a category's id, and not also excluded", id)
		}
	}
	const notAnID = "%d is no category's id: it is the number that ends the category's URL"
	for _, id := range c.Exclude {
		if id <= 0 {
			return ingest.BadKey("categories.exclude", notAnID, id)
		}
	}
	for _, id := range c.Restricted.IDs {
		if id <= 0 {
			return ingest.BadKey("categories.restricted", notAnID, id)
		}
	}
	return nil
}

func (c Config) categoryRule() category.Rule {
	return category.Rule{
		Include: c.Categories.Include, Exclude: c.Categories.Exclude,
		Restricted: category.Restricted(c.Categories.Restricted), HasKey: c.credentials().HasKey(), SpareKey: c.UserAPIKey != "",
	}
}

// categoryGetter is the client as a [category.Getter]. Its requests are urgent,
// as posts wait for them.
type categoryGetter struct{ client *api.Client }

func (g categoryGetter) Get(ctx context.Context, path string, keyless bool) (int, []byte, error) {
	// Ride out a short outage. Posts that are held back meanwhile would come out of order.
	retries := 3
	body, err := g.client.Get(ctx, path, keyless, api.Policy{Urgent: true, KeepTrying: func(err error) bool {
		retries--
		e, refused := errors.AsType[*api.StatusError](err)
		return retries >= 0 && (!refused || e.Status > http.StatusInternalServerError)
	}})
	if e, ok := errors.AsType[*api.StatusError](err); ok && e.Status != http.StatusTooManyRequests {
		return e.Status, nil, nil
	}
	return http.StatusOK, body, err
}
