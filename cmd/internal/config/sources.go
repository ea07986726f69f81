package config

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/feedgate/feedgate/ingest"
)

// A Source is one configured source, of any kind.
type Source struct {
	Kind     ingest.Kind
	Settings ingest.Config

	key string // where it is in the file, such as "discourse[0]"

	// These let RereadSecrets decode the source again.
	basics ingest.Basics
	entry  *yaml.Node
	env    environment
	files  filesRead
}

// filesRead is what a source's settings took from other files.
type filesRead struct {
	// secret is true if a key had its _file form.
	secret bool
	// certificates is a hash of the PEM files, of which the settings hold only the paths.
	certificates [sha256.Size]byte
}

// Name is the source's name.
func (s Source) Name() string { return s.Settings.SourceName() }

// Origin names the source in its records.
func (s Source) Origin() ingest.Origin { return ingest.Origin{Kind: s.Kind.Name, Name: s.Name()} }

// New makes the source. It uses no network.
func (s Source) New(m *ingest.Monitor) (ingest.Source, error) { return s.Kind.NewSource(s.Settings, m) }

// addSource appends a source of this kind, and returns it to be filled in.
func (c *Config) addSource(kind ingest.Kind, basics ingest.Basics, index int) *Source {
	source := Source{Kind: kind, Settings: kind.NewConfig(basics), key: item(string(kind.Name), index), basics: basics}
	c.Sources = append(c.Sources, source)
	return &c.Sources[len(c.Sources)-1]
}

// Source finds a source by its name.
func (c *Config) Source(name string) (Source, error) {
	var names []string
	for _, s := range c.Sources {
		if s.Name() == name {
			return s, nil
		}
		names = append(names, s.Name())
	}
	if len(names) == 0 {
		return Source{}, fmt.Errorf("no source is named %q: give the --config, --discourse or --x that the gateway runs with", name)
	}
	return Source{}, fmt.Errorf("no source is named %q: the nearest name is %q", name, nearest(name, names))
}

const maxName = 64

// A name is a KV key and part of a subject, so it has no dot.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)

func (c *Config) validateSources(report *report) {
	keyOfName := map[string]string{}
	for _, s := range c.Sources {
		name := s.Name()
		key := s.key + ".name"
		other, taken := keyOfName[name]
		switch {
		case name == "":
			report.fail(key, "is missing: give the source a short name, such as main")
		case len(name) > maxName || !namePattern.MatchString(name):
			report.fail(key, "use up to %d letters, digits, - and _, starting with a letter or a digit; no dots or spaces", maxName)
		case taken:
			report.fail(key, "%q is also the name of %s (%s): give each source its own name in the config file", name, other, report.place(other))
		default:
			keyOfName[name] = s.key
		}
		report.check(s.key, s.Settings.Validate())
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// nameOf names a source after its URL. The name finds the source's position at
// the next start, so the scheme, a trailing slash and credentials do not change
// it. A path may be secret, so only its hash is used.
func nameOf(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		u = &url.URL{} // the source's Validate reports it
	}
	host, path := strings.ToLower(u.Hostname()), strings.TrimRight(u.Path, "/")
	if port := u.Port(); port != "" && port != "80" && port != "443" {
		host += ":" + port
	}
	name := strings.Trim(notInName.ReplaceAllString(host, "-"), "-")
	if name != "" && path == "" && len(name) <= maxName {
		return name
	}
	sum := sha256.Sum256([]byte(host + path))
	return strings.TrimLeft(fmt.Sprintf("%.*s-%x", maxName-7, name, sum[:3]), "-")
}
