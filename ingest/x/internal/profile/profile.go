// Package profile holds what feedgate knows about each built-in provider: where
// its feed is, how to dial it, and the jq program that maps its frames.
//
// A profile is a YAML file in this directory, named after the provider.
package profile

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

//go:embed *.yaml *.jq
var files embed.FS

// A Profile supplies the settings that a source's config leaves out. A zero
// value means feedgate's own default.
type Profile struct {
	URL string `yaml:"url"`
	// Query has parameters that the program relies on. Each is added to the
	// URL, also to one from the config, unless it is there already.
	Query       map[string]string `yaml:"query"`
	TokenHeader string            `yaml:"token_header"`
	TokenQuery  string            `yaml:"token_query"`
	// Subprotocols are offered in the WebSocket handshake. "{token}" stands for the token.
	Subprotocols []string `yaml:"subprotocols"`

	CursorParam string        `yaml:"cursor_param"`
	Backfill    Backfill      `yaml:"backfill"`
	IdleTimeout time.Duration `yaml:"idle_timeout"`
	MinRedial   time.Duration `yaml:"min_redial"`
	Backoff     Backoffs      `yaml:"backoff"`
	// RefusalCodes are the WebSocket close codes by which the provider refuses the key or its plan.
	RefusalCodes []int `yaml:"refusal_codes"`

	// Include names a file of jq definitions, which [Load] puts at the start of JQ.
	Include string `yaml:"include"`
	JQ      string `yaml:"jq"`
}

// Backfill describes a feed that has no cursor, but can send its last few
// minutes again. Not every account may ask for that.
type Backfill struct {
	// Param is the query parameter that takes a whole number of minutes.
	Param string        `yaml:"param"`
	Max   time.Duration `yaml:"max"`
}

// Backoffs has the waits that the provider asks for, by why the last dial failed.
type Backoffs struct {
	Network   Backoff `yaml:"network"`
	HTTP      Backoff `yaml:"http"`
	RateLimit Backoff `yaml:"rate_limit"`
}

// A Backoff starts at First and doubles up to Max. A linear one grows by First instead.
type Backoff struct {
	First  time.Duration `yaml:"first"`
	Max    time.Duration `yaml:"max"`
	Linear bool          `yaml:"linear"`
}

// Names lists the providers that have a profile, in order.
func Names() []string {
	names, _ := fs.Glob(files, "*.yaml") // the pattern is well formed
	for i, file := range names {
		names[i] = strings.TrimSuffix(file, ".yaml")
	}
	return names
}

// Load returns the profile of the provider with this name.
func Load(name string) (Profile, error) {
	if !slices.Contains(Names(), name) {
		return Profile{}, fmt.Errorf("%q has no profile: use one of %s", name, strings.Join(Names(), ", "))
	}
	text, err := files.ReadFile(name + ".yaml")
	if err != nil {
		return Profile{}, err
	}
	var p Profile
	if err := yaml.Load(text, &p, yaml.WithKnownFields()); err != nil {
		return Profile{}, fmt.Errorf("reading the profile %s: %w", name, err)
	}
	if p.Include == "" {
		return p, nil
	}
	definitions, err := files.ReadFile(p.Include)
	if err != nil {
		return Profile{}, fmt.Errorf("reading the profile %s: %w", name, err)
	}
	p.JQ = string(definitions) + p.JQ
	return p, nil
}
