package publish

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/embedded"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/schema"
)

// Config is the `nats` section of the config file. Zero values mean the defaults.
type Config struct {
	// URL is one server or several, with commas. With no URL and no Context,
	// an embedded server runs.
	URL string `yaml:"url" config:"url"`
	// Context names a context of the nats CLI. The other keys override it.
	Context string `yaml:"context"`

	// Domain is the JetStream domain, if it is not the connected server's own.
	Domain string `yaml:"domain"`

	User     string `yaml:"user"`
	Password string `yaml:"password" config:"secret"`
	Token    string `yaml:"token" config:"secret"`
	// Creds, NKey, Cert, Key and CA are paths, as in the nats CLI.
	Creds string `yaml:"creds" config:"file"`
	NKey  string `yaml:"nkey" config:"file"`
	Cert  string `yaml:"cert" config:"file"`
	Key   string `yaml:"key" config:"file"`
	CA    string `yaml:"ca" config:"certificates"`

	// These apply when feedgate creates a stream or a bucket.
	Replicas        int           `yaml:"replicas"`
	DuplicateWindow time.Duration `yaml:"duplicate_window"`
	MaxAge          time.Duration `yaml:"max_age"`
	MaxBytes        int64         `yaml:"max_bytes" config:"size"`

	// Prefix goes before every subject, stream and bucket.
	Prefix string `yaml:"prefix"`
	// Subjects is the layout of the records' subjects: plain or keyed.
	Subjects string `yaml:"subjects"`
}

// DefaultLease is the TTL of a lease, unless Options.Lease sets another.
const DefaultLease = 10 * time.Second

// minMaxBytes leaves room for a record of ordinary size.
const minMaxBytes = 16 << 10

// WithEnv fills empty keys from the variables of the nats CLI. Credentials
// come as a set, so that a stray variable cannot mix with the file's.
func (c Config) WithEnv(getenv func(string) string) Config {
	if c.URL == "" && c.Context == "" {
		c.URL = getenv("NATS_URL")
		c.Context = getenv("NATS_CONTEXT")
	}
	if c.User+c.Token+c.Creds+c.NKey == "" {
		c.User = getenv("NATS_USER")
		c.Token = getenv("NATS_TOKEN")
		c.Creds = getenv("NATS_CREDS")
		c.NKey = getenv("NATS_NKEY")
	}
	if c.User != "" {
		c.Password = cmp.Or(c.Password, getenv("NATS_PASSWORD"))
	}
	c.Cert = cmp.Or(c.Cert, getenv("NATS_CERT"))
	c.Key = cmp.Or(c.Key, getenv("NATS_KEY"))
	c.CA = cmp.Or(c.CA, getenv("NATS_CA"))
	return c
}

// UsesEmbedded reports whether the config names no server.
func (c Config) UsesEmbedded() bool { return c.URL == "" && c.Context == "" }

func (c Config) names() conn.Names { return conn.Names{Prefix: c.Prefix, Keyed: c.Subjects == "keyed"} }

// token reads a user with no password as a token, like the nats CLI.
func (c Config) token() string {
	if c.Password != "" {
		return c.Token
	}
	return cmp.Or(c.Token, c.User)
}

// Secrets lists the values that must never be shown.
func (c Config) Secrets() []string {
	secrets := []string{c.Password, c.token()}
	servers, _ := c.servers() // Validate reports a bad URL
	for _, u := range servers {
		if password, ok := u.User.Password(); ok {
			secrets = append(secrets, password)
		} else {
			secrets = append(secrets, u.User.Username()) // a lone name is a token
		}
	}
	return secrets
}

var prefixPattern = regexp.MustCompile(`^[A-Za-z0-9_-]{0,32}$`)

// Validate returns an [ingest.KeyError] for the first bad setting.
func (c Config) Validate() error {
	if _, err := c.servers(); err != nil {
		return err
	}
	switch {
	case c.Password != "" && c.User == "":
		return ingest.BadKey("password", "needs a user: set nats.user, or use nats.token")
	case (c.Cert == "") != (c.Key == ""):
		return ingest.BadKey("cert", "a client certificate needs both cert and key: set the other one")
	case c.Replicas < 0 || c.Replicas > 5:
		return ingest.BadKey("replicas", "is %d: use 1, or 3 or 5 on a cluster", c.Replicas)
	case c.Replicas > 1 && c.UsesEmbedded():
		return ingest.BadKey("replicas", "is %d, but the embedded server is one node: use 1, or set nats.url to a cluster", c.Replicas)
	case c.DuplicateWindow != 0 && c.DuplicateWindow < time.Second:
		return ingest.BadKey("duplicate_window", "is %s: use 1s or more", c.DuplicateWindow)
	case c.MaxAge != 0 && c.MaxAge < time.Second:
		return ingest.BadKey("max_age", "is %s: use 1s or more, or 0s to keep everything", c.MaxAge)
	case c.MaxBytes != 0 && c.MaxBytes < minMaxBytes:
		return ingest.BadKey("max_bytes", "is %d: use %d or more, or 0 for no limit", c.MaxBytes, minMaxBytes)
	case strings.ContainsAny(c.Domain, ".*> \t\r\n"):
		return ingest.BadKey("domain", "is %q: write the domain's name, with no dot, space or wildcard", c.Domain)
	case c.Domain != "" && c.UsesEmbedded():
		return ingest.BadKey("domain", "is set, but the embedded server has none: leave it out, or set nats.url")
	case !slices.Contains([]string{"", "plain", "keyed"}, c.Subjects):
		return ingest.BadKey("subjects", "is %q: use plain, or keyed to put the source and the account or category in each subject", c.Subjects)
	case !prefixPattern.MatchString(c.Prefix):
		return ingest.BadKey("prefix", "is %q: use up to 32 letters, digits, - and _, with no dot", c.Prefix)
	case slices.Contains(schema.Kinds(), schema.Kind(c.Prefix)):
		return ingest.BadKey("prefix", "is %q, which would overlap the subjects %s.>: choose another", c.Prefix, c.Prefix)
	}
	return nil
}

func (c Config) servers() ([]*url.URL, error) {
	if c.URL == "" {
		return nil, nil
	}
	var servers []*url.URL
	for server := range strings.SplitSeq(c.URL, ",") {
		server = strings.TrimSpace(server)
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		u, err := url.Parse(server)
		if err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
			// The value is not quoted: it may hold a password.
			return nil, ingest.BadKey("url", "is not a NATS address: write it as nats://host:4222 or tls://host:4222")
		}
		servers = append(servers, u)
	}
	return servers, nil
}

// embeddedAuth is what the embedded server asks of its clients.
func (c Config) embeddedAuth() embedded.Auth {
	if c.Password != "" {
		return embedded.Auth{User: c.User, Password: c.Password}
	}
	return embedded.Auth{Token: c.token()}
}

// ValidateEmbedded returns an [ingest.KeyError] for the first bad setting of the `embedded` section.
func (c Config) ValidateEmbedded(e embedded.Config) error {
	if err := e.Validate(); err != nil {
		return err
	}
	if c.UsesEmbedded() && !e.IsLoopback() && c.Password+c.Token == "" {
		return ingest.BadKey("listen", "%s is open to the network, which needs a credential: "+
			"set nats.token, or nats.user and nats.password, or listen on 127.0.0.1", e.Listen)
	}
	return nil
}

// address is the config's servers, without credentials.
func (c Config) address() string {
	servers, _ := c.servers() // Validate reports a bad URL
	if len(servers) == 0 {
		return "context " + c.Context
	}
	var hosts []string
	for _, u := range servers {
		hosts = append(hosts, (&url.URL{Scheme: u.Scheme, Host: u.Host}).String())
	}
	return strings.Join(hosts, ",")
}
