// Package x reads an X monitoring feed: a WebSocket whose events can be
// replayed from a cursor, up to a limit.
//
// A frame goes from socket.go through queue.go to session.go, which has
// normalise.go turn it into a record. outbox.go appends all that is waiting at once.
// replay.go decides where to dial from and when to dial again, and anchor.go
// whether a replay follows on from the position or leaves a gap.
// state.go is what survives a crash.
package x

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/feedgate/feedgate/ingest"
)

// Source reads one feed. It is an [ingest.Source].
type Source struct {
	// DialContext may be replaced before use, to leave the network. With
	// testing/synctest it leads to a simulated feed in memory.
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error)

	config   Config
	monitor  *ingest.Monitor
	endpoint endpoint
	scrubber *scrubber
}

// New checks the config. It dials nothing.
func New(c Config, m *ingest.Monitor) (*Source, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	c = c.withDefaults()
	endpoint, err := newEndpoint(c)
	if err != nil {
		return nil, err
	}
	m.Expect("x.tweet.create", "x.tweet.quote", "x.search.match", "x.profile.screen_name", "x.profile.name")
	return &Source{
		DialContext: new(net.Dialer).DialContext,
		config:      c, monitor: m, endpoint: endpoint, scrubber: newScrubber(c),
	}, nil
}

// Run stores the feed's events until ctx ends or log fails.
func (s *Source) Run(ctx context.Context, log ingest.Log) error {
	state := newState(s.config)
	if err := log.Recover(state); err != nil {
		return err
	}
	return newSession(s, log, state).run(ctx)
}

// Seek resumes after the event whose sid is position. Events that the source
// still remembers are not stored again.
func (s *Source) Seek(log ingest.Log, position string) error {
	if position == "" || len(position) > MaxSID {
		return fmt.Errorf("move to a position of %d bytes: give an event's sid, as in a record's data.position", len(position))
	}
	state := newState(s.config)
	if err := log.Recover(state); err != nil {
		return err
	}
	state.seek(position, time.Now())
	return state.save(log)
}

// Capture passes each live frame to emit, which must not keep it, until ctx
// ends or either side fails. Credentials are hidden, and a frame past
// [MaxFrame] is cut short.
func (s *Source) Capture(ctx context.Context, emit func(frame []byte) error) error {
	sock, err := s.dial(ctx, "")
	if err != nil {
		return err
	}
	defer sock.close()
	return sock.each(ctx, func(f frame) error { return emit(s.scrubber.all(f.data)) })
}
