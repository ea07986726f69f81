// Package demo is the world around the gateway in `feedgate demo`: a simulated
// forum and feed with a little of everything going on, and a subscriber.
package demo

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse"
	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/x"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	history     = 30 // forum posts for the backfill
	replayLimit = 20 // small, so that a short outage makes a gap
	beat        = 250 * time.Millisecond
	round       = 240 // beats, after which the mishaps come again
)

// Upstreams are a forum and a feed on one loopback port.
type Upstreams struct {
	forum    *discoursetest.Forum
	feed     *xtest.Feed
	token    string
	listener net.Listener
	server   *http.Server
	serving  sync.WaitGroup
}

// Start serves the upstreams. They are still until Play.
func Start() (*Upstreams, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the simulators: %w", err)
	}
	u := &Upstreams{listener: listener, token: rand.Text()}
	u.forum = discoursetest.New(discoursetest.Options{Seed: 1, History: history})
	u.feed = xtest.New(xtest.Options{Seed: 1, Token: u.token, ReplayLimit: replayLimit, Hello: true, Heartbeat: 5 * time.Second})
	mux := http.NewServeMux()
	mux.Handle("/", u.forum)
	mux.Handle("/v1/", u.feed)
	u.server = &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	u.serving.Go(func() { _ = u.server.Serve(listener) }) // it ends at Close
	return u, nil
}

// Close stops serving.
func (u *Upstreams) Close() {
	_ = u.server.Close()
	u.feed.Drop()
	u.serving.Wait()
}

// Forum returns the settings of a source that reads the forum. It sweeps often,
// so that edits and removals show at once.
func (u *Upstreams) Forum(name string) discourse.Config {
	return discourse.Config{
		Name: name, URL: "http://" + u.listener.Addr().String(),
		Backfill: discourse.Backfill{On: true}, RequestsPerMinute: 1200, SweepInterval: 2 * time.Second,
	}
}

// Feed returns the settings of a source that reads the feed.
func (u *Upstreams) Feed(name string) x.Config {
	return x.Config{Name: name, URL: "ws://" + u.listener.Addr().String() + "/v1/stream", Token: u.token, ReplayLimit: replayLimit}
}

// Play makes things happen until ctx ends.
func (u *Upstreams) Play(ctx context.Context) {
	if u.feed.WaitConnected(ctx) != nil {
		return
	}
	var edited, removed int64
	for n := 0; ; n++ {
		if n%2 == 0 {
			u.feed.Publish(1)
		}
		switch n % round {
		case 0:
			edited, removed = u.forum.Post(), u.forum.Post()
		case 5:
			u.feed.Send(u.feed.Frame(u.feed.Len() - 1)) // a repeat
		case 7:
			u.forum.Edit(edited)
			u.forum.Set(removed, discoursetest.Deleted)
		case 9:
			u.feed.PublishRaw(func(sid string) xtest.Raw {
				return xtest.Raw{Head: fmt.Appendf(nil, `{"sid":%q,"type":"tweet.create","data":{"text":"this frame is cut sh`, sid)}
			})
		case 21:
			u.outage()
		case 27:
			u.forum.Inject(discoursetest.LimitJSON, 1)
			u.forum.Set(removed, discoursetest.Normal)
		default:
			if n%4 == 0 {
				u.forum.Post()
			}
		}
		if retry.Sleep(ctx, beat) != nil {
			return
		}
	}
}

// outage has more events in it than the feed will replay.
func (u *Upstreams) outage() {
	u.feed.SetFaults(xtest.Faults{Refuse: http.StatusServiceUnavailable})
	u.feed.Drop()
	u.feed.Publish(replayLimit + 5)
	u.feed.SetFaults(xtest.Faults{Replay: xtest.Newest})
}
