//go:build unix

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/schema"
)

const (
	duplicateWindow = time.Second
	shortLease      = 2 * time.Second
)

// A config is a gateway's config file.
type config struct {
	// url is NATS's. Without one, the embedded server listens on listen.
	url, listen string
	// nats holds further lines of that section.
	nats []string
	// top holds further lines at the top level, and embedded further keys of that section.
	top, embedded []string
	lease         time.Duration
	sources       []source
}

func (b *broker) config(sources ...source) config {
	return config{url: b.url, nats: []string{fmt.Sprint("replicas: ", len(b.nodes))}, sources: sources}
}

func (c config) yaml(httpAddr string) string {
	lines := []string{"http: " + httpAddr, "log: {level: debug}", fmt.Sprint("lease: ", cmp.Or(c.lease, shortLease))}
	lines = append(lines, c.top...)
	if c.url == "" {
		keys := append([]string{fmt.Sprintf("listen: %q", c.listen)}, c.embedded...)
		lines = append(lines, "embedded: {"+strings.Join(keys, ", ")+"}", "nats:")
	} else {
		lines = append(lines, "nats:", "  url: "+c.url)
	}
	for _, key := range append(c.nats, fmt.Sprint("duplicate_window: ", duplicateWindow)) {
		lines = append(lines, "  "+key)
	}
	for _, kind := range schema.Kinds() {
		heading := []string{string(kind) + ":"}
		for _, s := range c.sources {
			if u := s.entry(); u.kind == kind {
				lines, heading = append(append(lines, heading...), "  - name: "+u.name, "    url: "+u.url), nil
				for _, key := range u.keys {
					lines = append(lines, "    "+key)
				}
			}
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// A gateway is a feedgate process, which can be stopped and started again.
type gateway struct {
	t                  *testing.T
	program, dir, http string
	// runs ends with the present process.
	runs []*launch.Process
}

// newGateway writes the config file, and starts nothing.
func newGateway(t *testing.T, c config) *gateway {
	g := &gateway{t: t, program: launch.Feedgate(t), dir: t.TempDir(), http: natstest.FreeAddr()}
	g.configure(c)
	return g
}

// configure replaces the config file.
func (g *gateway) configure(c config) {
	must(g.t, os.WriteFile(filepath.Join(g.dir, "feedgate.yaml"), []byte(c.yaml(g.http)), 0o600))
}

func startGateway(t *testing.T, c config) *gateway {
	g := newGateway(t, c)
	g.start()
	return g
}

func (g *gateway) command(args ...string) *exec.Cmd {
	return launch.Isolated(g.dir, []string{"FEEDGATE_CONFIG=feedgate.yaml"}, g.program, args...)
}

func (g *gateway) start() { g.launch("run") }

func (g *gateway) launch(args ...string) {
	g.t.Helper()
	g.runs = append(g.runs, launch.Run(g.t, g.command(args...)))
}

func (g *gateway) process() *launch.Process { return g.runs[len(g.runs)-1] }

// output is all that the gateway has printed, in all its runs.
func (g *gateway) output() string {
	var all strings.Builder
	for _, run := range g.runs {
		all.WriteString(run.Output())
	}
	return all.String()
}

// tool runs another subcommand with the gateway's config.
func (g *gateway) tool(args ...string) (stdout []byte, stderr string, err error) {
	p := launch.Run(g.t, g.command(args...))
	if state := p.Wait(); !state.Success() {
		err = &exec.ExitError{ProcessState: state}
	}
	return []byte(p.Stdout.String()), p.Stderr.String(), err
}

func (g *gateway) mustTool(args ...string) []byte {
	g.t.Helper()
	stdout, stderr, err := g.tool(args...)
	if err != nil {
		g.t.Fatalf("feedgate %s: %v: %s", strings.Join(args, " "), err, stderr)
	}
	return stdout
}

func (g *gateway) signal(sig os.Signal) { g.process().Signal(sig) }

// kill is kill -9, of a process that was still running.
func (g *gateway) kill() { g.t.Helper(); g.end(os.Kill, "signal: killed") }

// stop is SIGTERM, which must end in success.
func (g *gateway) stop() { g.t.Helper(); g.end(syscall.SIGTERM, "exit status 0") }

func (g *gateway) end(sig os.Signal, want string) {
	g.t.Helper()
	g.signal(sig)
	if got := g.wait(); got != want {
		g.t.Fatalf("the gateway ended with %q, want %q", got, want)
	}
}

func (g *gateway) wait() string { return g.process().Wait().String() }

var client = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// get returns the status 0 while the gateway does not answer.
func (g *gateway) get(path string) (status int, body string) {
	reply, err := client.Get("http://" + g.http + path)
	if err != nil {
		return 0, ""
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body) // a part fails the caller's check
	return reply.StatusCode, string(text)
}

func (g *gateway) status(s source) status.Status {
	var reply struct{ Sources []status.Status }
	_, body := g.get("/status")
	_ = json.Unmarshal([]byte(body), &reply) // no answer is no state
	for _, status := range reply.Sources {
		if status.Name == s.entry().name {
			return status
		}
	}
	return status.Status{}
}

func (g *gateway) awaitState(s source, state status.Phase) (status status.Status) {
	g.t.Helper()
	eventually(g.t, fmt.Sprintf("%s is %s", s.entry().name, state), func() bool {
		status = g.status(s)
		return status.State == state
	})
	return status
}

func (g *gateway) awaitProbe(path string, want int) {
	g.t.Helper()
	eventually(g.t, fmt.Sprintf("%s answers %d", path, want), func() bool {
		status, _ := g.get(path)
		return status == want
	})
}

// metric adds up a source's series of one metric.
func (g *gateway) metric(name string, s source) (sum float64) {
	_, body := g.get("/metrics")
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, "feedgate_"+name+"{") && strings.Contains(line, `source="`+s.entry().name+`"`) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			must(g.t, err)
			sum += value
		}
	}
	return sum
}

// wantPeakUnder checks the most resident memory that the process has ever had. Only Linux tells.
func (g *gateway) wantPeakUnder(mebibytes int) {
	g.t.Helper()
	if runtime.GOOS != "linux" {
		return
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.process().PID()))
	must(g.t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(rest, &kibibytes)
	must(g.t, err)
	if g.t.Logf("peak memory: %d MiB", kibibytes>>10); kibibytes>>10 >= mebibytes {
		g.t.Errorf("want under %d MiB", mebibytes)
	}
}
