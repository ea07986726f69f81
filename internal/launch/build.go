package launch

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync"
	"testing"
)

// FeedgatePackage is the import path of the feedgate command.
const FeedgatePackage = "github.com/feedgate/feedgate/cmd/feedgate"

// Build compiles a main package into dir, and returns the program's path.
func Build(dir, pkg string) (string, error) {
	program := filepath.Join(dir, path.Base(pkg))
	out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, pkg).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return program, nil
}

// buildFeedgate is set by Main.
var buildFeedgate func() (string, error)

// Main is the TestMain of a package that calls [Feedgate]. Its tests share one build.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "feedgate-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	buildFeedgate = sync.OnceValues(func() (string, error) { return Build(dir, FeedgatePackage) })
	m.Run()
}

// Feedgate returns the path of a feedgate built from this checkout. It needs [Main].
func Feedgate(t testing.TB) string {
	t.Helper()
	program, err := buildFeedgate()
	if err != nil {
		t.Fatal(err)
	}
	return program
}

// Isolated returns a command whose home and working directory is dir. It sees
// env, and none of the caller's variables, which could lead it to a real broker.
func Isolated(dir string, env []string, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append([]string{"HOME=" + dir, "TMPDIR=" + dir}, env...)
	return cmd
}
