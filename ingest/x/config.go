package x

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/transport"
	"github.com/feedgate/feedgate/schema"
)

// Config is one entry of the config file's `x` list. Zero values mean the defaults.
type Config struct {
	Name string `yaml:"name"`
	// URL is the feed's WebSocket.
	URL string `yaml:"url" config:"url"`
	// Token goes in "Authorization: Bearer", unless TokenHeader or TokenQuery
	// names another place.
	Token       string `yaml:"token" config:"secret"`
	TokenHeader string `yaml:"token_header"`
	TokenQuery  string `yaml:"token_query"`
	// CA is a PEM file of extra roots.
	CA string `yaml:"ca" config:"certificates"`

	// IdleTimeout is how long a socket may bring no data and no pong.
	IdleTimeout time.Duration `yaml:"idle_timeout"`
	// ReplayLimit and Retention describe the provider: the most events that it
	// replays on one socket, and how long it keeps them.
	ReplayLimit int           `yaml:"replay_limit"`
	Retention   time.Duration `yaml:"retention"`

	Fields    Fields `yaml:"fields"`
	UserAgent string `yaml:"-"`
}

// Fields says where a frame keeps each value, as dotted paths.
type Fields = decode.Fields

const cursorParam = "last_id"

// Kind is the kind of source that reads a feed.
var Kind = ingest.Kind{
	Name: schema.KindX,
	NewConfig: func(b ingest.Basics) ingest.Config {
		return &Config{Name: b.Name, URL: b.URL, UserAgent: b.UserAgent}
	},
	NewSource: func(c ingest.Config, m *ingest.Monitor) (ingest.Source, error) { return New(*c.(*Config), m) },
}

// SourceName implements [ingest.Config].
func (c Config) SourceName() string { return c.Name }

// Defaults.
const (
	DefaultIdleTimeout = time.Minute
	DefaultReplayLimit = 5000
	DefaultRetention   = 24 * time.Hour
)

func (c Config) withDefaults() Config {
	c.IdleTimeout = cmp.Or(c.IdleTimeout, DefaultIdleTimeout)
	c.ReplayLimit = cmp.Or(c.ReplayLimit, DefaultReplayLimit)
	c.Retention = cmp.Or(c.Retention, DefaultRetention)
	c.UserAgent = cmp.Or(c.UserAgent, "feedgate")
	return c
}

// Validate returns an [ingest.KeyError] for the first bad setting.
func (c Config) Validate() error {
	u, err := url.Parse(c.URL)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "ws" && u.Scheme != "wss":
		// The value is not quoted: it may hold a token.
		return ingest.BadKey("url", "is not a WebSocket address: write it as wss://feed.example.com/v1/stream")
	case u.Query().Has(cursorParam):
		return ingest.BadKey("url", "has a %s, which feedgate sets itself: remove it, and use `feedgate cursor set`", cursorParam)
	case !httpguts.ValidHeaderFieldValue(c.Token):
		return ingest.BadKey("token", "holds a line break or a control character: copy it again")
	case c.TokenHeader != "" && c.TokenQuery != "":
		return ingest.BadKey("token_query", "is set as well as token_header: keep the one that the provider asks for")
	case c.TokenHeader != "" && !httpguts.ValidHeaderFieldName(c.TokenHeader):
		return ingest.BadKey("token_header", "is not a header's name: write only the name, such as X-API-Key")
	case c.TokenHeader+c.TokenQuery != "" && c.Token == "":
		return ingest.BadKey("token", "is empty, though token_header or token_query says where it goes: set it")
	case c.IdleTimeout != 0 && c.IdleTimeout < time.Second:
		return ingest.BadKey("idle_timeout", "is %s: use 1s or more", c.IdleTimeout)
	case c.Retention != 0 && c.Retention < time.Second:
		return ingest.BadKey("retention", "is %s: use 1s or more", c.Retention)
	case c.ReplayLimit < 0:
		return ingest.BadKey("replay_limit", "is %d: use the most events that the provider replays, such as %d", c.ReplayLimit, DefaultReplayLimit)
	}
	if err := c.Fields.Validate(); err != nil {
		return err
	}
	_, err = ingest.TLSConfig(c.CA)
	return err
}

// Secrets lists the values that must never be shown. Any long value in the
// URL's query might be one.
func (c Config) Secrets() []string {
	return c.secrets(func(name, value string) bool {
		return len(value) >= decode.MinSecret || credentialName.MatchString(name)
	})
}

// credentials lists the secrets to remove from frames. The rest of the query
// may be filters, whose values events are bound to contain.
func (c Config) credentials() []string {
	return c.secrets(func(name, _ string) bool { return credentialName.MatchString(name) })
}

var credentialName = regexp.MustCompile(`(?i)token|secret|passw|credential|(key|auth|authorization|jwt|sig|signature)$`)

func (c Config) secrets(inQuery func(name, value string) bool) []string {
	secrets := []string{c.Token}
	if u, err := url.Parse(c.URL); err == nil { // Validate reports a bad URL
		if u.User != nil {
			password, _ := u.User.Password()
			secrets = append(secrets, cmp.Or(password, u.User.Username()), transport.BasicAuth(u.User)) // a lone name is a token
		}
		for name, values := range u.Query() {
			secrets = append(secrets, slices.DeleteFunc(values, func(v string) bool { return !inQuery(name, v) })...)
		}
	}
	return slices.DeleteFunc(secrets, func(s string) bool { return s == "" })
}
