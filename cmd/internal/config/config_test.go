package config

import (
	"encoding/binary"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse"
	"github.com/feedgate/feedgate/ingest/x"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/embedded"
)

type env map[string]string

func (e env) input(file string) Input {
	return Input{
		File:      file,
		LookupEnv: func(name string) (string, bool) { value, ok := e[name]; return value, ok },
		Defaults:  func(name string) string { return e[name] },
	}
}

func write(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, in Input) *Config {
	t.Helper()
	c, err := Load(in)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func loadText(t *testing.T, text string) *Config {
	t.Helper()
	return mustLoad(t, env{}.input(write(t, t.TempDir(), "f.yaml", text)))
}

func settings(c *Config) []ingest.Config {
	var all []ingest.Config
	for _, source := range c.Sources {
		all = append(all, source.Settings)
	}
	return all
}

func TestEveryKey(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "key.txt", "\ufeffforum-key\r\n")
	write(t, dir, "url.txt", "nats://u:p4ssw0rd@nats:4222\n")
	creds := write(t, dir, "user.creds", "")
	file := write(t, dir, "f.yaml", `
nats:
  url_file: url.txt
  creds: user.creds
  replicas: ${REPLICAS}
  duplicate_window: 1s
  max_age: 0
  max_bytes: 1GiB
  prefix: staging
embedded: {listen: "127.0.0.1:4223", data_dir: ./data}
http: ":9000"
lease: ${LEASE}s   # ${UNSET} in a comment is nothing
log: {level: debug, format: json}
discourse:
  - name: 2024
    url: https://example.com/forum/
    api_key_file: key.txt
    api_username: 007
    backfill: ${BACKFILL}
    requests_per_minute: 2500.5
    poll_interval: 1m30s
    sweep_interval: "1h"
    categories: {include: [1, "${REPLICAS}"], exclude: [010]}
x:
  - name: main
    url: wss://feed.example.com/v1/stream
    token: a$b$${c}${TOKEN}
    token_query: key
    idle_timeout: 5s
    replay_limit: 100
    retention: 2d
    fields: {id: event.id}
`)
	got := mustLoad(t, env{"REPLICAS": "3", "LEASE": "2", "BACKFILL": "true", "TOKEN": "${LEASE}"}.input(file))
	want := &Config{
		File: file, HTTP: ":9000", Lease: 2 * time.Second, Log: Log{slog.LevelDebug, "json"},
		NATS: publish.Config{
			URL: "nats://u:p4ssw0rd@nats:4222", Creds: creds, Replicas: 3, DuplicateWindow: time.Second, MaxBytes: 1 << 30, Prefix: "staging",
		},
		Embedded: embedded.Config{Listen: "127.0.0.1:4223", DataDir: filepath.Join(dir, "data")},
	}
	wantSources := []ingest.Config{
		&discourse.Config{
			Name: "2024", URL: "https://example.com/forum/", APIKey: "forum-key", APIUsername: "007",
			Backfill: discourse.Backfill{On: true}, RequestsPerMinute: 2500.5, PollInterval: 90 * time.Second, SweepInterval: time.Hour,
			Categories: discourse.Categories{Include: []int64{1, 3}, Exclude: []int64{10}},
		},
		&x.Config{
			Name: "main", URL: "wss://feed.example.com/v1/stream", Token: "a$b${c}${LEASE}", TokenQuery: "key",
			IdleTimeout: 5 * time.Second, ReplayLimit: 100, Retention: 48 * time.Hour, Fields: x.Fields{ID: "event.id"},
		},
	}
	if !reflect.DeepEqual(settings(got), wantSources) {
		t.Errorf("got  %+v\nwant %+v", settings(got), wantSources)
	}
	for _, secret := range []string{"p4ssw0rd", "forum-key", "a$b${c}${LEASE}"} {
		if !slices.Contains(got.Secrets(), secret) {
			t.Errorf("Secrets() lacks %q", secret)
		}
	}
	got.Sources = nil
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "discourse:\n  - name: meta\n    url: https://example.com\n    backfill: 7\n"
	inUTF16 := func(order binary.AppendByteOrder) string {
		var out []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"))) {
			out = order.AppendUint16(out, unit)
		}
		return string(out)
	}
	want := []ingest.Config{&discourse.Config{Name: "meta", URL: "https://example.com", Backfill: discourse.Backfill{On: true, After: 7}}}
	for name, text := range map[string]string{
		"byte order mark":  "\ufeff" + plain,
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16LE":         inUTF16(binary.LittleEndian),
		"UTF-16BE":         inUTF16(binary.BigEndian),
		"no last newline":  strings.TrimSpace(plain),
		"trailing blanks":  strings.ReplaceAll(plain, "\n", " \t\n"),
		"document markers": "---\n" + plain + "---\n# nothing more\n",
		"empty sections":   "nats:\nembedded: {}\nlog:\nlease:\nx:\n" + plain + "    categories:\n",
		"empty nats url":   "nats: {url: \"\"}\n" + plain,
		"JSON":             `{"discourse": [{"name": "meta", "url": "https://example.com", "backfill": 7}]}`,
		"folded value":     strings.Replace(plain, "url: ", "url: >\n      ", 1),
	} {
		t.Run(name, func(t *testing.T) {
			if got := settings(loadText(t, text)); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestMergedKeysYieldToWrittenOnes(t *testing.T) {
	got := loadText(t, `
discourse:
  - &first {name: a, url: "https://a.example", backfill: true, poll_interval: 1m}
  - name: b
    <<: *first
    url: https://b.example
    poll_interval: 2m
`).Sources[1].Settings
	want := &discourse.Config{Name: "b", URL: "https://b.example", Backfill: discourse.Backfill{On: true}, PollInterval: 2 * time.Minute}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestFlagsThenFileThenEnvironment(t *testing.T) {
	dir := t.TempDir()
	bare := write(t, dir, "bare.yaml", "lease: 5s")
	full := write(t, dir, "full.yaml", "http: file:1\nembedded: {data_dir: ~/file}\nnats: {url: nats://file}")
	e := env{EnvFile: bare, EnvHTTP: "env:1", EnvDataDir: "env", "NATS_URL": "nats://env", "HOME": "/home/ada"}
	flagged := e.input(full)
	flagged.HTTP, flagged.DataDir = "flag:1", "flag"

	for name, test := range map[string]struct {
		in   Input
		want [4]string
	}{
		"nothing":     {env{}.input(""), [4]string{"", DefaultHTTP, "feedgate-data", ""}},
		"bare file":   {env{}.input(bare), [4]string{bare, DefaultHTTP, filepath.Join(dir, "feedgate-data"), ""}},
		"environment": {e.input(""), [4]string{bare, "env:1", "env", "nats://env"}},
		"file":        {e.input(full), [4]string{full, "file:1", "/home/ada/file", "nats://file"}},
		"flags":       {flagged, [4]string{full, "flag:1", "flag", "nats://file"}},
	} {
		c := mustLoad(t, test.in)
		if got := [4]string{c.File, c.HTTP, c.Embedded.DataDir, c.NATS.URL}; got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// A change to any of these names would make running gateways lose their positions.
func TestNamesFromURLs(t *testing.T) {
	for want, urls := range map[string][]string{
		"meta-discourse-org":      {"https://meta.discourse.org", "http://Meta.Discourse.org/", "https://u:p@meta.discourse.org:443"},
		"127-0-0-1-3000":          {"http://127.0.0.1:3000"},
		"example-com-0a4ec2":      {"https://example.com/forum", "https://example.com/forum/"},
		"feed-example-com-6361ab": {"wss://feed.example.com/v1/stream", "wss://feed.example.com/v1/stream?token=rotated"},
	} {
		for _, url := range urls {
			if got := nameOf(url); got != want {
				t.Errorf("nameOf(%s) = %s, want %s", url, got, want)
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		url := "https://" + rapid.StringMatching(`[-a-zé_.]{0,90}(:[0-9]{1,4})?(/.*)?`).Draw(t, "rest")
		if name := nameOf(url); len(name) > maxName || !namePattern.MatchString(name) {
			t.Fatalf("nameOf(%q) = %q, which is no name", url, name)
		}
	})
}

func TestVariablesAreNeverYAML(t *testing.T) {
	file := write(t, t.TempDir(), "f.yaml", "nats:\n  user: ${V}\n")
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SampledFrom([]string{"\n", "\nhttp: a:1", "#", ": ", `"`, "'", "*a", "&a", "${V}", "$${", "{", "null", "é", " "})
		value := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		c, err := Load(env{"V": value}.input(file))
		if err != nil || c.NATS.User != value || c.HTTP != DefaultHTTP {
			t.Fatalf("got %+v, %v", c, err)
		}
	})
}
