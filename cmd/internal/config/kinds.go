package config

import (
	"strings"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse"
	"github.com/feedgate/feedgate/ingest/x"
)

// kinds is the one list of the kinds of source. Each is a key of the config file.
var kinds = []ingest.Kind{discourse.Kind, x.Kind}

// KindNames returns the kinds' keys for a message, as in "discourse or x".
func KindNames() string {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = string(kind.Name)
	}
	return strings.Join(names, " or ")
}
