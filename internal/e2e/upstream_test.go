//go:build unix

package e2e

import (
	"context"
	"math/rand/v2"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/schema"
)

// A source is a simulator on a real socket, with the answer that it expects.
type source interface {
	entry() *upstream
	// begin waits until a gateway reads the source and has a position to resume from.
	begin(*broker)
	// produce makes about n things happen upstream.
	produce(n int)
	// await waits until the stream has the newest thing that happened.
	await(*broker)
	// check compares the stream with the simulator's log.
	check(*broker)
}

// An upstream is a source's entry in the config file.
type upstream struct {
	kind      schema.Kind
	name, url string
	// keys are further lines of YAML.
	keys []string
}

func (u *upstream) entry() *upstream { return u }

func (u *upstream) msgID(id string) string { return schema.MsgID(u.kind.Source(u.name), id) }

func (u *upstream) owns(msg *jetstream.RawStreamMsg) bool {
	return strings.HasPrefix(idOf(msg), u.msgID(""))
}

// idOf is a record's Nats-Msg-Id, without the suffix that a second try may add.
func idOf(msg *jetstream.RawStreamMsg) string {
	id, _, _ := strings.Cut(msg.Header.Get(jetstream.MsgIDHeader), "#")
	return id
}

type feed struct {
	upstream
	*xtest.Feed
}

func newFeed(t *testing.T, name string, opts xtest.Options, keys ...string) *feed {
	opts.Seed = *seed
	f := xtest.New(opts)
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	t.Cleanup(f.Drop)
	return &feed{upstream{schema.KindX, name, "ws://" + server.Listener.Addr().String() + "/v1/stream", keys}, f}
}

func (f *feed) begin(b *broker) {
	b.t.Helper()
	eventually(b.t, "the feed has a socket", func() bool { return f.Stats().Sockets > 0 })
	f.Publish(5)
	f.await(b)
}

func (f *feed) produce(n int) { f.Publish(n) }

type forum struct {
	upstream
	*discoursetest.Forum
	// floor is the highest id that must not be published.
	floor int64
	dice  *rand.Rand
}

func newForum(t *testing.T, name string, opts discoursetest.Options, keys ...string) *forum {
	opts.Seed, opts.History = *seed, max(opts.History, 60)
	f := discoursetest.New(opts)
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	if !strings.Contains(strings.Join(keys, ""), "requests_per_minute") {
		keys = append(keys, "requests_per_minute: 6000")
	}
	return &forum{upstream{schema.KindDiscourse, name, server.URL, keys}, f, f.LastID(), rand.New(rand.NewPCG(*seed, 1))}
}

func (f *forum) begin(b *broker) {
	b.t.Helper()
	eventually(b.t, "the forum has a position", func() bool { return b.checkpoint(&f.upstream).Position != "" })
	f.produce(5)
	f.await(b)
}

// produce adds posts, some of them behind ids that stay invisible.
func (f *forum) produce(n int) {
	for range n {
		if f.dice.IntN(10) == 0 {
			f.Skip(1 + f.dice.Int64N(5))
		}
		f.Post()
	}
}

// every calls f at this interval until stop is called, or the test ends.
func every(t *testing.T, interval time.Duration, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for retry.Sleep(ctx, interval) == nil {
			f()
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func begin(b *broker, sources ...source) {
	b.t.Helper()
	for _, s := range sources {
		s.begin(b)
	}
}

func produce(n int, sources ...source) {
	for _, s := range sources {
		s.produce(n)
	}
}

// verify ends a test. One more event shows that each source still works, and
// that it has stored all that it ever will of what came before.
func verify(b *broker, sources ...source) {
	b.t.Helper()
	produce(1, sources...)
	for _, s := range sources {
		s.await(b)
		s.check(b)
	}
}
