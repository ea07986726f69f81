package x

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/net/http/httpguts"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/profile"
	"github.com/feedgate/feedgate/ingest/x/internal/transport"
	"github.com/feedgate/feedgate/schema"
)

// Config is one entry of the config file's `x` list. Zero values mean the defaults.
type Config struct {
	Name string `yaml:"name"`
	// Provider names a built-in profile, which supplies every key that is not set.
	Provider string `yaml:"provider"`
	// URL is the feed's WebSocket, or its stream of JSON lines over HTTP.
	URL string `yaml:"url" config:"url"`
	// Token goes in "Authorization: Bearer", unless TokenHeader or TokenQuery
	// names another place.
	Token       string `yaml:"token" config:"secret"`
	TokenHeader string `yaml:"token_header"`
	TokenQuery  string `yaml:"token_query"`
	// CA is a PEM file of extra roots.
	CA string `yaml:"ca" config:"certificates"`

	// OnConnect has the text frames to send first. In them, "{token}" stands for the token.
	OnConnect []string  `yaml:"on_connect"`
	Heartbeat Heartbeat `yaml:"heartbeat"`

	// IdleTimeout is how long a connection may bring no data and no pong.
	IdleTimeout time.Duration `yaml:"idle_timeout"`
	// StallTimeout is how long it may bring nothing but pongs.
	StallTimeout time.Duration `yaml:"stall_timeout"`
	// MinRedial is the least wait after a connection was lost.
	MinRedial time.Duration `yaml:"min_redial"`

	// CursorParam is the query parameter that takes the position, or [NoCursor].
	CursorParam string `yaml:"cursor_param"`
	// ReplayLimit and Retention describe the provider: the most events that it
	// replays on one socket, and how long it keeps them.
	ReplayLimit int           `yaml:"replay_limit"`
	Retention   time.Duration `yaml:"retention"`

	// JQ is a program that turns each JSON value into events, to which Fields then applies.
	JQ        string `yaml:"jq"`
	Fields    Fields `yaml:"fields"`
	UserAgent string `yaml:"-"`
}

// Fields says where a frame keeps each value, as dotted paths.
type Fields = decode.Fields

// Heartbeat is a text frame that a provider expects at intervals.
type Heartbeat struct {
	Send  string        `yaml:"send"`
	Every time.Duration `yaml:"every"`
}

// NoCursor is the cursor_param of a feed that cannot replay.
const NoCursor = "none"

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
	DefaultIdleTimeout  = time.Minute
	DefaultStallTimeout = 10 * time.Minute
	DefaultCursorParam  = "last_id"
	DefaultReplayLimit  = 5000
	DefaultRetention    = 24 * time.Hour
)

// withDefaults fills each key that is not set, from the provider's profile if it has a value.
func (c Config) withDefaults() (Config, profile.Profile, error) {
	var p profile.Profile
	if c.Provider != "" {
		var err error
		if p, err = profile.Load(c.Provider); err != nil {
			return c, p, ingest.BadKey("provider", "%v", err)
		}
	}
	if c.TokenHeader == "" && c.TokenQuery == "" {
		c.TokenHeader, c.TokenQuery = p.TokenHeader, p.TokenQuery
	}
	c.URL = cmp.Or(c.URL, p.URL)
	c.JQ = cmp.Or(c.JQ, p.JQ)
	c.MinRedial = cmp.Or(c.MinRedial, p.MinRedial)
	c.CursorParam = cmp.Or(c.CursorParam, p.CursorParam, DefaultCursorParam)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, p.IdleTimeout, DefaultIdleTimeout)
	c.StallTimeout = cmp.Or(c.StallTimeout, DefaultStallTimeout)
	c.ReplayLimit = cmp.Or(c.ReplayLimit, DefaultReplayLimit)
	c.Retention = cmp.Or(c.Retention, DefaultRetention)
	c.UserAgent = cmp.Or(c.UserAgent, "feedgate")
	return c, p, nil
}

// Validate returns an [ingest.KeyError] for the first bad setting.
func (c Config) Validate() error {
	c, _, err := c.withDefaults()
	if err != nil {
		return err
	}
	_, programErr := c.program()
	_, caErr := ingest.TLSConfig(c.CA)
	return cmp.Or(c.validateURL(), c.validateToken(), c.validateFrames(), c.validateLimits(), c.Fields.Validate(), programErr, caErr)
}

func (c Config) validateURL() error {
	u, err := url.Parse(c.URL)
	sendsFrames := len(c.OnConnect) > 0 || c.Heartbeat != Heartbeat{}
	// The URL is never quoted, as it may hold a token.
	switch {
	case err != nil || u.Hostname() == "" || !slices.Contains([]string{"ws", "wss", "http", "https"}, u.Scheme):
		return ingest.BadKey("url", "is not a feed's address: write wss://feed.example.com/v1/stream for a WebSocket, or https:// for JSON lines")
	case u.Query().Has(c.CursorParam):
		return ingest.BadKey("url", "has a %s, which feedgate sets itself: remove it, and use `feedgate cursor set`", c.CursorParam)
	case sendsFrames && strings.HasPrefix(u.Scheme, "http"):
		return ingest.BadKey("url", "is an HTTP stream, to which on_connect and heartbeat can send nothing: remove them, or use the provider's wss:// address")
	case c.CursorParam == c.TokenQuery:
		return ingest.BadKey("cursor_param", "is the same as token_query: use the name that the provider gives the position, such as cursor")
	}
	return nil
}

func (c Config) validateToken() error {
	inFrames := strings.Contains(strings.Join(c.OnConnect, " ")+c.Heartbeat.Send, transport.TokenPlaceholder)
	switch {
	case c.Token == "" && c.Provider != "":
		return ingest.BadKey("token", "is empty, and %s needs one: set it", c.Provider)
	case c.Token == "" && c.TokenHeader+c.TokenQuery != "":
		return ingest.BadKey("token", "is empty, though token_header or token_query says where it goes: set it")
	case c.Token == "" && inFrames:
		return ingest.BadKey("token", "is empty, though on_connect or heartbeat has {token}: set it")
	case !httpguts.ValidHeaderFieldValue(c.Token):
		return ingest.BadKey("token", "holds a line break or a control character: copy it again")
	case c.TokenHeader != "" && c.TokenQuery != "":
		return ingest.BadKey("token_query", "is set as well as token_header: keep the one that the provider asks for")
	case c.TokenHeader != "" && !httpguts.ValidHeaderFieldName(c.TokenHeader):
		return ingest.BadKey("token_header", "is not a header's name: write only the name, such as X-API-Key")
	}
	return nil
}

func (c Config) validateFrames() error {
	const shortestHeartbeat = 100 * time.Millisecond
	switch {
	case slices.Contains(c.OnConnect, ""):
		return ingest.BadKey("on_connect", `has an empty frame: write each in single quotes, as in ['{"op":"login"}']`)
	case c.Heartbeat == Heartbeat{}:
		return nil
	case c.Heartbeat.Send == "":
		return ingest.BadKey("heartbeat.send", `is empty: write the frame in single quotes, as in '{"op":"ping"}'`)
	case c.Heartbeat.Every < shortestHeartbeat:
		return ingest.BadKey("heartbeat.every", "is %s: use %s or more, such as 30s", c.Heartbeat.Every, shortestHeartbeat)
	}
	return nil
}

func (c Config) validateLimits() error {
	switch {
	case c.IdleTimeout < time.Second:
		return ingest.BadKey("idle_timeout", "is %s: use 1s or more", c.IdleTimeout)
	case c.StallTimeout < time.Second:
		return ingest.BadKey("stall_timeout", "is %s: use 1s or more", c.StallTimeout)
	case c.Retention < time.Second:
		return ingest.BadKey("retention", "is %s: use 1s or more", c.Retention)
	case c.MinRedial < 0:
		return ingest.BadKey("min_redial", "is %s: use the wait that the provider asks for, such as 90s", c.MinRedial)
	case c.ReplayLimit < 0:
		return ingest.BadKey("replay_limit", "is %d: use the most events that the provider replays, such as %d", c.ReplayLimit, DefaultReplayLimit)
	}
	return nil
}

// program compiles JQ. It returns nil if there is none.
func (c Config) program() (*decode.Program, error) {
	if c.JQ == "" {
		return nil, nil
	}
	program, err := decode.Compile(c.JQ)
	if err != nil {
		return nil, ingest.BadKey("jq", "%v", err)
	}
	return program, nil
}

// mapping is a hash of the settings that decide a record's id. It is in checkpoints.
func (c Config) mapping() uint64 {
	return xxhash.Sum64String(strings.Join([]string{c.JQ, c.Fields.ID, c.Fields.SID, c.Fields.Op, c.Fields.Type}, "\x00"))
}
