package inspect

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/publish/internal/checkpoint"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/lease"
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

// Sources lists every source that has a checkpoint or an owner, by name.
func (in *Inspector) Sources(ctx context.Context) ([]SourceInfo, error) {
	c, err := in.opts.Dialer.Conn()
	if err != nil {
		return nil, err
	}
	sources := map[string]SourceInfo{}
	err = eachSourceKey(ctx, c, c.Names.LeaseBucket(), func(name string, value []byte) {
		holder := lease.ParseHolder(value)
		holder.Status.Name = name
		sources[name] = SourceInfo{Status: holder.Status, Owner: holder.Owner}
	})
	if err != nil {
		return nil, err
	}
	for _, holder := range lease.AskRefused(ctx, c) {
		sources[holder.Status.Name] = SourceInfo{Status: holder.Status, Owner: holder.Owner}
	}
	err = eachSourceKey(ctx, c, c.Names.CursorBucket(), func(name string, value []byte) {
		info := sources[name]
		saved, err := checkpoint.Parse(value)
		if err != nil {
			info.Problem = cmp.Or(info.Problem, "cannot use the checkpoint: "+err.Error())
		}
		info.Name = name
		info.Kind = cmp.Or(info.Kind, saved.Kind)
		info.Position = saved.Position
		info.Sequence = saved.Sequence
		info.SavedAt = saved.SavedAt
		sources[name] = info
	})
	return slices.SortedFunc(maps.Values(sources), func(a, b SourceInfo) int { return strings.Compare(a.Name, b.Name) }), err
}

// eachSourceKey visits the keys of a bucket that are sources' names.
func eachSourceKey(ctx context.Context, c *conn.Conn, bucket string, visit func(key string, value []byte)) error {
	ctx, cancel := context.WithTimeout(ctx, conn.RequestTimeout)
	defer cancel()
	kv, err := c.JS.KeyValue(ctx, bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return nil
	}
	if err != nil {
		return c.Explain("open bucket "+bucket, err)
	}
	watcher, err := kv.Watch(ctx, "*", jetstream.IgnoreDeletes())
	if err != nil {
		return c.Explain("read bucket "+bucket, err)
	}
	defer func() { _ = watcher.Stop() }() // the broker also removes it when idle
	for entry := range watcher.Updates() {
		if entry == nil {
			return nil
		}
		visit(entry.Key(), entry.Value())
	}
	return c.Explain("read bucket "+bucket, cmp.Or(ctx.Err(), conn.ErrDisconnected))
}
