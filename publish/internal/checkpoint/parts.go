package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// partWorkers is how many parts are read or written at once.
const partWorkers = 8

// A partStore reads and writes the parts of one source, under <name>.part.<number>.<slot>.
type partStore struct {
	bucket     *stream.Bucket
	name       string
	checkLease func() error
}

func (p partStore) key(part int64, slot byte) string {
	return fmt.Sprintf("%s.part.%d.%d", p.name, part, slot)
}

// read returns the parts that a manifest lists. A missing one is nil.
func (p partStore) read(ctx context.Context, manifest Manifest) (map[int64][]byte, error) {
	numbers := slices.Collect(maps.Keys(manifest))
	values := make([][]byte, len(numbers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partWorkers)
	for i, part := range numbers {
		group.Go(func() (err error) {
			values[i], _, err = p.bucket.Read(ctx, p.key(part, manifest[part]))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("read the checkpoint's parts: %w", err)
	}
	parts := make(map[int64][]byte, len(numbers))
	for i, part := range numbers {
		parts[part] = values[i]
	}
	return parts, nil
}

// write stores each part that the manifest lists, in its slot.
func (p partStore) write(ctx context.Context, manifest Manifest, parts map[int64][]byte) error {
	// After an error, the writes under way are not cancelled: one that landed late would spoil a retry.
	var group errgroup.Group
	var failed atomic.Bool
	group.SetLimit(partWorkers)
	for part, data := range parts {
		slot, listed := manifest[part]
		if !listed || failed.Load() {
			continue
		}
		group.Go(func() error {
			err := p.writeOne(ctx, p.key(part, slot), data)
			if err != nil {
				failed.Store(true)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("save the checkpoint's parts: %w", err)
	}
	return nil
}

// writeOne reads the key's revision before it checks the lease. So the write
// cannot replace a later owner's, however late it arrives.
func (p partStore) writeOne(ctx context.Context, key string, data []byte) error {
	_, revision, err := p.bucket.Read(ctx, key)
	if err != nil {
		return err
	}
	if err := p.checkLease(); err != nil {
		return err
	}
	_, err = p.bucket.Update(ctx, key, data, revision)
	return err
}

// deleteAll removes the source's parts from every slot.
func (p partStore) deleteAll(ctx context.Context) error {
	watcher, err := p.bucket.KV.Watch(ctx, p.name+".part.>", jetstream.IgnoreDeletes(), jetstream.MetaOnly())
	if err != nil {
		return fmt.Errorf("list the checkpoint's parts: %w", err)
	}
	defer func() { _ = watcher.Stop() }() // the broker also removes it when idle
	for entry := range watcher.Updates() {
		if entry == nil { // the end of the list
			return nil
		}
		if err := p.checkLease(); err != nil {
			return err
		}
		if err := p.bucket.KV.Delete(ctx, entry.Key(), jetstream.LastRevision(entry.Revision())); err != nil {
			return fmt.Errorf("delete %s: %w", entry.Key(), err)
		}
	}
	return fmt.Errorf("list the checkpoint's parts: %w", cmp.Or(ctx.Err(), conn.ErrDisconnected))
}
