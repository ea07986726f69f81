package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/internal/natstest"
)

// A process is a program under measurement.
type process struct {
	*launch.Process
	http string // feedgate's address
}

func (r *rig) start(env []string, binary string, args ...string) (*process, error) {
	cmd := exec.Command(binary, args...)
	cmd.Env = env
	cmd.Stderr = os.Stderr
	started, err := launch.Start(cmd)
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, started.Kill)
	return &process{Process: started}, nil
}

// usage returns the CPU time so far, and the peak resident memory in MiB.
func (p *process) usage() (cpu time.Duration, peak float64, err error) {
	return usage(p.PID())
}

// brokerCPU returns the CPU time of all external servers so far.
func (r *rig) brokerCPU() (sum time.Duration) {
	for _, s := range r.servers {
		cpu, _, _ := usage(s.PID()) // a dead server fails the run elsewhere
		sum += cpu
	}
	return sum
}

func usage(pid int) (cpu time.Duration, peak float64, err error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0, 0, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return 0, 0, err
	}
	status, err := proc.NewStatus()
	return time.Duration(stat.CPUTime() * float64(time.Second)), float64(status.VmHWM) / (1 << 20), err
}

func (r *rig) configFile() string { return filepath.Join(r.dir, "feedgate.yaml") }

func (r *rig) writeConfig(httpAddr, sources string) error {
	config := fmt.Sprintf("%s\nhttp: %s\nlog: {level: error}\n%s", r.brokerConfig(), httpAddr, sources)
	return os.WriteFile(r.configFile(), []byte(config), 0o600)
}

// startFeedgate runs the gateway with these sources, and defaults for the rest.
func (r *rig) startFeedgate(sources string) (*process, error) {
	addr := natstest.FreeAddr()
	if err := r.writeConfig(addr, sources); err != nil {
		return nil, err
	}
	p, err := r.start([]string{}, r.Feedgate, "run", "--config", r.configFile(), fmt.Sprint("--pprof=", r.Profile != ""))
	if err == nil {
		p.http = addr
	}
	return p, err
}

// brokerConfig names only the keys that differ from their defaults, so that
// --feedgate can also measure a release that does not know the others.
func (r *rig) brokerConfig() string {
	var subjects, sync string
	if r.Subjects != "plain" {
		subjects = "subjects: " + r.Subjects
	}
	if r.Sync != "" {
		sync = "sync: " + r.Sync
	}
	if r.Embedded {
		listen := strings.TrimPrefix(r.natsURL, "nats://")
		return fmt.Sprintf("nats: {%s}\nembedded: {listen: %q, data_dir: %q, %s}", subjects, listen, r.dir, sync)
	}
	return fmt.Sprintf("nats: {url: %q, replicas: %d, ca: %q, %s}", r.natsURL, r.Replicas, r.ca, subjects)
}

// feedsConfig is the config for reading feeds, with extra keys on each.
func (r *rig) feedsConfig(extra string, feeds ...feed) string {
	config := []byte("x:\n")
	for _, f := range feeds {
		config = fmt.Appendf(config, "  - {name: %s, url: %q, ca: %q, %s}\n", f.name, f.url, r.ca, extra)
	}
	return string(config)
}

// get returns the body of one of feedgate's HTTP endpoints.
func (p *process) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.http+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("get %s: %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}

// fetch reads an endpoint, and drops the body.
func (p *process) fetch(ctx context.Context, path string) error {
	_, err := p.get(ctx, path)
	return err
}

func (p *process) profile(ctx context.Context, file string) error {
	data, err := p.get(ctx, "/debug/pprof/profile?seconds=2")
	if err != nil {
		return err
	}
	return os.WriteFile(file, data, 0o600)
}

// lines runs a tool until it has printed n lines, or to its end if n is zero.
func (r *rig) lines(ctx context.Context, n int, args ...string) error {
	cmd := exec.CommandContext(ctx, r.Feedgate, append(args, "--config", r.configFile())...)
	// Unlike cmd.StdoutPipe, this pipe stays readable after the tool has exited.
	out, in, err := os.Pipe()
	if err != nil {
		return err
	}
	defer out.Close()
	cmd.Stdout = in
	tool, err := launch.Start(cmd)
	in.Close()
	if err != nil {
		return err
	}
	defer tool.Kill()
	if n == 0 {
		_, err := io.Copy(io.Discard, out)
		return err
	}
	lines := bufio.NewScanner(bufio.NewReaderSize(out, 1<<20))
	for i := range n {
		if !lines.Scan() {
			return fmt.Errorf("it printed %d of %d lines: %.500s", i, n, tool.Stderr.String())
		}
	}
	return nil
}

// runTool runs a command to its end.
func (r *rig) runTool(ctx context.Context, args ...string) error {
	output, err := exec.CommandContext(ctx, r.Feedgate, append(args, "--config", r.configFile())...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %.500s", err, output)
	}
	return nil
}
