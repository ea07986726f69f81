package publish

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/feedgate/feedgate/internal/retry"
)

const (
	// lockFile keeps two servers out of one directory, which would corrupt it.
	lockFile = "lock"
	// claimFile is locked by a starting gateway, to make a tool leave.
	claimFile = "claim"
	lockPoll  = 50 * time.Millisecond
	lockWait  = 5 * time.Second
)

// A dataDir holds the embedded server's files. With no gateway running, a tool
// opens it itself.
type dataDir string

func (d dataDir) file(name string) string { return filepath.Join(string(d), name) }

func (d dataDir) hasData() bool {
	_, err := os.Stat(d.file(server.JetStreamStoreDir))
	return err == nil
}

// lock waits a moment for the directory. With evict, it asks a tool to leave.
func (d dataDir) lock(ctx context.Context, evict bool) (*flock.Flock, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w: set embedded.data_dir to a writable place", err)
	}
	if evict {
		claim := flock.New(d.file(claimFile))
		_ = claim.RLock() // the lock below meets the same faults
		defer claim.Close()
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	lock := flock.New(d.file(lockFile))
	switch _, err := lock.TryLockContext(ctx, lockPoll); {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("the data directory %s is in use by another feedgate: stop that one, or change embedded.data_dir", d)
	case err != nil:
		return nil, fmt.Errorf("lock the data directory: %w: set embedded.data_dir to a writable place", err)
	}
	return lock, nil
}

// locked reports whether some process holds the named lock.
func (d dataDir) locked(name string) bool {
	probe := flock.New(d.file(name), flock.SetFlag(os.O_RDWR))
	defer probe.Close()
	free, err := probe.TryLock()
	return err == nil && !free
}

// AwaitClaim returns when a gateway wants the data directory that an
// [Broker.Offline] tool has open, or ctx ends.
func (b *Broker) AwaitClaim(ctx context.Context) {
	for !b.dataDir().locked(claimFile) {
		if retry.Sleep(ctx, lockPoll) != nil {
			return
		}
	}
}

func (b *Broker) dataDir() dataDir { return dataDir(b.opts.Embedded.DataDir) }

// checkSameGateway keeps a tool from changing the gateway that happens to be on
// the port, when the config's own data lies elsewhere.
func (b *Broker) checkSameGateway() error {
	if d := b.dataDir(); b.opts.NATS.UsesEmbedded() && b.embedded == nil && d.hasData() && !d.locked(lockFile) {
		return fmt.Errorf("the gateway on %s does not use the data directory %s: to change that gateway's data, give its --config; "+
			"to change this directory's, stop it first", b.opts.Embedded.Listen, d)
	}
	return nil
}
