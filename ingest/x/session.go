package x

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

const (
	// quietSave is how often a quiet feed saves that it is still in contact.
	quietSave = 10 * time.Minute
	// steady is how long a socket must last for its end to be a new failure.
	steady = 5 * time.Second
)

var errPageFull = errors.New("the replay limit is reached")

// A session is one Run: from a recovery, through any number of sockets.
type session struct {
	*Source
	log        ingest.Log
	state      *state
	normaliser *normaliser
	health     health
	page       page
	pace       pace

	// The next Append, with the bodies of its events.
	records    []ingest.Record
	bodies     []byte
	duplicates int
	saved      bool
	// err is the log's first failure, which ends the session.
	err error
}

func newSession(s *Source, log ingest.Log, state *state) *session {
	return &session{
		Source: s, log: log, state: state, normaliser: s.newNormaliser(log.Limits().MaxRecord),
		health: health{monitor: s.monitor, complaints: rate.Sometimes{First: 3, Interval: 10 * time.Second}},
	}
}

func (s *session) run(ctx context.Context) error {
	retry := newRetry()
	for full := false; ; {
		cursor := s.plan(full, retry.refusals)
		sock, err := s.dial(ctx, cursor)
		if err == nil {
			err = s.read(ctx, sock)
			retry.connected(s.page.moved || time.Since(sock.opened) > steady)
		}
		if full = errors.Is(err, errPageFull); full && s.err == nil && ctx.Err() == nil {
			continue
		}
		if s.unsaved(time.Nanosecond) {
			s.save()
		}
		if s.err != nil || ctx.Err() != nil {
			return s.err
		}
		s.monitor.Down(err)
		if ingest.Sleep(ctx, retry.after(err, cursor, s.monitor)) != nil {
			return nil
		}
	}
}

// read stores a socket's frames until it ends or its page is full, and closes it.
func (s *session) read(ctx context.Context, sock *socket) (end error) {
	defer sock.close()
	s.health.report()
	// The first handshake is the source's start, and must be saved before any record.
	resumed := !s.state.Synced.IsZero()
	if !resumed {
		s.state.sync(sock.opened)
	}
	if !s.saved {
		s.save()
	}
	s.begin(sock, resumed)
	s.flush()
	saves := time.NewTicker(s.config.beat(ingest.SaveInterval))
	defer saves.Stop()
	for end == nil && s.err == nil && ctx.Err() == nil {
		select {
		case <-sock.ready:
			end = s.commit(sock, false)
		case <-s.page.holdEnds:
			end = s.commit(sock, true)
		case <-saves.C:
			if s.unsaved(s.config.beat(quietSave)) {
				s.save()
			}
		case <-ctx.Done():
		}
	}
	if end == nil { // store what was read before the stop
		end = s.commit(sock, false)
	}
	return end
}

// commit is the group commit: all that is waiting becomes one Append.
func (s *session) commit(sock *socket, holdEnded bool) error {
	frames, end := sock.take()
	defer sock.release()
	defer s.flush()
	if len(frames) > 0 {
		s.monitor.Contact()
	}
	for _, f := range frames {
		if s.receive(f); s.full() {
			return errPageFull
		}
	}
	if !s.page.joined && (holdEnded || end != nil && s.page.held != nil) {
		if s.giveUpAnchor(); s.full() {
			return errPageFull
		}
	}
	return end
}

// store queues a frame's record, unless the stream has it or a newer one.
func (s *session) store(f frame, r *result, key uint64) {
	e, st := &r.event, s.state
	switch {
	case st.Sought && st.recent.has(key), st.stale(e):
		s.duplicates++
	case r.class == classRejected:
		s.records = append(s.records, s.monitor.Origin.Rejected(e.ID, r.rejection, s.log.Limits()))
	default:
		e.Data.First = e.Data.Op == schema.OpCreate || !st.recent.has(subjectKey(e.Subject))
		start := len(s.bodies)
		s.bodies = e.AppendJSON(s.bodies)
		s.records = append(s.records, ingest.Record{Type: e.Type, ID: e.ID, Body: s.bodies[start:], Time: e.Time})
	}
	st.pass(key, e.Subject, r.sid(), e.Time, f.received)
	s.health.see(r)
}

// announce queues a gap record, unless the last one covers this gap too.
func (s *session) announce(gap schema.GapData) {
	if !s.state.InGap {
		s.records = append(s.records, s.monitor.Origin.Gap("gap:"+rand.Text(), gap))
	}
	s.state.passGap(gap)
}

func (s *session) flush() {
	if len(s.records) > 0 && s.err == nil {
		s.err = s.log.Append(s.records)
	}
	if s.duplicates > 0 {
		s.monitor.Duplicates(s.duplicates)
	}
	clear(s.records)
	s.records, s.bodies, s.duplicates = s.records[:0], s.bodies[:0], 0
}

// unsaved reports a change to the state, or that much contact since the last save.
func (s *session) unsaved(contact time.Duration) bool {
	return s.state.dirty || s.state.Synced.Sub(s.state.savedSynced) >= contact
}

func (s *session) save() {
	if s.flush(); s.err == nil {
		s.saved, s.err = true, s.state.save(s.log)
	}
}
