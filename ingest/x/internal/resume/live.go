package resume

import "time"

const (
	// shortPause ends a replay if a fresh event follows it.
	shortPause = time.Second
	// LongPause is a silence that no replay has. It ends a replay with no event times.
	LongPause = 10 * time.Second
	// tolerance allows for times in whole seconds.
	tolerance = time.Second
	// PaceTime is how long event times must keep pace with the clock, within paceBand.
	PaceTime = time.Minute
	paceBand = 5 * time.Second
)

// liveSigns collects proof that a connection's replay is over. To conclude that
// wrongly loses events in silence, while a needless redial costs little.
//
// There are two kinds of proof. A quiet feed pauses, and then sends an event that
// has just happened. A feed too busy to pause keeps pace with the clock.
type liveSigns struct {
	dialed time.Time
	// skew is the most by which the provider's clock can be ahead of ours.
	skew time.Duration
	pace *pace

	sawTime bool
	// sawFutureTime means that the skew is wrong, so an old event can look fresh.
	sawFutureTime bool
	paused        bool
	keptPace      bool
}

func (l *liveSigns) proven() bool { return l.paused && !l.sawFutureTime || l.keptPace }

// see takes an event, and how long the connection was silent before it.
func (l *liveSigns) see(happened, received time.Time, silence time.Duration) {
	if happened.IsZero() {
		if !l.sawTime && silence >= LongPause {
			l.paused = true
		}
		return
	}
	l.sawTime = true
	lead := happened.Sub(received)
	sinceDial := happened.Sub(l.dialed)
	if lead > l.skew+tolerance {
		l.sawFutureTime = true
	}
	// A replay can stall too, but the event that ends such a stall is old.
	fresh := lead > l.skew-2*tolerance
	if silence >= shortPause && fresh && sinceDial >= l.skew+tolerance {
		l.paused = true
	}
	// A replay can keep pace too, behind a slow broker, but its events precede the dial.
	steady := l.pace.see(lead, received)
	if steady && sinceDial > max(l.skew, l.pace.maxLead) {
		l.keptPace = true
	}
}

// pace watches whether the lead of event times over their arrival stays constant.
// In a replay it shrinks or grows, as hours of events arrive in seconds.
type pace struct {
	// since and last are the first and the latest arrival whose lead was within paceBand.
	since, last   time.Time
	lead, maxLead time.Duration
}

// see takes an event's lead, and reports whether the lead has held for PaceTime.
// It overlooks stray times, such as an old post's.
func (p *pace) see(lead time.Duration, received time.Time) (steady bool) {
	if lead < p.lead-paceBand || lead > p.lead+paceBand || p.since.IsZero() {
		if received.Sub(p.last) > paceBand {
			*p = pace{since: received, last: received, lead: lead, maxLead: lead}
		}
		return false
	}
	p.last = received
	p.maxLead = max(p.maxLead, lead)
	return received.Sub(p.since) >= PaceTime
}
