package provision

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// Buckets are a deployment's two KV buckets.
type Buckets struct{ Cursors, Leases *stream.Bucket }

// EnsureBuckets opens the buckets, creating those that are missing.
func EnsureBuckets(ctx context.Context, c *conn.Conn, settings Settings) (Buckets, error) {
	want := bucketConfig(c.Names.CursorBucket(), "feedgate's checkpoints", settings)
	cursors, err := ensureBucket(ctx, c, c.Names.CursorBucket(), want, cursorBucketLimit(settings.MaxBytes))
	if err != nil {
		return Buckets{}, err
	}
	want = bucketConfig(c.Names.LeaseBucket(), "feedgate's source owners", settings)
	want.MaxAge = settings.LeaseTTL
	if settings.LeasesInMemory {
		want.Storage = jetstream.MemoryStorage
	}
	leases, err := ensureBucket(ctx, c, c.Names.LeaseBucket(), want, leaseBucketLimit(settings.MaxBytes))
	return Buckets{Cursors: cursors, Leases: leases}, err
}

// An account that requires a size limit reserves all of it, so the buckets'
// limits follow the streams'. A lease takes under 1 kB, and a checkpoint from 1 kB
// to some megabytes.
func cursorBucketLimit(streamLimit int64) int64 { return min(max(streamLimit/16, 2<<20), 1<<30) }
func leaseBucketLimit(streamLimit int64) int64  { return min(max(streamLimit/256, 1<<20), 16<<20) }

// bucketConfig is the stream behind a KV bucket. CreateKeyValue would ask for a
// duplicate window of two minutes, which a server's limit can forbid.
func bucketConfig(bucket, description string, settings Settings) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              "KV_" + bucket,
		Description:       description,
		Subjects:          []string{"$KV." + bucket + ".>"},
		Replicas:          max(settings.Replicas, 1),
		MaxMsgsPerSubject: 1,
		Discard:           jetstream.DiscardNew,
		AllowRollup:       true,
		AllowDirect:       true,
		DenyDelete:        true,
	}
}

// ensureBucket gives a new bucket its limit only if the account requires one.
func ensureBucket(ctx context.Context, c *conn.Conn, name string, want jetstream.StreamConfig, limit int64) (*stream.Bucket, error) {
	bucket, err := stream.OpenBucket(ctx, c, name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		_, err = c.JS.CreateStream(ctx, want)
		if conn.ErrorCode(err) == conn.CodeMaxBytesRequired {
			want.MaxBytes = limit
			_, err = c.JS.CreateStream(ctx, want)
		}
		if err != nil {
			return nil, explainCreate(c, "bucket "+name, err)
		}
		bucket, err = stream.OpenBucket(ctx, c, name)
	}
	if err != nil {
		return nil, c.Explain("open bucket "+name, err)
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

// reviewBucket warns of a bucket that is the weak point of its deployment, whose
// streams have this many replicas. info describes the stream behind the bucket,
// and cli is the nats command for its kind: kv or object.
func reviewBucket(cli, name string, info *jetstream.StreamInfo, replicas int) []ingest.Finding {
	var findings []ingest.Finding
	warn := func(detail, hint string) {
		findings = append(findings, ingest.Finding{Check: "bucket " + name, Level: ingest.Warn, Detail: "bucket " + name + " " + detail, Hint: hint})
	}
	got := info.Config
	if got.Replicas < replicas {
		warn(fmt.Sprintf("has replicas %d, not %d, so losing one server makes it unavailable", got.Replicas, replicas),
			editCommand(cli, name, "replicas", replicas))
	}
	if nearlyFull(info) {
		warn(fmt.Sprintf("is over 90%% of its limit of %d bytes", got.MaxBytes), editCommand(cli, name, "max-bucket-size", 2*got.MaxBytes))
	}
	return findings
}
