// Package xtest simulates the X monitoring feed: a log of events behind a
// WebSocket, with the provider's replay limit and switchable faults. The feed's
// own log is the expected answer of a test.
//
// A [Feed] is an http.Handler. On every path it serves the socket, or JSON lines
// to a plain GET. It also works over net.Pipe, under testing/synctest.
package xtest

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// Options are a feed's fixed traits. The zero value is the provider as documented.
type Options struct {
	// Seed decides the events.
	Seed uint64
	// Token, if set, must come as a bearer token, or in TokenHeader or TokenQuery.
	Token, TokenHeader, TokenQuery string
	// ReplayLimit is the most frames in a replay; zero means 5,000.
	ReplayLimit int
	// Retention is how long the log keeps an event; zero means 24 hours.
	Retention time.Duration
	// Heartbeat, if set, is the time between heartbeat frames.
	Heartbeat time.Duration
	// Hello sends a control frame first on each socket.
	Hello bool
	// ControlSIDs puts the newest sid into hellos and heartbeats.
	ControlSIDs bool
	// CursorParam is the query parameter that takes a sid; empty means last_id.
	CursorParam string
	// Login, if set, is the frame that a client must send first. Any other is
	// answered as by RefuseKey.
	Login string

	// FrameSize pads events to about this many bytes. Unpadded, they have 300 to 450.
	// Below 300 they are cut down to an id, a type and a text.
	FrameSize int
	// NonASCII writes texts in several scripts, with emoji.
	NonASCII bool
	// CreatesOnly makes every event a final tweet.create.
	CreatesOnly bool
	// Accounts is over how many accounts the events are spread; zero means 4.
	Accounts int
	// CounterSIDs makes each sid a plain count, so that [Feed.Wipe] leads to sids being reused.
	CounterSIDs bool
	// NoTimes leaves out "ts".
	NoTimes bool
	// OddSIDs puts characters into each sid that a URL must encode.
	OddSIDs bool
	// ClockAhead is added to event times and to the Date header.
	ClockAhead time.Duration
	// NoDate leaves the Date header out of the handshake.
	NoDate bool

	// Faults are those to start with.
	Faults Faults
}

// Replay says what a feed does when more than its limit follows last_id.
type Replay int

// The provider's manual allows each of these.
const (
	// OldestThenLive sends the oldest events, then jumps to live in silence.
	OldestThenLive Replay = iota
	// OldestThenClose sends the oldest events, then closes the socket.
	OldestThenClose
	// Newest sends the newest events.
	Newest
)

// Faults are the behaviours that a test can switch. They apply from the next dial.
type Faults struct {
	Replay Replay
	// Repeats resends this many events, up to and including last_id, ahead of a
	// replay. They use up the limit unless FreeRepeats is set.
	Repeats     int
	FreeRepeats bool
	// Block starts each replay at the last multiple of this many events before
	// last_id, as a log that is indexed by blocks does. It implies FreeRepeats.
	Block int
	// Stall pauses each replay after StallAfter frames.
	Stall      time.Duration
	StallAfter int
	// Refuse answers every dial with this HTTP status, and echoes the credential.
	Refuse int
	// RefuseCursor answers every dial that has a last_id with this HTTP status,
	// with this close code if it is 1000 or more, or with an [ErrorFrame].
	RefuseCursor int
	// RefuseKey lets every handshake through, and then sends an error frame that
	// echoes the credential, and closes with code 4001.
	RefuseKey bool
	// RefusalDelay is the time from such a handshake to its refusal.
	RefusalDelay time.Duration
	// RetryAfter goes with each refusal.
	RetryAfter time.Duration
	// OneSocket turns a second socket away with this code: 429, or the close code 1008.
	OneSocket int
}

// ErrorFrame is a value of Faults.RefuseCursor. It answers with an error frame, and then
// leaves the socket open with no events.
const ErrorFrame = -1

// Stats counts what a feed has done, so that a test can prove that a fault fired.
type Stats struct {
	// Dials counts handshakes tried, and Sockets those open now.
	Dials, Sockets int
	// Limited counts replays cut by the limit, and Expired those cut by retention.
	Limited, Expired int
	// Repeats counts events resent from before last_id.
	Repeats int
	// FarReplays counts replays that began more than the limit before last_id.
	FarReplays int
	// ControlSIDs counts the hellos and heartbeats that had a sid.
	ControlSIDs int
	// Unmapped counts the frames of PublishUnmapped, and Outdated the events of
	// PublishOld that were older than the retention.
	Unmapped, Outdated int
	// Unauthorized, Refused, CursorRefused and Busy count dials turned away for
	// a wrong token and by Refuse, RefuseCursor and OneSocket.
	Unauthorized, Refused, CursorRefused, Busy int
	// Stalls, Dropped and Frozen count sockets hit by Stall, Drop and Freeze.
	Stalls, Dropped, Frozen int
	// KeyRefused counts sockets closed by RefuseKey or for a wrong Login.
	KeyRefused int
	// Muted counts sockets hit by Mute, and Wipes the calls of Wipe.
	Muted, Wipes int
	// Pings counts the client's pings that were answered, and Received its frames.
	Pings, Received int
}

// A Feed is a simulated provider. It is safe for concurrent use.
type Feed struct {
	opts  Options
	texts []string

	mu      sync.Mutex
	rng     *rand.Rand
	log     []entry // only ever appended to, so a prefix can be read without mu
	waiting []entry // updates that are due
	wiped   int     // the length of the log at the last Wipe
	renames []uint16
	faults  Faults
	stats   Stats
	sockets map[*socket]struct{}
	changed chan struct{} // closed when a socket opens or ends
}

// New returns a feed with an empty log.
func New(opts Options) *Feed {
	opts.ReplayLimit = cmp.Or(opts.ReplayLimit, 5000)
	opts.Retention = cmp.Or(opts.Retention, 24*time.Hour)
	opts.CursorParam = cmp.Or(opts.CursorParam, "last_id")
	opts.Accounts = cmp.Or(opts.Accounts, len(accounts))
	rng := rand.New(rand.NewPCG(opts.Seed, 0))
	return &Feed{
		opts: opts, texts: makeTexts(rng, opts), rng: rng, faults: opts.Faults, renames: make([]uint16, opts.Accounts),
		sockets: map[*socket]struct{}{}, changed: make(chan struct{}),
	}
}

// SetFaults replaces the faults.
func (f *Feed) SetFaults(faults Faults) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults = faults
}

// Stats returns the counts so far.
func (f *Feed) Stats() Stats {
	f.mu.Lock()
	defer f.mu.Unlock()
	stats := f.stats
	stats.Sockets = len(f.sockets)
	return stats
}

// WaitConnected returns once a working socket is open. A first dial has no
// replay, so events published before it reach nobody.
func (f *Feed) WaitConnected(ctx context.Context) error {
	for {
		f.mu.Lock()
		changed, open := f.changed, false
		for s := range f.sockets {
			open = open || !s.frozen.Load()
		}
		f.mu.Unlock()
		if open {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Run publishes perSecond events a second until ctx ends.
func (f *Feed) Run(ctx context.Context, perSecond float64) {
	ticker := time.NewTicker(max(time.Duration(float64(time.Second)/perSecond), time.Millisecond))
	defer ticker.Stop()
	for start, done := time.Now(), 0; ; {
		select {
		case <-ticker.C:
			due := int(time.Since(start).Seconds() * perSecond)
			f.Publish(due - done)
			done = due
		case <-ctx.Done():
			return
		}
	}
}

// Send writes a frame to the open sockets, outside the log: no replay has it.
func (f *Feed) Send(frame []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.sockets {
		s.asides = append(s.asides, aside{after: len(f.log), frame: frame})
		s.wake()
	}
}

// Drop cuts every socket, with no close frame. Call it last, to end the handlers.
func (f *Feed) Drop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.sockets {
		f.stats.Dropped++
		f.remove(s)
	}
}

// Freeze leaves the open sockets half-open: they send nothing more, not even
// pongs, and keep their slot for 90 seconds.
func (f *Feed) Freeze() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.sockets {
		if !s.frozen.Swap(true) {
			f.stats.Frozen++
			s.wake()
		}
	}
}

// Mute makes the open sockets answer pings, and send nothing else.
func (f *Feed) Mute() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.sockets {
		if !s.muted.Swap(true) {
			f.stats.Muted++
		}
	}
}

// Wipe makes the provider lose its log, and count its sids from the start again.
// [Feed.Log] still lists all that was published.
func (f *Feed) Wipe() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wiped = len(f.log)
	f.stats.Wipes++
}

// count changes the stats from outside the lock.
func (f *Feed) count(n *int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	*n++
}
