package publish

import (
	"context"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/singleflight"

	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/provision"
	"github.com/feedgate/feedgate/publish/internal/recovery"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// An opener opens the buckets and the streams, and creates those that are
// missing. Sources that start together share the requests. The zero value is ready to use.
type opener struct {
	requests singleflight.Group

	mu sync.Mutex
	// firstBucket is the cursor bucket as first seen, and firstStreams the streams as first seen with it.
	firstBucket  *jetstream.StreamInfo
	firstStreams map[schema.Kind]*jetstream.StreamInfo
}

func (o *opener) buckets(ctx context.Context, c *conn.Conn, settings provision.Settings) (provision.Buckets, error) {
	return share(ctx, &o.requests, "buckets", func(ctx context.Context) (provision.Buckets, error) {
		buckets, err := provision.EnsureBuckets(ctx, c, settings)
		if err != nil {
			return buckets, err
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		info := buckets.Cursors.Stream.Info()
		if o.firstBucket == nil || !o.firstBucket.Created.Equal(info.Created) {
			o.firstBucket = info
			o.firstStreams = map[schema.Kind]*jetstream.StreamInfo{}
		}
		return buckets, nil
	})
}

// bucketSeen returns the cursor bucket as first seen, or nil if no source has opened it yet.
func (o *opener) bucketSeen() *jetstream.StreamInfo {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.firstBucket
}

// stream must follow a call of buckets.
func (o *opener) stream(ctx context.Context, c *conn.Conn, settings provision.Settings, kind schema.Kind) (*stream.Stream, recovery.FirstSight, error) {
	s, err := share(ctx, &o.requests, "stream "+string(kind), func(ctx context.Context) (*stream.Stream, error) {
		return provision.EnsureStream(ctx, c, settings, kind)
	})
	if err != nil {
		return nil, recovery.FirstSight{}, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.firstStreams[kind] == nil {
		o.firstStreams[kind] = s.Info()
	}
	return s, recovery.FirstSight{Bucket: o.firstBucket, Stream: o.firstStreams[kind]}, nil
}

// share calls request, unless a call with the same key is under way, whose result it then returns.
func share[T any](ctx context.Context, group *singleflight.Group, key string, request func(context.Context) (T, error)) (T, error) {
	result, err, _ := group.Do(key, func() (any, error) { return request(ctx) })
	return result.(T), err
}
