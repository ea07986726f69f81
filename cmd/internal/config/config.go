// Package config turns the config file, the environment and the command line
// into validated settings. Its errors name the file, the line, the key and the
// mend, and never quote a secret.
package config

import (
	"cmp"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse"
	"github.com/feedgate/feedgate/ingest/x"
	"github.com/feedgate/feedgate/publish"
)

// DefaultHTTP is where /metrics and the probes are served.
const DefaultHTTP = "127.0.0.1:9464"

// The variables that give a default to a setting.
const (
	EnvFile    = "FEEDGATE_CONFIG"
	EnvHTTP    = "FEEDGATE_HTTP"
	EnvDataDir = "FEEDGATE_DATA_DIR"
)

// Config is the whole config file.
type Config struct {
	NATS      publish.Config     `yaml:"nats"`
	Embedded  publish.Embedded   `yaml:"embedded"`
	HTTP      string             `yaml:"http"`
	Lease     time.Duration      `yaml:"lease"`
	Log       Log                `yaml:"log"`
	Discourse []discourse.Config `yaml:"discourse"`
	X         []x.Config         `yaml:"x"`

	// File is the path that was read, if any.
	File string `yaml:"-"`
	// UserAgent is what every source calls itself upstream.
	UserAgent string `yaml:"-"`
}

// Log is the `log` section.
type Log struct {
	Level slog.Level `yaml:"level"`
	// Format is "text" or "json".
	Format string `yaml:"format"`
}

// Input is everything that a [Config] is made from.
type Input struct {
	// File is the config file. Without it and [EnvFile], there is none.
	File string
	// HTTP, Listen and DataDir are flags, which override the file.
	HTTP, Listen, DataDir string
	// Discourse and X are URLs of sources to add to the file's.
	Discourse, X []string

	// LookupEnv answers ${NAME}.
	LookupEnv func(name string) (string, bool)
	// Defaults answers for FEEDGATE_* and NATS_*, which the file overrides.
	Defaults func(name string) string
}

// Load reads and validates the settings. It uses no network.
func Load(in Input) (*Config, error) {
	c := &Config{File: cmp.Or(in.File, in.Defaults(EnvFile))}
	f := newFile(c.File, in.LookupEnv)
	if c.File != "" {
		if err := f.read(c); err != nil {
			return nil, err
		}
	}
	c.overlay(in, f)
	if err := c.validate(f); err != nil {
		return nil, err
	}
	return c, nil
}

// overlay puts the flags over the file and the environment under it, and tells
// f where each such value came from.
func (c *Config) overlay(in Input, f *file) {
	choose := func(key string, value *string, flagName, flag, variable, fallback string) {
		switch {
		case flag != "":
			*value, f.places[key] = flag, flagName
		case *value != "":
		case variable != "" && in.Defaults(variable) != "":
			*value, f.places[key] = in.Defaults(variable), "$"+variable
		default:
			*value = fallback
		}
	}
	choose("http", &c.HTTP, "--http", in.HTTP, EnvHTTP, DefaultHTTP)
	choose("embedded.listen", &c.Embedded.Listen, "--listen", in.Listen, "", publish.DefaultListen)
	choose("embedded.data_dir", &c.Embedded.DataDir, "--data-dir", in.DataDir, EnvDataDir, f.resolve(publish.DefaultDataDir))

	written := c.NATS
	if c.NATS = written.WithEnv(in.Defaults); c.NATS.URL != written.URL {
		f.places["nats.url"] = "$NATS_URL"
	}
	for _, url := range in.Discourse {
		f.places[item("discourse", len(c.Discourse))] = "--discourse"
		c.Discourse = append(c.Discourse, discourse.Config{Name: nameOf(url), URL: url})
	}
	for _, url := range in.X {
		f.places[item("x", len(c.X))] = "--x"
		c.X = append(c.X, x.Config{Name: nameOf(url), URL: url})
	}
}

func (c *Config) validate(f *file) error {
	f.redactor = ingest.NewRedactor(c.Secrets()...)
	f.check("nats", c.NATS.Validate())
	f.check("embedded", c.Embedded.Validate(c.NATS))
	if !isAddress(c.HTTP) {
		f.fail("http", "is not an address to listen on: write a host and a port, such as %s", DefaultHTTP)
	}
	if c.Lease != 0 && c.Lease < time.Second {
		f.fail("lease", "is %s: use 1s or more", c.Lease)
	}
	if format := c.Log.Format; format != "" && format != "text" && format != "json" {
		f.fail("log.format", "is %q: use text or json", format)
	}
	c.validateSources(f)
	return f.err()
}

func isAddress(s string) bool {
	_, port, err := net.SplitHostPort(s)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil
}

// Secrets lists every value that must never be shown.
func (c *Config) Secrets() []string {
	secrets := c.NATS.Secrets()
	for _, s := range c.Sources() {
		secrets = append(secrets, s.Secrets()...)
	}
	return secrets
}

// Broker returns the options with which to open the broker, or attach to it.
func (c *Config) Broker(log *slog.Logger) publish.Options {
	return publish.Options{NATS: c.NATS, Embedded: c.Embedded, Lease: c.Lease, Log: log}
}
