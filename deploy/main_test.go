// Package deploy_test runs the shipped files through the programs that read them.
package deploy_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// everything makes a missing tool a failure, and turns the slow image build on.
var everything = os.Getenv("FEEDGATE_TEST_TOOLS") != ""

// patience only ends a test that has failed.
const patience = 2 * time.Minute

var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "feedgate-deploy"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var build = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-buildvcs=false", "-o", binDir, "../cmd/feedgate").CombinedOutput()
})

// feedgate is the real binary, with nothing of this machine's environment.
func feedgate(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	if out, err := build(); err != nil {
		t.Fatalf("building feedgate: %v\n%s", err, out)
	}
	cmd := exec.Command(filepath.Join(binDir, "feedgate"), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append([]string{"TMPDIR=" + cmd.Dir}, env...)
	return cmd
}

func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		if everything {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	return exec.Command(name, args...)
}

// output runs cmd, which must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// A daemon is a process that runs until stop, or the end of the test.
type daemon struct {
	log  string
	stop func()
}

func start(t *testing.T, cmd *exec.Cmd) daemon {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	d := daemon{log: log.Name()}
	d.stop = sync.OnceFunc(func() {
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = cmd.Wait()                          // buildah turns the signal into a kill
	})
	t.Cleanup(func() {
		if d.stop(); t.Failed() {
			t.Logf("%s ended with %v, and printed:\n%.6000s", cmd, cmd.ProcessState, read(t, d.log))
		}
	})
	return d
}

// await waits for pattern in the output, and returns its last group.
func (d daemon) await(t *testing.T, pattern string) string {
	t.Helper()
	var match []string
	eventually(t, func() error {
		if match = regexp.MustCompile(pattern).FindStringSubmatch(read(t, d.log)); match == nil {
			return fmt.Errorf("nothing like %q was printed", pattern)
		}
		return nil
	})
	return match[len(match)-1]
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for err := try(); err != nil; err = try() {
		select {
		case <-ctx.Done():
			t.Fatal(err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// page returns the body at url, or an error unless it has every wanted text.
func page(url string, want ...string) (string, error) {
	resp, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		return "", errors.Join(fmt.Errorf("%s: %s: %s", url, resp.Status, body), err)
	}
	return string(body), contains(string(body), want...)
}

func awaitPage(t *testing.T, url string, want ...string) (body string) {
	t.Helper()
	eventually(t, func() (err error) {
		body, err = page(url, want...)
		return err
	})
	return body
}

func contains(text string, want ...string) error {
	for _, w := range want {
		if !strings.Contains(text, w) {
			return fmt.Errorf("no %q in:\n%.3000s", w, text)
		}
	}
	return nil
}

func mustContain(t *testing.T, text string, want ...string) {
	t.Helper()
	if err := contains(text, want...); err != nil {
		t.Error(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// write puts text in a new file, and returns its path.
func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
