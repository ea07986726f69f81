package stream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/publish/internal/conn"
)

// A Bucket is a KV bucket. Its values are read with [Bucket.Read], never through KV.
type Bucket struct {
	KV jetstream.KeyValue
	// Stream is the stream that holds the bucket.
	Stream *Stream
}

// OpenBucket opens a bucket. The error is [jetstream.ErrBucketNotFound] if it is missing.
func OpenBucket(ctx context.Context, c *conn.Conn, name string) (*Bucket, error) {
	kv, err := c.JS.KeyValue(ctx, name)
	if err != nil {
		return nil, err
	}
	s, err := Open(ctx, c, "KV_"+name)
	if err != nil {
		return nil, err
	}
	return &Bucket{KV: kv, Stream: s}, nil
}

// Name is the bucket's name.
func (b *Bucket) Name() string { return b.KV.Bucket() }

// TTL is how long the bucket keeps a value, or zero for ever.
func (b *Bucket) TTL() time.Duration { return b.Stream.Info().Config.MaxAge }

// Update writes a key if it is still at this revision, and returns the new one.
func (b *Bucket) Update(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	revision, err := b.KV.Update(ctx, key, value, revision)
	if err != nil {
		return 0, b.Stream.ExplainWrite(ctx, err)
	}
	return revision, nil
}

// Read returns a key's value from the leader, or nil if it has none, and the
// revision that an update must name.
func (b *Bucket) Read(ctx context.Context, key string) (value []byte, revision uint64, err error) {
	msg, err := b.Stream.handle.GetLastMsgForSubject(ctx, "$KV."+b.Name()+"."+key)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	// These headers mark a key that was deleted, purged or has expired.
	if msg.Header.Get("KV-Operation") != "" || msg.Header.Get(jetstream.MarkerReasonHeader) != "" {
		return nil, msg.Sequence, nil
	}
	return append([]byte{}, msg.Data...), msg.Sequence, nil // an empty value is not nil
}
