package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/schema"
)

const (
	secret = "hunter2hunter2"
	forum  = "discourse:\n  - name: meta\n    url: https://example.com\n"
	feed   = "x:\n  - name: main\n    url: wss://example.com\n"
)

// mistakes pairs a file with the start of its error. A * stands for any text.
var mistakes = [][2]string{
	{"", "f.yaml: the file is empty"},
	{"# soon\n---\n", "f.yaml: the file is empty"},
	{forum + "---\n" + feed, "f.yaml:4: a second YAML document"},
	{"- name: meta", `f.yaml:1: must hold "key: value" lines`},
	{secret, `f.yaml:1: must hold "key: value" lines`},
	{"# caf\xe9\n" + forum, "f.yaml: not readable as text*UTF-8"},
	{"nats:\n\turl: nats://a\n", "f.yaml:2: *indent with spaces"},
	{forum + "\tbackfill: true\n", "f.yaml:4: *indent with spaces"},
	{forum + "   backfill: true\n", "f.yaml:4: not valid YAML*indentation"},
	{feed + "    token:" + secret + "\n    retention: 1h\n", "f.yaml:4: not valid YAML*space after each colon"},
	{feed + "    token: \"" + secret + "\n    retention: 1h\n", "f.yaml:4: not valid YAML"},
	{feed + "    token: *" + secret, "f.yaml:4: *quote a value that starts with"},
	{feed + "    token: !" + secret + " b", "f.yaml:4: x[0].token: has a YAML tag"},
	{feed + "    token: {" + secret + "}", "f.yaml:4: x[0].token: takes one value"},
	{"```yaml\n" + forum + "```\n", "f.yaml:1: *Markdown fence"},
	{"nats:\n  url:\u00a0nats://a\n  replicas: 1\n", "f.yaml:2: *no-break space"},
	{"nats:\n\u00a0\u00a0url: nats://a\n", "f.yaml:2: *no-break space"},
	{"nats: {token: ${SECRET}}", `f.yaml:1: *write "${NAME}" in quotes`},

	{"discorse: []", "f.yaml:1: discorse: unknown key: did you mean discourse?"},
	{forum + "    apiKey: " + secret, "f.yaml:4: discourse[0].apiKey: unknown key: did you mean api_key?"},
	{feed + "    tokenfile: a", "f.yaml:4: x[0].tokenfile: unknown key: did you mean token_file?"},
	{feed + "    name_file: a", "f.yaml:4: x[0].name_file: unknown key"},
	{feed + "    fields:\n      colour: a", "f.yaml:5: x[0].fields.colour: unknown key: the keys here are id, sid,"},
	{"nats: {token:" + secret + "}", "f.yaml:1: nats.?: unknown key"},
	{"nats: {token: a," + secret + "}", "f.yaml:1: nats.?: unknown key"},
	{forum + forum, "f.yaml:4: discourse: is set twice, by discourse on line 1"},
	{feed + "    token: " + secret + "\n    token_file: a", "f.yaml:5: x[0].token: is set twice, by token on line 4 and by token_file"},

	{"discourse:\n  name: meta\n", "f.yaml:1: discourse: must be a list: start each entry with a dash"},
	{"discourse:\n  - https://example.com\n", `f.yaml:2: discourse[0]: must hold "key: value" lines*name, url`},
	{"nats: nats://u:" + secret + "@a", `f.yaml:1: nats: must hold "key: value" lines*url`},
	{forum + "    categories: {include: 5}", "f.yaml:4: discourse[0].categories.include: must be a list: write it as [1, 2]"},
	{forum + "    categories:\n      include:\n        - 1\n        - news", "f.yaml:7: discourse[0].categories.include[1]: is not a whole number"},
	{"lease: 10", "f.yaml:1: lease: 10 has no unit: write 10s"},
	{"lease: ${SECRET}", "f.yaml:1: lease: is not a duration"},
	{"lease: ${EMPTY}", "f.yaml:1: lease: is not a duration"},
	{"lease: 10ms", "f.yaml:1: lease: is 10ms: use 1s or more"},
	{"nats: {max_age: 7 days}", "f.yaml:1: nats.max_age: *7d"},
	{"nats: {max_bytes: '1,5GB'}", "f.yaml:1: nats.max_bytes: is not a size"},
	{"nats: {max_bytes: 9999999TB}", "f.yaml:1: nats.max_bytes: is not a size"},
	{"nats: {replicas: three}", "f.yaml:1: nats.replicas: is not a whole number"},
	{forum + "    requests_per_minute: NaN", "f.yaml:4: discourse[0].requests_per_minute: is not a number"},
	{forum + "    backfill: ${SECRET}", "f.yaml:4: discourse[0].backfill: write true"},
	{"http: 9464", "f.yaml:1: http: *a host and a port"},
	{"log: {level: loud}", "f.yaml:1: log.level: *debug, info"},
	{"log: {format: xml}", "f.yaml:1: log.format: *text or json"},
	{"discourse: [{name: a, url: 'https://a/?page=1'}]", "f.yaml:1: discourse[0].url: "},
	{"embedded:\n  listen: 0.0.0.0:4222", "f.yaml:2: embedded.listen: *needs a credential"},
	{"nats:\n  url: http://u:" + secret + "@a", "f.yaml:2: nats.url: is not a NATS address"},

	{feed + "    token: ${UNSET}", "f.yaml:4: x[0].token: the environment variable UNSET is not set"},
	{feed + "    token: ${A:-" + secret + "}", "f.yaml:4: x[0].token: has a ${ that is not ${NAME}"},
	{feed + "    token: $X_TOKEN", "f.yaml:4: x[0].token: *write ${NAME}"},
	{feed + "    token: “" + secret + "”", "f.yaml:4: x[0].token: is in curly quotes"},
	{"nats: {creds: .}", "f.yaml:1: nats.creds: names a directory"},
	{feed + "    token: ${EMPTY}", "f.yaml:4: x[0].token: is empty"},
	{forum + "    api_key:", "f.yaml:4: discourse[0].api_key: is empty"},
	{forum + `    user_api_key: ""`, "f.yaml:4: discourse[0].user_api_key: is empty"},
	{"nats:\n  url: ${EMPTY}", "f.yaml:2: nats.url: is empty"},
	{feed + "    token_file: blank", "f.yaml:4: x[0].token_file: is empty"},
	{feed + "    token_file: two-lines", "f.yaml:4: x[0].token_file: holds a line break"},
	{feed + "    token_file: " + secret, "f.yaml:4: x[0].token_file: cannot read the file that it names (no such file"},
	{feed + "    ca: two-lines", "f.yaml:4: x[0].ca: *holds no certificate"},
	{"nats:\n  nkey: " + secret, "f.yaml:2: nats.nkey: cannot read the file"},

	{"x:\n  - url: wss://a\n", "f.yaml:2: x[0].name: is missing"},
	{"x:\n  - name: a\n", "f.yaml:2: x[0].url: "},
	{"x:\n  - {name: a.b, url: wss://a}", "f.yaml:2: x[0].name: *no dots"},
	{"x:\n  - {name: " + strings.Repeat("a", 65) + ", url: wss://a}", "f.yaml:2: x[0].name: use up to 64"},
	{forum + "x:\n  - {name: meta, url: wss://a}", `f.yaml:5: x[0].name: "meta" is also the name of discourse[0] (f.yaml:2)`},
	{"lease: 1\nhttp: [a]", "f.yaml:1: lease: *\nf.yaml:2: http: "},
	{"nats: &a {<<: *a}", "f.yaml:1: nats: *into itself"},
}

func TestMistakes(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, ".", "large", strings.Repeat("a", maxFile))
	write(t, ".", "blank", "\r\n")
	write(t, ".", "two-lines", secret+"\n"+secret+"\n")

	var bomb strings.Builder
	bomb.WriteString("discourse:\n  - &a0 {backfill: true}\n")
	for i := range 30 {
		fmt.Fprintf(&bomb, "  - &a%d {<<: [*a%[2]d, *a%[2]d, *a%[2]d]}\n", i+1, i)
	}
	large := [][2]string{
		{bomb.String(), "f.yaml:*too large, with its aliases expanded"},
		{"x:\n- &a {ca: large}\n" + strings.Repeat("- *a\n", 100), "f.yaml:2: x[*].ca: *too large*the files that it names"},
		{forum + strings.Repeat("#\n", maxFile), "read the config file: f.yaml is over 1.0 MiB"},
		{"x: " + strings.Repeat("[", maxFile/2), "f.yaml:1: not valid YAML*depth"},
	}
	for _, mistake := range append(large, mistakes...) {
		text, want := mistake[0], mistake[1]
		_, err := Load(env{"SECRET": secret, "EMPTY": ""}.input(write(t, ".", "f.yaml", text)))
		if err == nil || !matches(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%.200q\n got: %v\nwant: %s", text, err, want)
		}
	}
}

func matches(text, pattern string) bool {
	for i, part := range strings.Split(pattern, "*") {
		before, after, found := strings.Cut(text, part)
		if !found || i == 0 && before != "" {
			return false
		}
		text = after
	}
	return true
}

func TestErrorsNameTheFlagOrTheVariable(t *testing.T) {
	in := env{"NATS_URL": "http://a", EnvHTTP: "9464"}.input("")
	in.URLs = map[schema.Kind][]string{schema.KindDiscourse: {"meta.discourse.org"}, schema.KindX: {"wss://a", "wss://a/"}}
	const want = "$NATS_URL: nats.url: *\n$FEEDGATE_HTTP: http: *\n--discourse: discourse[0].url: *https://*\n--x: x[1].name: "
	if _, err := Load(in); err == nil || !matches(err.Error(), want) {
		t.Errorf("got %v", err)
	}
}

// Whatever the file holds, there is a valid config or an error that starts with the
// file's name.
func FuzzParse(f *testing.F) {
	for _, mistake := range mistakes {
		f.Add([]byte(mistake[0]))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if strings.Contains(string(text), "/dev") || strings.Contains(string(text), "/proc") {
			t.Skip("a secret file could be a device")
		}
		c, err := build(env{"EMPTY": "", "N": "3"}.input("f.yaml"), text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f.yaml") || strings.Contains(err.Error(), "please report") {
				t.Fatalf("got %v", err)
			}
			return
		}
		for _, s := range c.Sources {
			if !namePattern.MatchString(s.Name()) || s.Settings.Validate() != nil {
				t.Fatalf("accepted the source %q", s.Name())
			}
		}
	})
}
