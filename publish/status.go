package publish

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/schema"
)

// SourceInfo is what the broker knows of a source.
type SourceInfo struct {
	// Status has no State when there is no Owner. Its Problem then says if
	// the checkpoint is unreadable.
	status.Status
	// Owner is the host and process id of the lease's holder.
	Owner string `json:"owner,omitzero"`
	// Sequence and SavedAt are the checkpoint's.
	Sequence uint64    `json:"sequence,omitzero"`
	SavedAt  time.Time `json:"saved_at,omitzero"`
}

// StreamInfo is a stream's size and its readers.
type StreamInfo struct {
	Name     string `json:"name"`
	Messages uint64 `json:"messages"`
	Bytes    uint64 `json:"bytes"`
	// MaxBytes is zero when there is no limit.
	MaxBytes  int64          `json:"max_bytes"`
	Consumers []ConsumerInfo `json:"consumers"`
}

// ConsumerInfo is a durable consumer's backlog.
type ConsumerInfo struct {
	Name string `json:"name"`
	// Pending records are not yet delivered; AckPending ones not yet acknowledged.
	Pending    uint64 `json:"pending"`
	AckPending int    `json:"ack_pending"`
}

// Sources lists every source that has a checkpoint or an owner, by name.
func (b *Broker) Sources(ctx context.Context) ([]SourceInfo, error) {
	sources := map[string]SourceInfo{}
	err := b.eachKey(ctx, leaseBucket, func(name string, value []byte) {
		h := holder{Owner: "unknown"}
		_ = json.Unmarshal(value, &h) // an unreadable lease still has an owner
		h.Status.Name = name
		sources[name] = SourceInfo{Status: h.Status, Owner: h.Owner}
	})
	if err != nil {
		return nil, err
	}
	err = b.eachKey(ctx, cursorBucket, func(name string, value []byte) {
		info := sources[name]
		c, err := parseCheckpoint(value)
		if err != nil {
			info.Problem = cmp.Or(info.Problem, "cannot use the checkpoint: "+err.Error())
		}
		info.Name, info.Kind = name, cmp.Or(info.Kind, c.Kind)
		info.Position, info.Sequence, info.SavedAt = c.Position, c.Sequence, c.SavedAt
		sources[name] = info
	})
	return slices.SortedFunc(maps.Values(sources), func(a, b SourceInfo) int { return strings.Compare(a.Name, b.Name) }), err
}

// eachKey visits the keys of a bucket that are sources' names.
func (b *Broker) eachKey(ctx context.Context, bucket string, visit func(key string, value []byte)) error {
	l, err := b.connected()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	bucket = b.opts.NATS.name(bucket)
	kv, err := l.js.KeyValue(ctx, bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return nil
	}
	if err != nil {
		return l.explain("open bucket "+bucket, err)
	}
	watcher, err := kv.Watch(ctx, "*", jetstream.IgnoreDeletes())
	if err != nil {
		return l.explain("read bucket "+bucket, err)
	}
	defer func() { _ = watcher.Stop() }() // the broker also removes it when idle
	for entry := range watcher.Updates() {
		if entry == nil {
			return nil
		}
		visit(entry.Key(), entry.Value())
	}
	return l.explain("read bucket "+bucket, cmp.Or(ctx.Err(), errDisconnected))
}

// Streams lists the streams that exist, with their durable consumers.
func (b *Broker) Streams(ctx context.Context) ([]StreamInfo, error) {
	var streams []StreamInfo
	for _, kind := range schema.Kinds() {
		l, s, err := b.existingStream(ctx, kind)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		info := s.CachedInfo()
		stream := StreamInfo{
			Name: info.Config.Name, Messages: info.State.Msgs, Bytes: info.State.Bytes,
			MaxBytes: max(info.Config.MaxBytes, 0), Consumers: []ConsumerInfo{},
		}
		list := s.ListConsumers(ctx)
		for c := range list.Info() {
			if c.Config.Durable != "" || c.Config.InactiveThreshold == 0 { // others come and go, under random names
				stream.Consumers = append(stream.Consumers, ConsumerInfo{Name: c.Name, Pending: c.NumPending, AckPending: c.NumAckPending})
			}
		}
		if err := list.Err(); err != nil {
			return nil, l.explain("list the consumers of stream "+stream.Name, err)
		}
		streams = append(streams, stream)
	}
	return streams, nil
}
