// Package attachment keeps rejected input that is too large for a record in an object store.
package attachment

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

const (
	// timeout allows for the 16 MiB of the largest attachment.
	timeout = time.Minute
	// maxChunk is nats.go's default, which it does not lower to the server's max_payload.
	maxChunk = 128 << 10
	// maxBucketBytes keeps rejected input from filling the broker. A stream
	// reserves all of its limit, so a smaller one is tried where this does not fit.
	maxBucketBytes = 256 << 20
	minBucketBytes = 1 << 20
)

// PutAll stores the attachments of records that are about to go to s, and returns
// the records to store. Bad input must not stop a source, so a record whose
// attachment the broker refuses is replaced by one that names no object.
func PutAll(ctx context.Context, s *stream.Stream, records []ingest.Record, log *slog.Logger) ([]ingest.Record, error) {
	for i := range records {
		if records[i].Attachment == nil {
			continue
		}
		err := put(ctx, s, records[i].Attachment)
		if err == nil {
			continue
		}
		err = s.Conn().Explain("keep rejected bytes in bucket "+s.Conn().Names.RejectedBucket(), err)
		if conn.ErrorCode(err) == 0 && !conn.IsSetupError(err) { // an outage, not a refusal
			return nil, err
		}
		log.Error("the rejected record is stored without its bytes", "error", err,
			"mend", "purge that object store or raise its limit; if it is missing, create it with `nats object add`")
		records = slices.Clone(records) // they are the caller's
		if records[i].Body, err = withoutObject(records[i].Body); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func withoutObject(body []byte) ([]byte, error) {
	var rejected schema.Rejected
	if err := json.Unmarshal(body, &rejected); err != nil {
		return nil, fmt.Errorf("read a rejected record: %w", err)
	}
	rejected.Data.Bucket = ""
	rejected.Data.Object = ""
	rejected.Data.Truncated = true
	return rejected.AppendJSON(nil), nil
}

// put stores one attachment. The first use creates the object store, with the
// stream's replicas and max_age.
func put(ctx context.Context, s *stream.Stream, a *ingest.Attachment) error {
	c := s.Conn()
	objects, err := c.JS.ObjectStore(ctx, c.Names.RejectedBucket())
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		objects, err = createBucket(ctx, s)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// An object's name comes from its bytes. Storing it again would leave a copy on disk that no erasure finds.
	if _, err := objects.GetInfo(ctx, a.Name); !errors.Is(err, jetstream.ErrObjectNotFound) {
		return err
	}
	chunks := jetstream.ObjectMetaOptions{ChunkSize: uint32(min(c.NATS.MaxPayload(), maxChunk))}
	_, err = objects.Put(ctx, jetstream.ObjectMeta{Name: a.Name, Opts: &chunks}, bytes.NewReader(a.Bytes))
	if err != nil {
		// nats.go purges the chunks of a failed Put, but can leave the object listed.
		_ = objects.Delete(ctx, a.Name) // it fails if the object is not listed
	}
	return err
}

func createBucket(ctx context.Context, s *stream.Stream) (jetstream.ObjectStore, error) {
	c := s.Conn()
	config := jetstream.ObjectStoreConfig{
		Bucket: c.Names.RejectedBucket(), Description: "Input that feedgate rejected",
		Replicas: s.Info().Config.Replicas, TTL: s.Info().Config.MaxAge, MaxBytes: maxBucketBytes,
	}
	// Leave most of a small account to the records.
	account, err := c.JS.AccountInfo(ctx)
	if err != nil {
		return nil, err
	}
	if limit := account.Limits.MaxStore; limit > 0 {
		config.MaxBytes = min(config.MaxBytes, limit/8)
	}
	for {
		objects, err := c.JS.CreateObjectStore(ctx, config)
		if conn.ErrorCode(err) == 0 || config.MaxBytes <= minBucketBytes {
			return objects, err
		}
		config.MaxBytes /= 4
	}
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
