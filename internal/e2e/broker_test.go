//go:build unix

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/internal/natstest"
)

const (
	cursorBucket = "feedgate_cursors"
	cursorStream = "KV_" + cursorBucket
	leaseStream  = "KV_feedgate_leases"
)

// A broker is NATS, as a test sees it through a client of its own.
type broker struct {
	t *testing.T
	// nodes is empty for a gateway's embedded server.
	nodes []*natstest.Process
	url   string
	js    jetstream.JetStream
}

func newBroker(t *testing.T) *broker { return newBrokerWith(t, "") }

// newBrokerWith adds config to the server's, such as limits.
func newBrokerWith(t *testing.T, config string) *broker {
	s := natstest.StartWith(t, config)
	return &broker{t, []*natstest.Process{s.Process}, s.URL, s.JS}
}

func newCluster(t *testing.T) *broker {
	c := natstest.StartCluster(t)
	return &broker{t, c.Nodes, c.URL, c.JS}
}

// retry repeats a request until the broker, which may be restarting or
// electing a leader, answers it.
func (b *broker) retry(what string, request func(context.Context) error) {
	b.t.Helper()
	var err error
	defer func() {
		if err != nil {
			b.t.Log(err)
		}
	}()
	eventually(b.t, "the broker answers for "+what, func() bool {
		ctx, cancel := context.WithTimeout(b.t.Context(), time.Second)
		defer cancel()
		err = request(ctx)
		return err == nil
	})
}

func (b *broker) stream(name string) (s jetstream.Stream) {
	b.t.Helper()
	b.retry("stream "+name, func(ctx context.Context) (err error) {
		if s, err = b.js.Stream(ctx, name); err == nil && len(b.nodes) > 1 && s.CachedInfo().Cluster.Leader == "" {
			return errors.New("it has no leader")
		}
		return err
	})
	return s
}

// end is a stream's last sequence.
func (b *broker) end(stream string) uint64 { return b.stream(stream).CachedInfo().State.LastSeq }

// awaitEnd waits for a stream to reach a sequence, for as long as it keeps growing.
func (b *broker) awaitEnd(stream string, sequence uint64) {
	b.t.Helper()
	for end := b.end(stream); end < sequence; end = b.end(stream) {
		eventually(b.t, stream+" grows", func() bool { return b.end(stream) > end })
	}
}

// message returns nil if the stream has none at this sequence.
func (b *broker) message(s jetstream.Stream, sequence uint64) (msg *jetstream.RawStreamMsg) {
	b.t.Helper()
	b.retry("a message", func(ctx context.Context) (err error) {
		if msg, err = s.GetMsg(ctx, sequence); errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		return err
	})
	return msg
}

// newest returns a source's last record, or nil.
func (b *broker) newest(u *upstream) *jetstream.RawStreamMsg {
	s := b.stream(u.kind.Stream())
	for sequence := s.CachedInfo().State.LastSeq; sequence > 0; sequence-- {
		if msg := b.message(s, sequence); msg != nil && u.owns(msg) {
			return msg
		}
	}
	return nil
}

// maxFetch is within the lowest max_request_batch that a test sets.
const maxFetch = 200

// records returns all of a source's records, in order.
func (b *broker) records(u *upstream) (records []*jetstream.RawStreamMsg) {
	b.t.Helper()
	s := b.stream(u.kind.Stream())
	for next, end := uint64(1), s.CachedInfo().State.LastSeq; next <= end; {
		b.retry("a consumer", func(ctx context.Context) error {
			consumer, err := s.CreateConsumer(ctx, jetstream.ConsumerConfig{
				DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: next,
				AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
			})
			if err != nil {
				return err
			}
			batch, err := consumer.Fetch(int(min(end-next+1, maxFetch)), jetstream.FetchMaxWait(5*time.Second))
			if err != nil {
				return err
			}
			err = errors.New("nothing was delivered")
			for m := range batch.Messages() {
				meta, _ := m.Metadata() // a consumer's message has it
				msg := &jetstream.RawStreamMsg{
					Subject: m.Subject(), Sequence: meta.Sequence.Stream, Header: m.Headers(), Data: m.Data(), Time: meta.Timestamp,
				}
				if next, err = msg.Sequence+1, nil; u.owns(msg) {
					records = append(records, msg)
				}
			}
			return err
		})
	}
	return records
}

func (b *broker) cursors() (kv jetstream.KeyValue) {
	b.retry("the cursor bucket", func(ctx context.Context) (err error) {
		kv, err = b.js.KeyValue(ctx, cursorBucket)
		return err
	})
	return kv
}

// A checkpoint is the little that the tests read of one.
type checkpoint struct {
	Position  string     `json:"position"`
	Sequence  uint64     `json:"sequence"`
	Fallbacks []struct{} `json:"fallbacks"`
	raw       []byte
}

func (b *broker) checkpoint(u *upstream) (c checkpoint) {
	b.t.Helper()
	kv := b.cursors()
	b.retry("the checkpoint of "+u.name, func(ctx context.Context) error {
		entry, err := kv.Get(ctx, u.name)
		if err == nil {
			c.raw = entry.Value()
			_ = json.Unmarshal(c.raw, &c) // a test may have spoiled it
		}
		return err
	})
	return c
}

// leader waits until every replica of the stream is current, and returns the node that leads it.
func (b *broker) leader(stream string) (node *natstest.Process) {
	b.t.Helper()
	eventually(b.t, "all replicas of "+stream+" are current", func() bool {
		cluster := b.stream(stream).CachedInfo().Cluster
		node = b.nodes[slices.IndexFunc(b.nodes, func(p *natstest.Process) bool { return p.Name == cluster.Leader })]
		return len(cluster.Replicas) == len(b.nodes)-1 &&
			!slices.ContainsFunc(cluster.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current })
	})
	return node
}

// loseTail is a power cut: the only node dies, and the stream's files end in
// the middle of an acknowledged message.
func (b *broker) loseTail(stream string, first *jetstream.RawStreamMsg) {
	b.t.Helper()
	node := b.nodes[0]
	node.Kill()
	dir := filepath.Join(node.StreamDir(stream), "msgs")
	must(b.t, os.RemoveAll(filepath.Join(dir, "index.db"))) // one that knew the tail would not have been synced either
	entries, err := os.ReadDir(dir)
	must(b.t, err)
	slices.SortFunc(entries, func(a, b os.DirEntry) int { // 10.blk before 9.blk
		return cmp.Or(len(b.Name())-len(a.Name()), strings.Compare(b.Name(), a.Name()))
	})
	for _, entry := range entries {
		file := filepath.Join(dir, entry.Name())
		block, err := os.ReadFile(file)
		must(b.t, err)
		if at := bytes.LastIndex(block, first.Data); at >= 0 {
			must(b.t, os.Truncate(file, int64(at+len(first.Data)/2)))
			break
		}
		must(b.t, os.Remove(file))
	}
	must(b.t, node.Start())
	if now := b.message(b.stream(stream), first.Sequence); now != nil && now.Time.Equal(first.Time) {
		b.t.Fatalf("message %d of %s survived the cut", first.Sequence, stream)
	}
}
