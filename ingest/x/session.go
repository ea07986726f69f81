package x

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/retry"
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
	out        outbox
	limits     ingest.Limits
	state      *state
	normaliser *normaliser
	health     health
	page       page
	pace       pace
	saved      bool
	// saves spans sockets, since a page can be over sooner than it ticks.
	saves <-chan time.Time
}

func newSession(s *Source, log ingest.Log, state *state) *session {
	return &session{
		Source: s, out: outbox{log: log}, limits: log.Limits(), state: state, normaliser: s.newNormaliser(log.Limits().MaxRecord),
		health: health{monitor: s.monitor, complaints: rate.Sometimes{First: 3, Interval: 10 * time.Second}},
		saves:  time.Tick(s.config.beat(ingest.SaveInterval)),
	}
}

func (s *session) run(ctx context.Context) error {
	redials := newRetry()
	for full := false; ; {
		cursor := s.plan(full, redials.refusals)
		sock, err := s.dial(ctx, cursor)
		if err == nil && redials.refusals >= maxRefusals && redials.blanket {
			// The feed may have only just come back, so the cursor gets another chance.
			sock.close()
			redials.connected(true)
			continue
		}
		if err == nil {
			err = s.read(ctx, sock)
			redials.connected(s.page.moved || time.Since(sock.opened) > steady)
		}
		if full = errors.Is(err, errPageFull); full && s.out.err == nil && ctx.Err() == nil {
			continue
		}
		if s.unsaved(time.Nanosecond) {
			s.save()
		}
		if s.out.err != nil || ctx.Err() != nil {
			return s.out.err
		}
		s.monitor.Down(err)
		if retry.Sleep(ctx, redials.after(err, cursor, s.monitor)) != nil {
			return nil
		}
	}
}

// read stores a socket's frames until it ends or its page is full, and closes it.
func (s *session) read(ctx context.Context, sock *socket) (end error) {
	defer sock.close()
	defer s.out.flush() // the next dial may take long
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
	for end == nil && ctx.Err() == nil {
		if s.out.send(); s.out.err != nil {
			break
		}
		select {
		case err := <-s.out.landed:
			s.out.land(err)
		case <-sock.ready:
			end = s.take(sock, false)
		case <-s.page.holdEnds:
			end = s.take(sock, true)
		case <-s.saves:
			if s.unsaved(s.config.beat(quietSave)) {
				s.save()
			}
		case <-ctx.Done():
		}
	}
	if end == nil { // store what was read before the stop
		end = s.take(sock, false)
	}
	return end
}

// take turns the frames that are waiting into records.
func (s *session) take(sock *socket, holdEnded bool) error {
	frames, end := sock.take()
	defer sock.release()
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
		s.monitor.Duplicates(1)
	case r.class == classRejected:
		s.out.add(s.monitor.Origin.Rejected(e.ID, r.rejection, s.limits))
	default:
		e.Data.First = e.Data.Op == schema.OpCreate || !st.recent.has(subjectKey(e.Subject))
		s.out.addEvent(e)
	}
	st.pass(key, e.Subject, r.sid(), e.Time, f.received)
	s.health.see(r)
}

// announce queues a gap record, unless the last one covers this gap too.
func (s *session) announce(gap schema.GapData) {
	if !s.state.InGap {
		s.out.add(s.monitor.Origin.Gap("gap:"+rand.Text(), gap))
	}
	s.state.passGap(gap)
}

// unsaved reports a change to the state, or that much contact since the last save.
func (s *session) unsaved(contact time.Duration) bool {
	return s.state.dirty || s.state.Synced.Sub(s.state.savedSynced) >= contact
}

func (s *session) save() {
	if s.out.flush(); s.out.err == nil {
		s.saved, s.out.err = true, s.state.save(s.out.log)
	}
}
