// Package x reads an X monitoring feed: a stream of JSON frames, over a WebSocket
// or HTTP, that may be replayable from a cursor.
//
// The loop in run.go joins three packages. internal/transport gets frames off the
// network, internal/decode turns them into events, and internal/resume decides
// which to store, when to dial again and when there is a gap. outbox.go appends
// the records in batches.
package x

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/resume"
	"github.com/feedgate/feedgate/ingest/x/internal/transport"
)

// Source reads one feed. It is an [ingest.Source].
type Source struct {
	// DialContext may be replaced before use, to leave the network. With
	// testing/synctest it leads to a simulated feed in memory.
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error)

	config   Config
	monitor  *ingest.Monitor
	dialer   *transport.Dialer
	scrubber *decode.Scrubber
	program  *decode.Program
	resume   resume.Options
	// backfillParam is the query parameter that asks for a backfill, if the provider has one.
	backfillParam string
	// rest outlasts a run, so that a failure of the log cannot cut it short.
	rest rest
}

// A rest is the wait that the provider is owed before the next dial.
type rest struct {
	until time.Time
	cause error
}

// New checks the config. It dials nothing.
func New(c Config, m *ingest.Monitor) (*Source, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	c, provider, err := c.withDefaults()
	if err != nil {
		return nil, err
	}
	program, err := c.program()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := ingest.TLSConfig(c.CA)
	if err != nil {
		return nil, err
	}
	s := &Source{
		DialContext:   new(net.Dialer).DialContext,
		config:        c,
		monitor:       m,
		scrubber:      decode.NewScrubber(c.credentials()...),
		program:       program,
		backfillParam: provider.Backfill.Param,
		resume: resume.Options{
			ReplayLimit:  c.ReplayLimit,
			Retention:    c.Retention,
			NoCursor:     c.CursorParam == NoCursor,
			MaxBackfill:  provider.Backfill.Max,
			Mapping:      c.mapping(),
			StallTimeout: c.StallTimeout,
			MinRedial:    c.MinRedial,
			Backoff:      provider.Backoff,
			RefusalCodes: provider.RefusalCodes,
		},
	}
	s.dialer, err = transport.NewDialer(transport.Options{
		URL:               c.URL,
		Token:             c.Token,
		TokenHeader:       c.TokenHeader,
		TokenQuery:        c.TokenQuery,
		UserAgent:         c.UserAgent,
		Query:             provider.Query,
		Subprotocols:      provider.Subprotocols,
		OnConnect:         c.OnConnect,
		Heartbeat:         c.Heartbeat.Send,
		HeartbeatInterval: c.Heartbeat.Every,
		TLS:               tlsConfig,
		IdleTimeout:       c.IdleTimeout,
		PingInterval:      min(c.IdleTimeout/3, c.StallTimeout/4, s.resume.Interval(5*time.Second)),
		Secrets:           c.Secrets(),
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			return s.DialContext(ctx, network, addr)
		},
	})
	if err != nil {
		return nil, err
	}
	m.Expect("x.tweet.create", "x.tweet.quote", "x.search.match", "x.profile.screen_name", "x.profile.name")
	return s, nil
}

// Run stores the feed's events until ctx ends or log fails.
func (s *Source) Run(ctx context.Context, log ingest.Log) error {
	memory := resume.NewMemory(s.resume)
	if err := log.Recover(memory); err != nil {
		return err
	}
	r := newRun(s, log, memory)
	ctx, stop := context.WithCancel(ctx)
	waitForRequests := serveRequests(ctx, s, log, r.late)
	defer waitForRequests()
	defer stop()
	return r.loop(ctx)
}

// Seek resumes after the event whose sid is position. Events that the source
// still remembers are not stored again.
func (s *Source) Seek(log ingest.Log, position string) error {
	if s.resume.NoCursor {
		return errors.New("this feed cannot replay (its cursor_param is none), so it has no position to move")
	}
	if position == "" || len(position) > decode.MaxSID {
		return fmt.Errorf("move to a position of %d bytes: give an event's sid, as in a record's data.position", len(position))
	}
	memory := resume.NewMemory(s.resume)
	if err := log.Recover(memory); err != nil {
		return err
	}
	memory.Seek(position, time.Now())
	return log.Save(memory.Checkpoint())
}

func (s *Source) dial(ctx context.Context, from resume.Dial) (*transport.Conn, error) {
	query := url.Values{}
	if from.Cursor != "" {
		query.Set(s.config.CursorParam, from.Cursor)
	}
	if from.Backfill > 0 {
		query.Set(s.backfillParam, strconv.Itoa(int(from.Backfill.Minutes())))
	}
	s.monitor.Request()
	return s.dialer.Dial(ctx, query)
}

func (s *Source) newDecoder(maxRecord int) *decode.Decoder {
	return decode.New(decode.Options{
		Source: s.monitor.Origin.String(), Program: s.program, Fields: s.config.Fields, MaxRecord: maxRecord, Scrubber: s.scrubber,
	})
}

func decodable(f transport.Frame) decode.Frame {
	return decode.Frame{Data: f.Data, Dropped: f.Dropped, Received: f.Received}
}
