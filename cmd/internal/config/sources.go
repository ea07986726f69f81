package config

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse"
	"github.com/feedgate/feedgate/ingest/x"
	"github.com/feedgate/feedgate/schema"
)

// A Source is one configured source, of any kind.
type Source struct {
	ingest.Origin
	settings
	// New makes the source. It uses no network.
	New func(*ingest.Monitor) (ingest.Source, error)

	key string // such as "discourse[0]"
}

// settings is a source package's Config.
type settings interface {
	Validate() error
	Secrets() []string
}

// Sources lists the sources of every kind. A new kind is a field of [Config]
// and a loop here.
func (c *Config) Sources() (sources []Source) {
	for i, forum := range c.Discourse {
		forum.UserAgent = c.UserAgent
		sources = append(sources, wire(schema.KindDiscourse, i, forum.Name, forum, discourse.New))
	}
	for i, feed := range c.X {
		feed.UserAgent = c.UserAgent
		sources = append(sources, wire(schema.KindX, i, feed.Name, feed, x.New))
	}
	return sources
}

func wire[C settings, S ingest.Source](kind schema.Kind, i int, name string, c C, build func(C, *ingest.Monitor) (S, error)) Source {
	return Source{
		Origin:   ingest.Origin{Kind: kind, Name: name},
		settings: c,
		New:      func(m *ingest.Monitor) (ingest.Source, error) { return build(c, m) },
		key:      item(string(kind), i),
	}
}

// Source finds a source by its name.
func (c *Config) Source(name string) (Source, error) {
	var names []string
	for _, s := range c.Sources() {
		if s.Name == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	if len(names) == 0 {
		return Source{}, fmt.Errorf("no source is named %q: give the --config, --discourse or --x that the gateway runs with", name)
	}
	return Source{}, fmt.Errorf("no source is named %q: the nearest name is %q", name, nearest(name, names))
}

const maxName = 64

// A name is a KV key and part of a subject, so it has no dot.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)

func (c *Config) validateSources(f *file) {
	taken := map[string]string{}
	for _, s := range c.Sources() {
		key := s.key + ".name"
		switch other, twice := taken[s.Name]; {
		case s.Name == "":
			f.fail(key, "is missing: give the source a short name, such as main")
		case len(s.Name) > maxName || !namePattern.MatchString(s.Name):
			f.fail(key, "use up to %d letters, digits, - and _, starting with a letter or a digit; no dots or spaces", maxName)
		case twice:
			f.fail(key, "%q is also the name of %s (%s): give each source its own name in the config file", s.Name, other, f.place(other))
		default:
			taken[s.Name] = s.key
		}
		f.check(s.key, s.Validate())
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
