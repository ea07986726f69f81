package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/feedgate/feedgate/cmd/internal/overview"
	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/schema"
)

const (
	feedToken = "feed-token-0123456789"
	forumKey  = "forum-key-0123456789"
	anyPort   = "127.0.0.1:0"
)

// asFeedgate makes the test binary act as feedgate, so that commands run as real
// processes, with the race detector if the tests have it.
const asFeedgate = "FEEDGATE_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asFeedgate) != "" {
		main()
	}
	m.Run()
}

// output is text that a test can read while a command writes.
type output = launch.Buffer

// A shell runs commands with its own environment.
type shell struct {
	t   *testing.T
	env map[string]string
}

func (s shell) lookupEnv(name string) (string, bool) {
	value, ok := s.env[name]
	return value, ok
}

// A job is a command that a shell started.
type job struct {
	t              *testing.T
	args           []string
	process        *launch.Process
	stdout, stderr *output
}

func (s shell) command(args ...string) *exec.Cmd {
	s.t.Helper()
	program, err := os.Executable()
	if err != nil {
		s.t.Fatal(err)
	}
	// By default, the race detector waits for a second at each exit.
	env := []string{asFeedgate + "=1", "GORACE=atexit_sleep_ms=0"}
	for name, value := range s.env {
		env = append(env, name+"="+value)
	}
	return launch.Isolated(s.t.TempDir(), env, program, args...)
}

func (s shell) start(args ...string) *job {
	s.t.Helper()
	p := launch.Run(s.t, s.command(args...))
	j := &job{t: s.t, args: args, process: p, stdout: &p.Stdout, stderr: &p.Stderr}
	s.t.Cleanup(func() {
		p.Stop()
		if strings.Contains(p.Output(), feedToken) || strings.Contains(p.Output(), forumKey) {
			s.t.Errorf("a secret leaked from %s", j)
		}
	})
	return j
}

// ok runs a command that must succeed, and returns its stdout.
func (s shell) ok(args ...string) string {
	s.t.Helper()
	return s.start(args...).exits(0).stdout.String()
}

// fails runs a command that must fail, and returns its stderr.
func (s shell) fails(args ...string) string {
	s.t.Helper()
	return s.start(args...).exits(exitFailure).stderr.String()
}

func (j *job) String() string {
	return fmt.Sprintf("feedgate %s\nstdout:\n%.5000s\nstderr:\n%.5000s", strings.Join(j.args, " "), j.stdout, j.stderr)
}

func (j *job) exits(code int) *job {
	j.t.Helper()
	if got := j.process.Wait().ExitCode(); got != code {
		j.t.Fatalf("exit code %d, not %d, from %s", got, code, j)
	}
	return j
}

// stop is SIGTERM.
func (j *job) stop() {
	j.t.Helper()
	j.process.Signal(syscall.SIGTERM)
	j.exits(0)
}

// prints waits until the job has printed each text, on either output.
func (j *job) prints(texts ...string) {
	j.t.Helper()
	for _, text := range texts {
		j.process.Await(j.t, regexp.QuoteMeta(text))
	}
}

// contains compares with runs of spaces and line breaks as one space.
func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return v
}

func writeConfig(t *testing.T, format string, args ...any) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "feedgate.yaml")
	if err := os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func serve(t *testing.T, h http.Handler) (hostPort string) {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// A site is a forum "meta" and a feed "main", and a shell with their config.
type site struct {
	shell
	forum *discoursetest.Forum
	feed  *xtest.Feed
}

// newSite uses the server at natsURL, or with "" an embedded one.
func newSite(t *testing.T, natsURL string) site {
	s := site{
		forum: discoursetest.New(discoursetest.Options{Seed: 1, History: 20, APIKey: forumKey}),
		feed:  xtest.New(xtest.Options{Seed: 1, Token: feedToken, CreatesOnly: true}),
	}
	file := writeConfig(t, `
http: %s
embedded: {listen: "%s"}
log: {level: debug}
discourse:
  - {name: meta, url: "http://%s", api_key: "${KEY}", api_username: bot, backfill: true, requests_per_minute: 6000}
x:
  - {name: main, url: "ws://%s/v1/stream", token: "${TOKEN}"}
`, anyPort, natstest.FreeAddr(), serve(t, s.forum), serve(t, s.feed))
	t.Cleanup(s.feed.Drop)
	s.shell = shell{t, map[string]string{"FEEDGATE_CONFIG": file, "NATS_URL": natsURL, "KEY": forumKey, "TOKEN": feedToken}}
	return s
}

// gateway starts `feedgate run`, and waits until both sources are up.
func (s site) gateway() *job {
	s.t.Helper()
	j := s.start("run")
	j.prints(`up" source=meta`, `up" source=main`)
	if err := s.feed.WaitConnected(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	return j
}

// stored waits for at least n records on subject, and returns them all.
func (s shell) stored(subject string, n int) (records []schema.Envelope) {
	s.t.Helper()
	natstest.Eventually(s.t, fmt.Sprintf("%d records on %s", n, subject), func() bool {
		records = nil
		for line := range strings.Lines(s.ok("tail", subject, "--all", "--no-follow", "--json")) {
			records = append(records, decode[schema.Envelope](s.t, line))
		}
		return len(records) >= n
	})
	return records
}

func (s shell) states(args ...string) map[string]status.Phase {
	s.t.Helper()
	states := map[string]status.Phase{}
	for _, source := range decode[overview.Report](s.t, s.ok(append([]string{"status", "--json"}, args...)...)).Sources {
		states[source.Name] = source.State
	}
	return states
}

func (s site) publishRaw(format string) string {
	var frame []byte
	s.feed.PublishRaw(func(sid string) xtest.Raw {
		frame = []byte(strings.Replace(format, "SID", sid, 1))
		return xtest.Raw{Head: frame}
	})
	return string(frame)
}
