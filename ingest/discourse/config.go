package discourse

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/schema"
)

const (
	defaultPollInterval = 10 * time.Minute
	defaultWatchTopics  = 300
	maxWatchTopics      = 5000
)

// Config describes one forum. Zero values mean the defaults.
type Config struct {
	Name string `yaml:"name"`
	// URL is the forum's address, with its subfolder if it has one.
	URL         string `yaml:"url" config:"url"`
	APIKey      string `yaml:"api_key" config:"secret"`
	APIUsername string `yaml:"api_username"`
	UserAPIKey  string `yaml:"user_api_key" config:"secret"`
	// CA is a PEM file of extra roots.
	CA                string        `yaml:"ca" config:"certificates"`
	Backfill          Backfill      `yaml:"backfill"`
	RequestsPerMinute float64       `yaml:"requests_per_minute"`
	PollInterval      time.Duration `yaml:"poll_interval"`
	SweepInterval     time.Duration `yaml:"sweep_interval"`
	Categories        Categories    `yaml:"categories"`
	// WatchTopics is how many of the most recently active topics to follow on the message bus.
	WatchTopics *int `yaml:"watch_topics"`
	// WebhookSecret is what the forum signs its webhooks with.
	WebhookSecret string `yaml:"webhook_secret" config:"secret"`

	UserAgent string `yaml:"-"`
	// DialContext replaces the network, for a forum simulated in memory.
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error) `yaml:"-"`
}

// Kind is the kind of source that reads a forum.
var Kind = ingest.Kind{
	Name: schema.KindDiscourse,
	NewConfig: func(b ingest.Basics) ingest.Config {
		return &Config{Name: b.Name, URL: b.URL, UserAgent: b.UserAgent}
	},
	NewSource: func(c ingest.Config, m *ingest.Monitor) (ingest.Source, error) {
		s, err := New(*c.(*Config), m)
		if err != nil {
			return nil, err
		}
		s.starts = starts
		return s, nil
	},
}

// starts lets 100 forums a second begin. A thousand that all read their first page
// at once would take twice the memory that they need afterwards.
var starts = rate.NewLimiter(100, 20)

// SourceName implements [ingest.Config].
func (c Config) SourceName() string { return c.Name }

// Backfill asks for the forum's history above an id.
type Backfill struct {
	On    bool
	After int64
}

// UnmarshalText reads "true", "false" or a post id.
func (b *Backfill) UnmarshalText(text []byte) error {
	switch s := strings.ToLower(string(text)); s {
	case "true", "false":
		*b = Backfill{On: s == "true"}
	default:
		after, ok := api.ParseID(s)
		if !ok {
			return errors.New("write true for all history, false for none, or the post id to start after")
		}
		*b = Backfill{On: true, After: after}
	}
	return nil
}

// Validate returns an [ingest.KeyError] for the first bad setting.
func (c Config) Validate() error {
	u, err := url.Parse(c.URL)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return ingest.BadKey("url", "give the forum's address, such as https://forum.example.com")
	case u.RawQuery != "" || u.Fragment != "" || strings.HasSuffix(u.Path, ".json"):
		return ingest.BadKey("url", "give the address of the forum's front page, with no ?, # or .json part")
	case c.APIKey != "" && c.UserAPIKey != "":
		return ingest.BadKey("user_api_key", "api_key is set too: keep one of them")
	case c.APIUsername != "" && c.APIKey == "":
		return ingest.BadKey("api_username", "it needs an api_key: add one, or remove api_username")
	case c.Backfill.After < 0 || c.Backfill.After > api.MaxID:
		return ingest.BadKey("backfill", "%d is no post id: write true, false or the id to start after", c.Backfill.After)
	case c.RequestsPerMinute != 0 && !(c.RequestsPerMinute >= 0.1 && c.RequestsPerMinute <= 1e12):
		return ingest.BadKey("requests_per_minute", "%v is out of range: give 0.1 or more, or leave it out", c.RequestsPerMinute)
	case c.PollInterval != 0 && c.PollInterval < time.Second:
		return ingest.BadKey("poll_interval", "%v is too short: give 1s or more", c.PollInterval)
	case c.SweepInterval != 0 && c.SweepInterval < time.Second:
		return ingest.BadKey("sweep_interval", "%v is too short: give 1s or more", c.SweepInterval)
	case c.watchTopics() < 0 || c.watchTopics() > maxWatchTopics:
		return ingest.BadKey("watch_topics", "%d is out of range: give 0 to %d, as each topic costs the forum work", c.watchTopics(), maxWatchTopics)
	}
	for _, header := range [][2]string{{"api_key", c.APIKey}, {"api_username", c.APIUsername}, {"user_api_key", c.UserAPIKey}} {
		if strings.ContainsFunc(header[1], unicode.IsControl) {
			return ingest.BadKey(header[0], "it holds a line break or another control character: remove that")
		}
	}
	return c.Categories.validate()
}

// Secrets lists the values that must never be shown.
func (c Config) Secrets() []string {
	secrets := []string{c.APIKey, c.UserAPIKey, c.WebhookSecret}
	if u, err := url.Parse(c.URL); err == nil {
		if u.User != nil {
			password, ok := u.User.Password()
			secrets = append(secrets, password, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
			if !ok {
				secrets = append(secrets, u.User.Username())
			}
		}
		for _, values := range u.Query() {
			secrets = append(secrets, values...)
		}
	}
	return slices.DeleteFunc(secrets, func(s string) bool { return s == "" })
}

func (c Config) credentials() api.Credentials {
	return api.Credentials{APIKey: c.APIKey, APIUsername: c.APIUsername, UserAPIKey: c.UserAPIKey}
}

func (c Config) pollInterval() time.Duration { return cmp.Or(c.PollInterval, defaultPollInterval) }

func (c Config) watchTopics() int {
	if c.WatchTopics == nil {
		return defaultWatchTopics
	}
	return *c.WatchTopics
}
