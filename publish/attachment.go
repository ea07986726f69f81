package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
)

// objectTimeout allows for the 16 MiB of the largest attachment.
const objectTimeout = time.Minute

// maxChunk is nats.go's default, which it does not lower to the server's max_payload.
const maxChunk = 128 << 10

// storeAttachments runs before the records that name them are stored. An
// object's name comes from its bytes, so storing it again is harmless.
func (s *session) storeAttachments(records []ingest.Record) error {
	for i := range records {
		if a := records[i].Attachment; a != nil {
			err := s.storeAttachment(a)
			// No retry can create the bucket, and bad input must not stop the source.
			if code := errorCode(err); code == codeTooManyStreams || code == codeMaxBytesRequired {
				s.monitor.Log.Error("cannot keep rejected bytes; create the object store with `nats object add`",
					"bucket", s.limits.Bucket, "error", err)
			} else if err != nil {
				return s.writer.link.explain("keep rejected bytes in bucket "+s.limits.Bucket, err)
			}
		}
	}
	return nil
}

func (s *session) storeAttachment(a *ingest.Attachment) error {
	js := s.writer.link.js
	objects, err := js.ObjectStore(s.ctx, s.limits.Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		stream := s.stream.CachedInfo().Config
		objects, err = js.CreateObjectStore(s.ctx, jetstream.ObjectStoreConfig{
			Bucket: s.limits.Bucket, Description: "Input that feedgate rejected",
			Replicas: stream.Replicas, TTL: stream.MaxAge,
		})
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(s.ctx, objectTimeout)
	defer cancel()
	chunks := jetstream.ObjectMetaOptions{ChunkSize: uint32(min(js.Conn().MaxPayload(), maxChunk))}
	_, err = objects.Put(ctx, jetstream.ObjectMeta{Name: a.Name, Opts: &chunks}, bytes.NewReader(a.Bytes))
	return err
}

// Attachment returns the bytes that a rejected record names.
func (b *Broker) Attachment(ctx context.Context, object string) ([]byte, error) {
	l, err := b.connected()
	if err != nil {
		return nil, err
	}
	bucket := b.opts.NATS.name(rejectedBucket)
	objects, err := l.js.ObjectStore(ctx, bucket)
	if err != nil {
		return nil, l.explain("open bucket "+bucket, err)
	}
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	data, err := objects.GetBytes(ctx, object)
	if err != nil {
		return nil, l.explain(fmt.Sprintf("read object %q in bucket %s", object, bucket), err)
	}
	return data, nil
}
