package x

import "time"

const (
	// shortPause, with event times, and longPause, without, end a replay.
	shortPause = time.Second
	longPause  = 10 * time.Second
	// tolerance allows for times in whole seconds.
	tolerance = time.Second
	// Event times keep pace with the clock if they stay within paceBand for paceTime.
	paceBand = 5 * time.Second
	paceTime = time.Minute
)

// liveSigns judges whether a socket's replay is over. To say so wrongly loses
// events in silence, while a needless redial costs little, so it needs proof.
type liveSigns struct {
	dialed time.Time
	skew   time.Duration
	pace   *pace

	timed bool // some event had a time
	ahead bool // some event came from the future, so times prove nothing alone
	// paused and paced are the two kinds of proof.
	paused, paced bool
}

func (l *liveSigns) live() bool { return l.paused && !l.ahead || l.paced }

// see takes an event, and how long the socket was idle before it.
func (l *liveSigns) see(happened, received time.Time, idle time.Duration) {
	if happened.IsZero() {
		l.paused = l.paused || !l.timed && idle >= longPause
		return
	}
	l.timed = true
	lead, sinceDial := happened.Sub(received), happened.Sub(l.dialed)
	l.ahead = l.ahead || lead > l.skew+tolerance
	// The event that ends a stall is old; the one that ends a lull has just happened.
	fresh := lead > l.skew-2*tolerance
	l.paused = l.paused || idle >= shortPause && fresh && sinceDial >= l.skew+tolerance
	// A replay can keep pace too, behind a slow broker, but it has not passed the dial.
	l.paced = l.paced || l.pace.keptBy(lead, received) && sinceDial > max(l.skew, l.pace.maxLead)
}

// pace watches event times against the clock. It spans redials for the limit,
// since a busy feed fills a socket's allowance in less than paceTime.
type pace struct {
	since, last   time.Time
	lead, maxLead time.Duration
}

// keptBy takes how far an event's time is ahead of its arrival. It overlooks
// stray times, such as an old post's.
func (p *pace) keptBy(lead time.Duration, received time.Time) bool {
	if lead < p.lead-paceBand || lead > p.lead+paceBand || p.since.IsZero() {
		if received.Sub(p.last) > paceBand {
			*p = pace{since: received, last: received, lead: lead, maxLead: lead}
		}
		return false
	}
	p.last, p.maxLead = received, max(p.maxLead, lead)
	return received.Sub(p.since) >= paceTime
}
