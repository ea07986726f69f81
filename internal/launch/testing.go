package launch

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

// AllTools reports whether every outside tool must be there, as in CI.
func AllTools() bool { return os.Getenv("FEEDGATE_TEST_TOOLS") != "" }

// Tool returns a command for a program on the PATH. Without the program, the
// test is skipped, or fails under [AllTools].
func Tool(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		if AllTools() {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	return exec.Command(name, args...)
}

// Run starts cmd, and kills it when the test ends. A panic in the program fails
// the test, and a failed test logs the end of the program's output.
func Run(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Kill()
		if strings.Contains(p.Stderr.String(), "\ngoroutine ") || strings.Contains(p.Stderr.String(), "WARNING: DATA RACE") {
			t.Errorf("%s crashed or raced:\n%s", cmd, p.Stderr.String())
		}
		if t.Failed() && !cmd.ProcessState.Success() {
			output := p.Output()
			t.Logf("%s: %s. Its output ends:\n%s", cmd, cmd.ProcessState, output[max(len(output)-6000, 0):])
		}
	})
	return p
}

// Output runs cmd, which must succeed, and returns its stdout. It sets no time
// limit, since a tool may compile.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

// Await waits until the program has printed a match of pattern, and returns the
// match's last group.
func (p *Process) Await(t testing.TB, pattern string) string {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	timeout := time.After(Patience)
	for lastLook := false; ; {
		if match := wanted.FindStringSubmatch(p.Output()); match != nil {
			return match[len(match)-1]
		}
		if lastLook {
			t.Fatalf("%s printed nothing like %q:\n%.6000s", p.cmd, pattern, p.Output())
		}
		select {
		case <-p.exited:
			lastLook = true
		case <-timeout:
			lastLook = true
		case <-time.After(10 * time.Millisecond):
		}
	}
}
