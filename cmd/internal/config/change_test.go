package config

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
)

func names(sources []Source) []string {
	var all []string
	for _, s := range sources {
		all = append(all, s.Name())
	}
	return all
}

func TestCompareSources(t *testing.T) {
	const (
		feedA = "{name: a, url: 'ws://127.0.0.1:1', token: one}"
		feedB = "{name: b, url: 'ws://127.0.0.1:1'}"
	)
	forum := func(keys string) string { return "\ndiscourse: [{name: f, url: 'http://127.0.0.1:1', " + keys + "}]" }
	usualForum := forum("backfill: 5, categories: {include: [1]}")
	before := loadText(t, "x: ["+feedA+","+feedB+"]"+usualForum)
	for text, want := range map[string]string{
		"x: [" + feedB + "," + feedA + "]" + usualForum:                                       "+[] ~[] -[]",
		"x: [" + strings.Replace(feedA, "one", "two", 1) + "]" + usualForum:                   "+[] ~[a] -[b]",
		"x: [" + feedA + "," + strings.Replace(feedB, "b", "c", 1) + "]":                      "+[c] ~[] -[b f]",
		"x: [" + feedA + "," + feedB + "]" + forum("backfill: 6, categories: {include: [1]}"): "+[] ~[f] -[]",
		"x: [" + feedA + "," + feedB + "]" + forum("backfill: 5, categories: {include: [2]}"): "+[] ~[f] -[]",
		"x: [{name: f, url: 'ws://127.0.0.1:1'}]":                                             "source f moved from discourse to x",
	} {
		changes, err := CompareSources(before.Sources, loadText(t, text).Sources)
		got := fmt.Sprintf("+%v ~%v -%v", names(changes.Added), names(changes.Changed), names(changes.Removed))
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s\ngot %s, want %s", text, got, want)
		}
	}
}

func TestNewCertificatesAtTheSamePathAreAChange(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	dir := t.TempDir()
	in := env{}.input(write(t, dir, "f.yaml", "x: [{name: a, url: 'wss://127.0.0.1:1', ca: ca.pem}]"))
	load := func(certificates string) Source {
		write(t, dir, "ca.pem", certificates)
		return mustLoad(t, in).Sources[0]
	}
	first := load(certificate)
	if !first.Equal(load(certificate)) || first.Equal(load(certificate+certificate)) {
		t.Error("only a new content must count as a change")
	}
}

func TestRestartKeys(t *testing.T) {
	before := loadText(t, "nats: {url: 'nats://127.0.0.1:1', token: one}")
	after := loadText(t, "nats: {url: 'nats://127.0.0.1:1', token: two}\nlease: 5s\nlog: {level: debug, format: json}\n"+
		"x: [{name: a, url: 'ws://127.0.0.1:1'}]")
	got := slices.DeleteFunc(before.RestartKeys(after), func(key string) bool { return key == "embedded.data_dir" })
	if want := []string{"nats.token", "lease", "log.format"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRereadSecretsReadsOnlyTheSecret(t *testing.T) {
	dir := t.TempDir()
	tokenFile := write(t, dir, "token", "old-token")
	source := mustLoad(t, env{}.input(write(t, dir, "f.yaml", "x: [{name: a, url: 'ws://127.0.0.1:1', token_file: token}]"))).Sources[0]
	write(t, dir, "f.yaml", "half an edit: [")

	if same, err := source.RereadSecrets(); err != nil || !same.Equal(source) {
		t.Errorf("an untouched secret counts as a change: %v", err)
	}
	write(t, dir, "token", "new-token\n")
	rotated, err := source.RereadSecrets()
	if err != nil || rotated.Equal(source) || !slices.Contains(rotated.Settings.Secrets(), "new-token") {
		t.Errorf("got %+v, %v", rotated.Settings, err)
	}
	if !slices.Contains(source.Settings.Secrets(), "old-token") {
		t.Error("the running source's settings were written to")
	}
	if err := os.Remove(tokenFile); err != nil {
		t.Fatal(err)
	}
	if _, err := source.RereadSecrets(); err == nil || !strings.Contains(err.Error(), "x[0].token_file: cannot read") {
		t.Errorf("got %v", err)
	}
}

func TestSourceNamesOnlyNeedsNothingOfTheSources(t *testing.T) {
	const sources = `
x:
  - {url: "${URL}", token_file: missing, name: main}
  - {name: "${NAME}", url: "ws://127.0.0.1:1"}
discourse:
  - {name: meta, url: "http://127.0.0.1:1", api_key: "${KEY}", api_username: bot}
`
	in := env{}.input(write(t, t.TempDir(), "f.yaml", sources+"nats: {prefix: team}"))
	in.SourceNamesOnly = true
	c := mustLoad(t, in)
	if got := names(c.Sources); !slices.Equal(got, []string{"main", "meta"}) || c.NATS.Prefix != "team" {
		t.Errorf("got %v and prefix %q", got, c.NATS.Prefix)
	}
	in.File = write(t, t.TempDir(), "f.yaml", sources+`nats: {token: "${NATS}"}`)
	if _, err := Load(in); err == nil || !strings.Contains(err.Error(), "NATS is not set") {
		t.Errorf("the broker's own variable is missing, and the error is %v", err)
	}
}
