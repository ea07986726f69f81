//go:build unix

package e2e

import (
	"flag"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/internal/natstest"
)

var (
	faultCount = flag.Int("faults", 0, "faults in each chaos run; 0 means one of each kind")
	seed       = flag.Uint64("seed", 1, "seed of the simulators and of the order of faults")
)

var eventually = natstest.Eventually

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run than there are cores.
	_ = flag.Set("test.parallel", "6")
	flag.Parse()
	launch.Main(m)
}

// `go test` caches a result until a directory that a test has read changes. It
// knows nothing of the build of the binary.
func TestResultDependsOnTheSources(t *testing.T) {
	for _, dir := range []string{"cmd", "ingest", "internal", "publish", "schema"} {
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
