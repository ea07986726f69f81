// Package config turns the config file, the environment and the command line
// into validated settings. Its errors name the file, the line, the key and what
// to do, and never quote a secret.
package config

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/redact"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/embedded"
	"github.com/feedgate/feedgate/schema"
)

// DefaultHTTP is where the status page, /metrics and the probes are served.
const DefaultHTTP = "127.0.0.1:9464"

// The variables that give a default to a setting.
const (
	EnvFile    = "FEEDGATE_CONFIG"
	EnvHTTP    = "FEEDGATE_HTTP"
	EnvDataDir = "FEEDGATE_DATA_DIR"
)

// Config is the whole config file.
type Config struct {
	NATS     publish.Config  `yaml:"nats"`
	Embedded embedded.Config `yaml:"embedded"`
	HTTP     string          `yaml:"http"`
	// WebhookListen is where upstreams' webhooks are served. Empty means nowhere.
	WebhookListen string        `yaml:"webhook_listen"`
	Lease         time.Duration `yaml:"lease"`
	Log           Log           `yaml:"log"`

	// Sources are those of the file, in its order, and then those of the flags.
	Sources []Source `yaml:"-"`
	// File is the path that was read, if any.
	File string `yaml:"-"`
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
	// URLs are those of sources to add to the file's.
	URLs map[schema.Kind][]string
	// UserAgent is what every source calls itself upstream.
	UserAgent string
	// SourceNamesOnly is for a command that talks to the broker and to no upstream.
	// Faults in a source's settings, such as a variable that is not set, are
	// ignored. Only the name and the kind of such a source can be relied on.
	SourceNamesOnly bool

	// LookupEnv answers ${NAME}.
	LookupEnv func(name string) (string, bool)
	// Defaults answers for FEEDGATE_* and NATS_*, which the file overrides.
	Defaults func(name string) string
}

// Load reads and validates the settings. It uses no network.
func Load(in Input) (*Config, error) {
	in.File = cmp.Or(in.File, in.Defaults(EnvFile))
	if in.File == "" {
		return build(in, nil)
	}
	text, err := readFile(in.File, maxFile)
	if err != nil {
		return nil, fmt.Errorf("read the config file: %w", err)
	}
	return build(in, text)
}

// build makes the config from text, the content of in.File.
func build(in Input, text []byte) (*Config, error) {
	c := &Config{File: in.File}
	report := newReport(in.File)
	env := newEnvironment(in.File, in.LookupEnv)
	if in.File != "" {
		root, err := parseDocument(in.File, text)
		if err != nil {
			return nil, err
		}
		d := newDecoder(report, env)
		if in.SourceNamesOnly {
			d.entries = newDecoder(newReport(in.File), env) // nobody reads its report
		}
		d.section("", root, c.topLevelFields(in), map[string]bool{})
		if err := report.err(); err != nil {
			return nil, err
		}
	}
	c.overlay(in, env, report)
	c.addFlagSources(in, report)
	c.validate(report)
	if in.SourceNamesOnly {
		c.Sources = slices.DeleteFunc(c.Sources, func(s Source) bool { return s.Name() == "" })
	} else {
		c.validateSources(report)
	}
	if err := report.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// topLevelFields are the fields of Config, and a list for each kind of source.
func (c *Config) topLevelFields(in Input) []field {
	fields := fieldsOf(reflect.ValueOf(c).Elem())
	for _, kind := range kinds {
		addEntry := func(index int) *Source {
			return c.addSource(kind, ingest.Basics{UserAgent: in.UserAgent}, index)
		}
		fields = append(fields, field{name: string(kind.Name), addEntry: addEntry})
	}
	return fields
}

// overlay puts the flags over the file and the environment under it, and notes
// where each such value came from.
func (c *Config) overlay(in Input, env environment, report *report) {
	choose := func(key string, value *string, flagName, flag, variable, fallback string) {
		switch {
		case flag != "":
			*value = flag
			report.places[key] = flagName
		case *value != "": // set in the file
		case variable != "" && in.Defaults(variable) != "":
			*value = in.Defaults(variable)
			report.places[key] = "$" + variable
		default:
			*value = fallback
		}
	}
	choose("http", &c.HTTP, "--http", in.HTTP, EnvHTTP, DefaultHTTP)
	choose("embedded.listen", &c.Embedded.Listen, "--listen", in.Listen, "", embedded.DefaultListen)
	choose("embedded.data_dir", &c.Embedded.DataDir, "--data-dir", in.DataDir, EnvDataDir, env.resolve(embedded.DefaultDataDir))

	urlInFile := c.NATS.URL
	c.NATS = c.NATS.WithEnv(in.Defaults)
	if c.NATS.URL != urlInFile {
		report.places["nats.url"] = "$NATS_URL"
	}
}

// addFlagSources adds the sources that the command line names by their URLs.
func (c *Config) addFlagSources(in Input, report *report) {
	count := map[schema.Kind]int{}
	for _, source := range c.Sources {
		count[source.Kind.Name]++
	}
	for _, kind := range kinds {
		for i, url := range in.URLs[kind.Name] {
			basics := ingest.Basics{Name: nameOf(url), URL: url, UserAgent: in.UserAgent}
			source := c.addSource(kind, basics, count[kind.Name]+i)
			report.places[source.key] = "--" + string(kind.Name)
		}
	}
}

func (c *Config) validate(report *report) {
	report.redactor = redact.New(c.Secrets()...)
	report.check("nats", c.NATS.Validate())
	report.check("embedded", c.NATS.ValidateEmbedded(c.Embedded))
	if !isAddress(c.HTTP) {
		report.fail("http", "is not an address to listen on: write a host and a port, such as %s", DefaultHTTP)
	}
	if c.WebhookListen != "" && !isAddress(c.WebhookListen) {
		report.fail("webhook_listen", "is not an address to listen on: write a host and a port, such as 127.0.0.1:9465")
	}
	if c.Lease != 0 && c.Lease < time.Second {
		report.fail("lease", "is %s: use 1s or more", c.Lease)
	}
	if format := c.Log.Format; format != "" && format != "text" && format != "json" {
		report.fail("log.format", "is %q: use text or json", format)
	}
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
	for _, s := range c.Sources {
		secrets = append(secrets, s.Settings.Secrets()...)
	}
	return secrets
}

// Broker returns the options with which to open the broker, or attach to it.
func (c *Config) Broker(log *slog.Logger) publish.Options {
	var kinds []schema.Kind
	for _, source := range c.Sources {
		if !slices.Contains(kinds, source.Kind.Name) {
			kinds = append(kinds, source.Kind.Name)
		}
	}
	return publish.Options{NATS: c.NATS, Embedded: c.Embedded, Kinds: kinds, Lease: c.Lease, Log: log}
}
