package gateway

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/feedgate/feedgate/ingest"
)

// With no gateway running, a tool opens the embedded data directory itself, for
// as long as its reader takes. A starting gateway holds a shared lock on this
// file to make the tool leave.
const claimFile = "claim"

// claimDataDir asks any tool to leave dir, until release is called.
func claimDataDir(dir string) (release func()) {
	claim := flock.New(filepath.Join(dir, claimFile))
	_ = claim.RLock() // no directory holds no tool, and publish.Open reports any other fault
	return func() { _ = claim.Unlock() }
}

// AwaitClaim returns when a gateway wants dir, or ctx ends.
func AwaitClaim(ctx context.Context, dir string) {
	probe := flock.New(filepath.Join(dir, claimFile), flock.SetFlag(os.O_RDWR))
	for ingest.Sleep(ctx, 50*time.Millisecond) == nil {
		if free, err := probe.TryLock(); err == nil && !free {
			return
		}
		_ = probe.Unlock()
	}
}
