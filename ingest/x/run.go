package x

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/resume"
	"github.com/feedgate/feedgate/ingest/x/internal/transport"
)

// errRedial ends a connection that the machine wants replaced. It is no failure.
var errRedial = errors.New("dial again")

var errMinRedial = errors.New("the connection was closed, and the next dial waits for min_redial")

// A run is one call of [Source.Run]: from a recovery, through any number of
// connections. It does the I/O, and leaves the decisions to its machine.
type run struct {
	source  *Source
	monitor *ingest.Monitor
	limits  ingest.Limits
	decoder *decode.Decoder
	// predecoder is nil if the feed has no jq program.
	predecoder *predecoder
	memory     *resume.Memory
	machine    *resume.Machine
	outbox     outbox
	health     *health
	// saves spans connections, since one can end sooner than it ticks.
	saves <-chan time.Time
	// timer is the one that the machine asked for, or nil.
	timer <-chan time.Time
	// tasks takes work from other goroutines that must run on the loop's own.
	tasks chan func()
	late  *lateStore
}

func newRun(s *Source, log ingest.Log, memory *resume.Memory) *run {
	r := &run{
		source:  s,
		monitor: s.monitor,
		limits:  log.Limits(),
		decoder: s.newDecoder(log.Limits().MaxRecord),
		memory:  memory,
		outbox:  outbox{log: log},
		tasks:   make(chan func()),
		health:  newHealth(s.monitor, !s.resume.NoCursor),
		saves:   time.Tick(s.resume.Interval(ingest.SaveInterval)),
	}
	if s.program != nil {
		r.predecoder = newPredecoder(func() *decode.Decoder { return s.newDecoder(r.limits.MaxRecord) })
	}
	opts := s.resume
	opts.Erased = r.erased
	r.machine = resume.New(opts, memory)
	r.late = &lateStore{tasks: r.tasks, memory: memory, outbox: &r.outbox}
	return r
}

// loop connects again and again, until ctx ends or the log fails.
func (r *run) loop(ctx context.Context) error {
	rest := &r.source.rest
	if time.Now().Before(rest.until) {
		r.monitor.Down(rest.cause)
	}
	for {
		r.pause(ctx, time.Until(rest.until))
		if r.outbox.err != nil || ctx.Err() != nil {
			r.saveIfChanged(time.Nanosecond)
			return r.outbox.err
		}
		end := r.connect(ctx)
		failure := failureOf(end)
		next := r.machine.Disconnected(time.Now(), failure)
		stopping := r.outbox.err != nil || ctx.Err() != nil
		switch {
		case stopping:
			next.Wait = r.source.resume.MinRedial
			rest.cause = errMinRedial
		case errors.Is(end, errRedial):
			rest.cause = errRedial
		default:
			rest.cause = r.health.disconnected(end, next.KeyRefused)
			r.monitor.RateLimited(failure.RetryAfter)
			r.saveIfChanged(time.Nanosecond)
		}
		rest.until = time.Now().Add(next.Wait)
	}
}

// pause waits for the next dial.
func (r *run) pause(ctx context.Context, wait time.Duration) {
	over := time.After(wait)
	for r.outbox.err == nil {
		select {
		case task := <-r.tasks:
			task()
			r.outbox.flush()
		case <-over:
			return
		case <-ctx.Done():
			return
		}
	}
}

func failureOf(err error) resume.Failure {
	if refusal, ok := errors.AsType[*transport.Refusal](err); ok {
		return resume.Failure{Status: refusal.Status, RetryAfter: refusal.RetryAfter}
	}
	if closed, ok := errors.AsType[*transport.Closed](err); ok {
		return resume.Failure{CloseCode: closed.Code}
	}
	return resume.Failure{}
}

// connect dials, stores what the connection brings, and returns why it ended.
func (r *run) connect(ctx context.Context) error {
	conn, err := r.source.dial(ctx, r.machine.Plan(time.Now()))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer r.outbox.flush() // the next dial may take long

	r.timer = nil
	end := r.carryOut(r.machine.Connected(conn.Opened, conn.Skew))
	for end == nil {
		r.health.setAnswering(r.machine.Answering())
		r.outbox.send()
		if r.outbox.err != nil {
			return r.outbox.err
		}
		select {
		case err := <-r.outbox.result:
			r.outbox.finish(err)
		case <-conn.Ready():
			end = r.takeFrames(conn)
		case <-r.timer:
			end = r.timeout(conn)
		case <-r.saves:
			r.saveIfChanged(r.quietSave())
		case task := <-r.tasks:
			task()
		case <-ctx.Done():
			return r.takeFrames(conn) // store what was read before the stop
		}
	}
	return end
}

// takeFrames passes the waiting frames through the decoder and the machine. It
// returns an error if the connection is over.
func (r *run) takeFrames(conn *transport.Conn) error {
	frames, end := conn.Take()
	defer conn.Release()
	if len(frames) > 0 {
		r.monitor.Contact()
	}
	decoded := r.predecoder.decode(frames)
	for i, f := range frames {
		if err := r.carryOut(r.receive(f, decoded.of(i))); err != nil {
			return err
		}
	}
	if end == nil {
		return nil
	}
	if err := r.carryOut(r.machine.Drained()); err != nil {
		return err
	}
	return end
}

// receive takes nil items for a frame that is not decoded yet.
func (r *run) receive(f transport.Frame, items []decode.Item) []resume.Action {
	if f.Pong {
		return r.machine.Pong(f.Received, f.Idle)
	}
	if items == nil {
		items = r.decoder.Decode(decodable(f))
	}
	return r.machine.Receive(resume.Frame{Items: items, Received: f.Received, Idle: f.Idle})
}

func (r *run) timeout(conn *transport.Conn) error {
	r.timer = nil
	if err := r.takeFrames(conn); err != nil { // the awaited frame may be among them
		return err
	}
	return r.carryOut(r.machine.Timeout())
}

// carryOut does what the machine decided. It returns an error to end the connection.
func (r *run) carryOut(actions []resume.Action) error {
	for i := range actions {
		action := &actions[i]
		switch action.Kind {
		case resume.Store:
			r.store(action.Item)
			r.health.see(action.Item)
		case resume.Drop:
			r.monitor.Duplicates(1)
		case resume.Ignore:
			r.monitor.ControlFrame()
			r.health.see(action.Item)
		case resume.Announce:
			r.outbox.add(r.monitor.Origin.Gap("gap:"+rand.Text(), *action.Gap))
		case resume.Save:
			r.outbox.save(*action.Checkpoint)
		case resume.SetTimer:
			r.timer = time.After(action.Wait)
		case resume.Redial:
			return errRedial
		case resume.Abandon:
			return action.Problem
		}
	}
	return nil
}

func (r *run) store(item *decode.Item) {
	if item.Class == decode.Rejected {
		r.outbox.add(r.monitor.Origin.Rejected(item.Event.ID, item.Rejection, r.limits))
	} else {
		r.outbox.addEvent(&item.Event)
		r.late.noteLive(item.Event.Subject)
	}
}

// saveIfChanged saves after any change, or after this much contact with no change.
func (r *run) saveIfChanged(quiet time.Duration) {
	if r.memory.Unsaved(quiet) {
		r.outbox.save(r.memory.Checkpoint())
	}
}

// quietSave is how often a quiet feed saves that it is still in contact. After a
// crash, the outage is taken to have begun at the last save.
func (r *run) quietSave() time.Duration {
	if backfill := r.source.resume.MaxBackfill; backfill > 0 {
		return backfill / 5
	}
	return r.source.resume.Interval(10 * time.Minute)
}

func (r *run) erased(item *decode.Item) bool {
	if item.Class == decode.Rejected {
		return r.limits.Erased(r.monitor.Origin.Rejected(item.Event.ID, item.Rejection, r.limits))
	}
	return r.limits.Erased(ingest.EventRecord(&item.Event))
}
