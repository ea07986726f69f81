package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestUsageErrorsSuggestACommand(t *testing.T) {
	for args, wants := range map[string][]string{
		"stauts":                          {`did you mean "status"?`, "`feedgate --help`"},
		"run --confg a":                   {`did you mean "--config"?`, "`feedgate run --help`"},
		"cursor set meta":                 {"<position>", "`feedgate cursor set --help`"},
		"tail --since=-1h":                {"no minus"},
		"rejected list --since 7":         {"--since: 7 has no unit"},
		"tail --since 1h --all":           {"--since and --all"},
		"run wss://a/?token=" + feedToken: {"`feedgate run --help`"},
	} {
		contains(t, shell{t: t}.start(strings.Fields(args)...).exits(exitUsage).stderr.String(), wants...)
	}
}

// Each command has examples, and those in the help and in the manual parse.
func TestExamples(t *testing.T) {
	manual, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	newParser := func() *kong.Kong { return kong.Must(&commands{}, durations) }
	texts := []string{string(manual), shell{t: t}.ok()}
	for _, command := range newParser().Model.Leaves(true) {
		path := strings.Fields(command.Path())
		help := shell{t: t}.ok(append([]string{"help"}, path...)...)
		if path[0] != "version" {
			contains(t, help, "Examples: feedgate "+command.Path())
		}
		contains(t, string(manual), "feedgate "+command.Path())
		texts = append(texts, help)
	}
	for _, example := range regexp.MustCompile(`(?m)^(?:\$| {3}) feedgate (.*?)(?: [|>#] .*)?$`).FindAllStringSubmatch(strings.Join(texts, ""), -1) {
		if _, err := newParser().Parse(strings.Fields(example[1])); err != nil {
			t.Errorf("%s: %v", example[0], err)
		}
	}
}

func TestVersion(t *testing.T) {
	for _, arg := range []string{"version", "--version"} {
		contains(t, shell{t: t}.ok(arg), "feedgate "+buildVersion()+" (commit unknown")
	}
}

func TestCheck(t *testing.T) {
	s := newSite(t, "nats://bot:"+feedToken+"@127.0.0.1:1")
	contains(t, s.ok("check", "--x", "wss://feed.example.com"),
		"feedgate.yaml is valid", "nats://bot:[redacted]@127.0.0.1:1", "discourse meta x main x feed-example-com")
	if dials, pages := s.feed.Stats().Dials, s.forum.Requests().Pages; dials+pages > 0 {
		t.Errorf("check made %d dials and %d requests", dials, pages)
	}
	contains(t, s.fails("check", "--config", writeConfig(t, "\nlease: 10")), "feedgate.yaml:2: lease: 10 has no unit")
	contains(t, s.fails("check", "--config", writeConfig(t, "lease: 10s")), "feedgate.yaml: no sources")
	contains(t, s.fails("check", "--config", "missing.yaml"), "missing.yaml: no such file")
	contains(t, shell{t: t}.fails("run"), "--discourse URL", "feedgate demo")
}

func TestTheManualsConfigIsValid(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(manual)[1]
	s := shell{t, map[string]string{"DISCOURSE_KEY": forumKey, "X_TOKEN": feedToken}}
	contains(t, s.ok("check", "--config", writeConfig(t, "%s", example)), "discourse meta x main")
}
