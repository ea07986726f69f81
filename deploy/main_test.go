// Package deploy_test runs the shipped files through the programs that read them.
package deploy_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/internal/natstest"
)

func TestMain(m *testing.M) { launch.Main(m) }

// feedgate is the real binary, with nothing of this machine's environment.
func feedgate(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	return launch.Isolated(t.TempDir(), env, launch.Feedgate(t), args...)
}

// eventually waits until try succeeds. If it never does, its last error is logged.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	var err error
	defer func() {
		if err != nil {
			t.Log(err)
		}
	}()
	natstest.Eventually(t, "a check passes", func() bool {
		err = try()
		return err == nil
	})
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
