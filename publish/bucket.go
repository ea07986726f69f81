package publish

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A bucket is a KV bucket that is read from its leader.
type bucket struct {
	jetstream.KeyValue
	stream stream
}

func openBucket(ctx context.Context, l *link, name string) (bucket, error) {
	kv, err := l.js.KeyValue(ctx, name)
	if err != nil {
		return bucket{}, err
	}
	s, err := openStream(ctx, l, "KV_"+name)
	return bucket{kv, s}, err
}

// read returns a key's value, or nil, and the revision that an update must name.
func (b bucket) read(ctx context.Context, key string) (value []byte, revision uint64, err error) {
	msg, err := found(b.stream.GetLastMsgForSubject(ctx, "$KV."+b.Bucket()+"."+key))
	if msg == nil {
		return nil, 0, err
	}
	// Deleted, purged, or expired from a bucket that leaves markers.
	if msg.Header.Get("KV-Operation") != "" || msg.Header.Get(jetstream.MarkerReasonHeader) != "" {
		return nil, msg.Sequence, nil
	}
	return append([]byte{}, msg.Data...), msg.Sequence, nil
}

func (b bucket) ttl() time.Duration { return b.stream.CachedInfo().Config.MaxAge }

// ensureBuckets opens the two KV buckets, creating those that are missing.
func (b *Broker) ensureBuckets(ctx context.Context, l *link) (cursors, leases bucket, err error) {
	ensure := func(want jetstream.KeyValueConfig) (bucket, error) {
		want.Bucket, want.Replicas = b.opts.NATS.name(want.Bucket), b.opts.NATS.Replicas
		got, err := openBucket(ctx, l, want.Bucket)
		if errors.Is(err, jetstream.ErrBucketNotFound) {
			if _, err := l.js.CreateKeyValue(ctx, want); err != nil {
				return bucket{}, l.explainCreate("bucket "+want.Bucket, err)
			}
			got, err = openBucket(ctx, l, want.Bucket)
		}
		if err != nil {
			return bucket{}, l.explain("open bucket "+want.Bucket, err)
		}
		return got, got.checkTTL(want.TTL > 0)
	}
	if cursors, err = ensure(jetstream.KeyValueConfig{Bucket: cursorBucket, Description: "feedgate's checkpoints"}); err != nil {
		return bucket{}, bucket{}, err
	}
	want := jetstream.KeyValueConfig{Bucket: leaseBucket, Description: "feedgate's source owners", TTL: b.opts.Lease}
	if b.embedded != nil {
		// The leases die with their owner, so a restart need not wait for them.
		want.Storage = jetstream.MemoryStorage
	}
	leases, err = ensure(want)
	return cursors, leases, err
}

func (b bucket) checkTTL(wanted bool) error {
	switch name := b.Bucket(); {
	case wanted && b.ttl() == 0:
		return setupErrorf("bucket %s has no ttl, so a dead owner's lease would never end: run `nats kv edit %s --ttl=10s`", name, name)
	case !wanted && b.ttl() != 0:
		return setupErrorf("bucket %s has a ttl, so checkpoints would expire: run `nats kv edit %s --ttl=0s`", name, name)
	}
	return nil
}
