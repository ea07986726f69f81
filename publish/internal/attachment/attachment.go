// Package attachment keeps rejected input that is too large for a record in an object store.
package attachment

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

const (
	// timeout allows for the 16 MiB of the largest attachment.
	timeout = time.Minute
	// maxChunk is nats.go's default, which it does not lower to the server's max_payload.
	maxChunk = 128 << 10
)

// Put stores an attachment of a record in s. An object's name comes from its
// bytes, so storing it again is harmless. The first use creates the object
// store, with the stream's replicas and max_age.
func Put(ctx context.Context, s *stream.Stream, a *ingest.Attachment) error {
	c := s.Conn()
	objects, err := c.JS.ObjectStore(ctx, c.Names.RejectedBucket())
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		objects, err = c.JS.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{
			Bucket: c.Names.RejectedBucket(), Description: "Input that feedgate rejected",
			Replicas: s.Info().Config.Replicas, TTL: s.Info().Config.MaxAge,
		})
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	chunks := jetstream.ObjectMetaOptions{ChunkSize: uint32(min(c.NATS.MaxPayload(), maxChunk))}
	_, err = objects.Put(ctx, jetstream.ObjectMeta{Name: a.Name, Opts: &chunks}, bytes.NewReader(a.Bytes))
	return err
}

// Get returns the bytes that a rejected record names.
func Get(ctx context.Context, c *conn.Conn, name string) ([]byte, error) {
	bucket := c.Names.RejectedBucket()
	objects, err := c.JS.ObjectStore(ctx, bucket)
	if err != nil {
		return nil, c.Explain("open bucket "+bucket, err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	data, err := objects.GetBytes(ctx, name)
	if err != nil {
		return nil, c.Explain(fmt.Sprintf("read object %q in bucket %s", name, bucket), err)
	}
	return data, nil
}
