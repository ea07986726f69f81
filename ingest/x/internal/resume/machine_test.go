package resume

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/schema"
)

// A step is one input, the actions that it must give, and the state after it.
type step struct {
	input, actions string
	state          State
}

// A driver plays steps to a machine, on a clock of its own.
type driver struct {
	machine *Machine
	now     time.Time
	idle    time.Duration
}

// play takes one of these inputs:
//
//	dial           plan a dial; the result is its cursor
//	open           the handshake
//	old 3 4        one frame, with events at sids 3 and 4 that happened before the test
//	new 3          the same, with events that have just happened
//	hello          a control frame
//	idle 2s        time passes before the next frame
//	pong, timeout  the methods of those names
//	close          the connection ends
//	refuse 410     the dial is refused
//	seek 3         `feedgate cursor set`
func (d *driver) play(input string) string {
	m := d.machine
	verb, rest, _ := strings.Cut(input, " ")
	idle := d.idle
	d.idle = 0
	d.now = d.now.Add(time.Millisecond)
	switch verb {
	case "dial":
		return m.Plan(d.now).Cursor
	case "open":
		return describe(m.Connected(d.now, 0))
	case "old", "new":
		var items []decode.Item
		for sid := range strings.FieldsSeq(rest) {
			items = append(items, d.event(sid, verb == "new"))
		}
		return describe(m.Receive(Frame{Items: items, Received: d.now, Idle: idle}))
	case "hello":
		return describe(m.Receive(Frame{Items: []decode.Item{{Class: decode.Control}}, Received: d.now, Idle: idle}))
	case "idle":
		d.idle, _ = time.ParseDuration(rest)
		d.now = d.now.Add(d.idle)
	case "pong":
		return describe(m.Pong(d.now, idle))
	case "timeout":
		return describe(m.Timeout())
	case "close":
		actions := describe(m.Drained())
		m.Disconnected(d.now, Failure{})
		return actions
	case "refuse":
		status, _ := strconv.Atoi(rest)
		m.Disconnected(d.now, Failure{Status: status})
	case "seek":
		m.memory.Seek(rest, d.now)
	default:
		panic("unknown input " + input)
	}
	return ""
}

var testStart = time.Date(2027, 1, 4, 10, 0, 0, 0, time.UTC)

// event makes a create. Its name is a sid, or a sid and an id as in "3/b".
func (d *driver) event(name string, fresh bool) decode.Item {
	var item decode.Item
	e := &item.Event
	e.Data.Position, _, _ = strings.Cut(name, "/")
	e.Subject = name
	e.ID = name + ":create"
	e.Data.Op = schema.OpCreate
	sid, _ := strconv.Atoi(e.Data.Position)
	e.Time = testStart.Add(time.Duration(sid)*time.Microsecond - time.Minute)
	if fresh {
		e.Time = d.now
	}
	return item
}

func describe(actions []Action) string {
	var words []string
	for _, a := range actions {
		switch a.Kind {
		case Store:
			words = append(words, "store "+a.Item.Event.Subject)
		case Drop:
			words = append(words, "drop "+a.Item.Event.Subject)
		case Announce:
			words = append(words, fmt.Sprintf("%s %s..%s", a.Gap.Reason, a.Gap.After, a.Gap.Before))
		default:
			words = append(words, map[ActionKind]string{Ignore: "ignore", Save: "save", SetTimer: "timer", Redial: "redial", Abandon: "abandon"}[a.Kind])
		}
	}
	return strings.Join(words, ", ")
}

// Every case starts with these steps, which store events 1 and 2 and disconnect.
var firstConnection = []step{
	{"dial", "", Disconnected},
	{"open", "save", Live},
	{"old 1", "store 1", Live},
	{"old 2", "store 2", Live},
	{"close", "", Disconnected},
}

// The replay limit is 3, and the retention a day.
var transitions = map[string][]step{
	"a replay is cut at the limit, and continued": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 2", "drop 2", Replaying},
		{"old 3", "store 3", Replaying},
		{"old 4", "store 4, redial", Replaying},
		{"close", "", Disconnected},
		{"dial", "3", Disconnected},
	},
	"a fresh event after a pause lifts the limit": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 2", "drop 2", Replaying},
		{"idle 2s", "", Replaying},
		{"new 3", "store 3", Live},
		{"new 4", "store 4", Live},
		{"new 5", "store 5", Live},
	},
	"an old event after a pause does not": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 2", "drop 2", Replaying},
		{"idle 2s", "", Replaying},
		{"old 3", "store 3", Replaying},
	},
	"a missing overlap frame is a gap": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 8", "timer", AwaitingOverlap},
		{"timeout", "replay_limit 2..8, store 8", Replaying},
	},
	"frames from before the position are dropped": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 0", "timer", AwaitingOverlap},
		{"old 1", "", AwaitingOverlap},
		{"old 2", "drop 0, drop 1, drop 2, redial", Replaying},
		{"close", "", Disconnected},
		{"dial", "2", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 3", "timer", AwaitingOverlap},
		{"timeout", "store 3", Replaying},
	},
	"frames from before an old post at the position are dropped": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 2", "drop 2", Replaying},
		{"old -9", "store -9", Replaying}, // it happened before all the others
		{"close", "", Disconnected},
		{"dial", "2", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 0", "timer", AwaitingOverlap},
		{"old 2", "", AwaitingOverlap},
		{"old -9", "drop 0, drop 2, drop -9, redial", Replaying},
	},
	"an overlap frame that comes late hides no gap": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 8", "timer", AwaitingOverlap},
		{"old 2", "replay_limit 2..8, store 8, drop 2", Replaying},
	},
	"a batch is finished before the redial": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"hello", "ignore", AwaitingOverlap},
		{"old 2 3/a 3/b", "drop 2, store 3/a, store 3/b, redial", Replaying},
	},
	"an outage longer than the retention is a gap": {
		{"idle 25h", "", Disconnected},
		{"dial", "1", Disconnected},
		{"open", "timer", AwaitingOverlap},
		{"timeout", "expired 2..", Replaying},
	},
	"a short unverified replay is whole": {
		{"seek 5", "", Disconnected},
		{"dial", "5", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 6", "timer", AwaitingOverlap},
		{"timeout", "save, store 6", Unverified},
		{"idle 10s", "", Unverified},
		{"pong", "", Replaying},
	},
	"a full unverified replay is a gap": {
		{"seek 5", "", Disconnected},
		{"dial", "5", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 6", "timer", AwaitingOverlap},
		{"timeout", "save, store 6", Unverified},
		{"old 7", "store 7", Unverified},
		{"old 8", "store 8, replay_limit 5..6, redial", Replaying},
	},
	"another event at the position is a reset log": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 2/other", "log_reset 2.., store 2/other", Replaying},
	},
	"old frames start a search, and do not use up the limit": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old -1", "timer", AwaitingOverlap},
		{"timeout", "drop -1", Searching},
		{"old 0", "drop 0", Searching},
		{"old 1", "drop 1", AwaitingOverlap},
		{"old 2", "drop 2", Replaying},
		{"old 3", "store 3", Replaying},
		{"old 4", "store 4, redial", Replaying},
	},
	"what precedes a known frame stays dropped, even with no overlap frame": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 0", "timer", AwaitingOverlap},
		{"timeout", "drop 0", Searching},
		{"old 1", "drop 1", AwaitingOverlap},
		{"new 9", "timer", AwaitingOverlap},
		{"timeout", "replay_limit 2..9, store 9, redial", Replaying},
	},
	"a search that reaches a newer event is not repeated": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 0", "timer", AwaitingOverlap},
		{"timeout", "drop 0", Searching},
		{"new 9", "redial", Searching},
		{"close", "", Disconnected},
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 0", "timer", AwaitingOverlap},
		{"timeout", "replay_limit 2..0, store 0", Replaying},
	},
	"a long silence is checked by a replay": {
		{"dial", "1", Disconnected},
		{"open", "", AwaitingOverlap},
		{"old 2", "drop 2", Replaying},
		{"idle 10m", "", Replaying},
		{"pong", "redial", Replaying},
	},
	"a probe that works once proves nothing after an causeUnclear refusal": {
		{"dial", "1", Disconnected},
		{"refuse 404", "", Disconnected},
		{"dial", "1", Disconnected},
		{"refuse 404", "", Disconnected},
		{"dial", "1", Disconnected},
		{"refuse 404", "", Disconnected},
		{"dial", "", Disconnected},
		{"open", "timer", Probing},
		{"new 9", "redial", Probing},
		{"close", "", Disconnected},
		{"dial", "1", Disconnected},
	},
	"a cursor that is refused three times is given up": {
		{"dial", "1", Disconnected},
		{"refuse 410", "", Disconnected},
		{"dial", "2", Disconnected},
		{"refuse 410", "", Disconnected},
		{"dial", "2", Disconnected},
		{"refuse 410", "", Disconnected},
		{"dial", "", Disconnected},
		{"open", "timer", Probing},
		{"new 9", "cursor_refused 2.., store 9", Live},
	},
}

func TestTransitions(t *testing.T) {
	for name, steps := range transitions {
		t.Run(name, func(t *testing.T) {
			opts := Options{ReplayLimit: 3, Retention: 24 * time.Hour, StallTimeout: 10 * time.Minute}
			d := driver{machine: New(opts, NewMemory(opts)), now: testStart}
			d.check(t, firstConnection)
			d.check(t, steps)
		})
	}
}

func (d *driver) check(t *testing.T, steps []step) {
	t.Helper()
	for i, want := range steps {
		actions := d.play(want.input)
		if state := d.machine.State(); actions != want.actions || state != want.state {
			t.Fatalf("step %d, %q, gives %q in %s; want %q in %s", i, want.input, actions, state, want.actions, want.state)
		}
	}
}
