//go:build unix

package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/feedgate/feedgate/internal/natstest"
)

var (
	faultCount = flag.Int("faults", 0, "faults in each chaos run; 0 means one of each kind")
	seed       = flag.Uint64("seed", 1, "seed of the simulators and of the order of faults")
)

// binary is the feedgate under test.
var binary string

var eventually = natstest.Eventually

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run than there are cores.
	_ = flag.Set("test.parallel", "6")
	flag.Parse()
	dir, err := os.MkdirTemp("", "feedgate-e2e-")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, "feedgate")
	code := 1
	if out, err := exec.Command("go", "build", "-o", binary, "../../cmd/feedgate").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "build feedgate: %v\n%s", err, out)
	} else {
		code = m.Run()
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// `go test` caches a result until a directory that a test has read changes. It
// knows nothing of the build in TestMain.
func TestResultDependsOnTheSources(t *testing.T) {
	for _, dir := range []string{"cmd", "ingest", "publish"} {
		if err := filepath.WalkDir("../../"+dir, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			t.Error(err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
