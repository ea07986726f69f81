package status

// Phase is what a source is doing in this process.
type Phase string

// The phases of a source.
const (
	// Standby: this process does not own the source.
	Standby Phase = "standby"
	// Starting: this process owns the source, and has not reached the upstream yet.
	Starting Phase = "starting"
	// Running: the upstream answers properly.
	Running Phase = "running"
	// Failing: the upstream or the broker fails, and the source retries.
	Failing Phase = "failing"
	// HeldBack: the broker has no room, and the source waits.
	HeldBack Phase = "held back"
	// Stopped: the source waits for a person.
	Stopped Phase = "stopped"
)

// An Event is something that happened to a source.
type Event int

// The events that can change a source's phase.
const (
	LeaseTaken Event = iota
	LeaseLost
	UpstreamAnswered
	AttemptFailed
	StopRequired
	// Reconfigured: the source starts again with new settings.
	Reconfigured
)

// transitions gives the phase that follows an event. An event that a phase
// does not list leaves the phase, and its problem, as they are.
//
// HeldBack is not here, because the upstream can fail and mend while the broker
// is full. See [Condition.HeldBy].
var transitions = map[Phase]map[Event]Phase{
	Standby:  {LeaseTaken: Starting, UpstreamAnswered: Running, AttemptFailed: Failing, StopRequired: Stopped},
	Starting: {LeaseLost: Standby, UpstreamAnswered: Running, AttemptFailed: Failing, StopRequired: Stopped},
	Running:  {Reconfigured: Starting, LeaseTaken: Starting, LeaseLost: Standby, AttemptFailed: Failing, StopRequired: Stopped},
	Failing:  {Reconfigured: Starting, LeaseTaken: Starting, LeaseLost: Standby, UpstreamAnswered: Running, AttemptFailed: Failing, StopRequired: Stopped},
	// Only a person ends a stop, so the reason outlasts a broker outage.
	Stopped: {Reconfigured: Starting},
}

// A Condition is all that decides which phase a source shows.
type Condition struct {
	// Phase is never HeldBack.
	Phase Phase
	// Problem is the cause of Failing or Stopped.
	Problem string
	// Owner is true while this process holds the source's lease.
	Owner bool
	// HeldBy is why the broker takes no writes. It is empty while the broker does.
	HeldBy string
}

// After returns the condition that follows an event. The problem is the cause
// of AttemptFailed or StopRequired, and empty for the other events.
func (c Condition) After(event Event, problem string) Condition {
	switch event {
	case LeaseTaken:
		c.Owner = true
	case LeaseLost:
		c.Owner = false
	}
	if next, ok := transitions[c.Phase][event]; ok {
		c.Phase = next
		c.Problem = problem
	}
	if c.Phase == Starting && !c.Owner {
		c.Phase = Standby
	}
	return c
}

// Shown returns the phase and the problem that people see. A source that cannot
// store its records shows that first, whatever the upstream does.
func (c Condition) Shown() (Phase, string) {
	if c.HeldBy != "" && c.Phase != Stopped {
		return HeldBack, c.HeldBy
	}
	return c.Phase, c.Problem
}
