package provision

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// Buckets are a deployment's two KV buckets.
type Buckets struct{ Cursors, Leases *stream.Bucket }

// EnsureBuckets opens the buckets, creating those that are missing.
func EnsureBuckets(ctx context.Context, c *conn.Conn, settings Settings) (Buckets, error) {
	cursors, err := ensureBucket(ctx, c, jetstream.KeyValueConfig{
		Bucket: c.Names.CursorBucket(), Description: "feedgate's checkpoints", Replicas: settings.Replicas,
	})
	if err != nil {
		return Buckets{}, err
	}
	want := jetstream.KeyValueConfig{
		Bucket: c.Names.LeaseBucket(), Description: "feedgate's source owners", Replicas: settings.Replicas, TTL: settings.LeaseTTL,
	}
	if settings.LeasesInMemory {
		want.Storage = jetstream.MemoryStorage
	}
	leases, err := ensureBucket(ctx, c, want)
	return Buckets{Cursors: cursors, Leases: leases}, err
}

func ensureBucket(ctx context.Context, c *conn.Conn, want jetstream.KeyValueConfig) (*stream.Bucket, error) {
	bucket, err := stream.OpenBucket(ctx, c, want.Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		if _, err := c.JS.CreateKeyValue(ctx, want); err != nil {
			return nil, explainCreate(c, "bucket "+want.Bucket, err)
		}
		bucket, err = stream.OpenBucket(ctx, c, want.Bucket)
	}
	if err != nil {
		return nil, c.Explain("open bucket "+want.Bucket, err)
	}
	return bucket, CheckBucket(bucket)
}

// CheckBucket returns an error unless leases expire and checkpoints do not.
func CheckBucket(bucket *stream.Bucket) error {
	name := bucket.Name()
	holdsLeases := name == bucket.Stream.Conn().Names.LeaseBucket()
	switch {
	case holdsLeases && bucket.TTL() == 0:
		return conn.SetupErrorf("bucket %s has no ttl, so a dead owner's lease would never end: run `nats kv edit %[1]s --ttl=10s`", name)
	case !holdsLeases && bucket.TTL() != 0:
		return conn.SetupErrorf("bucket %s has a ttl, so checkpoints would expire: run `nats kv edit %[1]s --ttl=0s`", name)
	}
	return nil
}
