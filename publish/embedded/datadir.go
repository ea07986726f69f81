package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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
	// claimFile is locked by a starting gateway, to ask a tool to close the directory.
	claimFile = "claim"
	lockPoll  = 50 * time.Millisecond
	lockWait  = 5 * time.Second
	// probeSize is room for the files that a starting server writes.
	probeSize = 256 << 10
)

// A DataDir holds the embedded server's files. With no gateway running, a tool
// opens it itself.
type DataDir string

func (d DataDir) file(name string) string { return filepath.Join(string(d), name) }

// HasData reports whether a server has ever run on the directory.
func (d DataDir) HasData() bool {
	_, err := os.Stat(d.file(server.JetStreamStoreDir))
	return err == nil
}

// lock waits a moment for the directory. With evict, it asks a tool to close it.
func (d DataDir) lock(ctx context.Context, evict bool) (*flock.Flock, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w: set embedded.data_dir to a writable place", err)
	}
	if evict {
		claim := flock.New(d.file(claimFile))
		_ = claim.RLock() // any fault recurs at the lock below, which reports it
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
func (d DataDir) locked(name string) bool {
	probe := flock.New(d.file(name), flock.SetFlag(os.O_RDWR))
	defer probe.Close()
	free, err := probe.TryLock()
	return err == nil && !free
}

// InUse reports whether a server has the directory open.
func (d DataDir) InUse() bool { return d.locked(lockFile) }

// AwaitClaim returns when a gateway wants the directory, or ctx ends.
func (d DataDir) AwaitClaim(ctx context.Context) {
	for !d.locked(claimFile) {
		if retry.Sleep(ctx, lockPoll) != nil {
			return
		}
	}
}

// TryWriting writes and syncs a file, and removes it again. If the directory is
// still to be made, it tries the nearest one above.
func (d DataDir) TryWriting() error {
	file, err := os.CreateTemp(string(d), ".probe")
	if parent := DataDir(filepath.Dir(string(d))); errors.Is(err, fs.ErrNotExist) && parent != d {
		return parent.TryWriting()
	}
	if err != nil {
		return errors.Unwrap(err) // without the made-up name
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if _, err := file.Write(make([]byte, probeSize)); err != nil {
		return errors.Unwrap(err)
	}
	return errors.Unwrap(file.Sync())
}
