package bus

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/internal/memnet"
	"github.com/feedgate/feedgate/internal/retry"
)

// httpPoller is a Poller with no budget and no key.
type httpPoller struct {
	client *http.Client
	base   string
}

type refusal struct{ wait time.Duration }

func (r refusal) Error() string             { return "refused" }
func (r refusal) RetryAfter() time.Duration { return r.wait }

func (h httpPoller) Poll(ctx context.Context, p Poll) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.base+p.Path, bytes.NewReader(p.Body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if !p.Chunked {
		req.Header.Set("Dont-Chunk", "true")
	}
	p.Sending()
	resp, err := h.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return refusal{retry.After(resp.Header, time.Hour)}
	}
	return p.Read(resp.Body)
}

// A rig is a listener on a simulated forum, in which post 5 is in topic 1.
type rig struct {
	*sim.Forum
	t        *testing.T
	poller   httpPoller
	listener *Listener
	stop     func()

	mu    sync.Mutex
	posts []int64
	err   error
}

func play(t *testing.T, scenario func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.Listen()
		r := &rig{t: t, Forum: sim.New(sim.Options{History: 8, SignalChanges: true})}
		r.poller = httpPoller{&http.Client{Transport: &http.Transport{DialContext: network.DialContext}}, "http://forum.test"}
		server := &http.Server{Handler: r.Forum}
		go server.Serve(network) //nolint:errcheck // it ends when closed
		defer server.Close()
		scenario(r)
		r.stop()
	})
}

func (r *rig) start(saved []byte) {
	r.listener = NewListener(Options{
		Poller: r.poller, Topics: 2, IdleGap: time.Second, CanSpare: func() bool { return true },
		OnNews: func(n News) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.posts = append(r.posts, n.Posts...)
		},
		OnResult: func(err error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.err = err
		},
	})
	r.listener.Load(saved)
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = r.listener.Run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	synctest.Wait()
}

func (r *rig) lastResult() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// after lets time pass, and checks the changed posts and the number of polls so far.
func (r *rig) after(d time.Duration, polls int, posts ...int64) {
	r.t.Helper()
	synctest.Sleep(d)
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := r.Requests().Polls; got != polls || !slices.Equal(r.posts, posts) {
		r.t.Fatalf("%d polls told of %v, want %d and %v; error: %v", got, r.posts, polls, posts, r.err)
	}
}

func TestOnePollCarriesManyMessages(t *testing.T) {
	play(t, func(r *rig) {
		r.start(nil)
		r.listener.Saw(1, 5)
		r.Edit(1) // before the topic's channel is subscribed
		r.after(time.Second, 2, 1)
		for range 500 {
			r.Like(5)
		}
		r.Edit(5)
		r.Edit(2) // in another topic
		r.after(0, 2, 1, 5)
		r.after(25*time.Second, 3, 1, 5)
	})
}

func TestARestartMissesNothingAndRepeatsNothing(t *testing.T) {
	play(t, func(r *rig) {
		r.start(nil)
		r.listener.Saw(1, 5)
		r.Edit(1)
		r.after(time.Second, 2, 1)
		r.stop()
		r.Edit(5)
		for range 10 {
			r.Like(5)
		}
		r.start(r.listener.Save())
		r.after(0, 3, 1, 5)
	})
}

func TestAProxyThatBuffersGetsPollsWithoutChunks(t *testing.T) {
	play(t, func(r *rig) {
		r.Inject(sim.BusBuffered, sim.Always)
		r.start(nil)
		r.listener.Saw(1, 5)
		r.after(5*time.Second, 4)
		r.Edit(5)
		r.after(0, 5, 5)
		if n := r.Fired(sim.BusBuffered); n != 2 {
			t.Fatalf("%d polls were buffered", n)
		}
	})
}

func TestAnOverloadedBusIsLeftAlone(t *testing.T) {
	play(t, func(r *rig) {
		r.Inject(sim.BusOverloaded, 1)
		r.start(nil)
		r.after(29*time.Second, 1)
		if r.lastResult() == nil {
			t.Fatal("the failure was not reported")
		}
		time.Sleep(121 * time.Second)
		if err := r.lastResult(); err != nil {
			t.Fatalf("the bus is still down: %v", err)
		}
	})
}
