package resume

import (
	"net/http"
	"time"
)

const (
	// MaxRefusals is how often the cursor is refused before a dial goes without it.
	MaxRefusals = 3
	// probesForProof is how many probes must work, each after a refusal of the
	// cursor, unless the refusals were plain.
	probesForProof = 3
	// serverErrorPatience is how long a server error must last before it is blamed on the cursor.
	serverErrorPatience = time.Minute
)

// A cursorTrial finds out whether it is the cursor that a feed refuses. Giving it
// up loses the backlog, and an outage or a busy key can look the same. So the
// trial alternates dials that have the cursor with probes, which have none.
//
// After HTTP 400 or 410 the dials are: from the previous frame, twice from the
// position itself, and a probe. If the probe works, the cursor is given up.
//
// After any other refusal they are: three from the previous frame, and then probes
// and dials with the cursor in turn. The cursor is given up once three probes have
// worked. A failed probe starts the trial again, and an accepted cursor ends it.
type cursorTrial struct {
	// refusals counts the refused dials with the cursor since the last probe.
	refusals     int
	workedProbes int
	// causeUnclear is true after any refusal but HTTP 400 or 410, which plainly blame the request.
	causeUnclear bool
	// probeWasRefused is true if a dial with no cursor has failed too.
	probeWasRefused bool
	// slowestRefusal is the longest time from a handshake to its refusal.
	slowestRefusal time.Duration
	// patientUntil is the earliest time for a verdict.
	patientUntil time.Time
}

func (t *cursorTrial) after(a attempt) {
	f := a.failure
	switch {
	case a.accepted:
		*t = cursorTrial{}
	case a.dial.Cursor == "":
		if t.wantsProbe() { // the probe failed, so the evidence so far is void
			*t = cursorTrial{causeUnclear: true, probeWasRefused: a.mayBlameRequest()}
		}
	case a.mayBlameRequest():
		t.refusals++
		if a.opened {
			t.slowestRefusal = max(t.slowestRefusal, a.ended.Sub(a.began))
		}
		t.causeUnclear = t.causeUnclear || f.Status != http.StatusBadRequest && f.Status != http.StatusGone
		serverError := f.Status >= 500 || f.CloseCode == closeInternalError
		if serverError && t.patientUntil.IsZero() {
			t.patientUntil = a.ended.Add(serverErrorPatience)
		}
	}
}

func (t *cursorTrial) wantsProbe() bool { return t.refusals >= MaxRefusals || t.wantsProbeNow() }

// wantsProbeNow is true when the cursor was refused again after a probe. The next
// probe gets no wait, or it could work only because the key's slot had come free.
func (t *cursorTrial) wantsProbeNow() bool { return t.workedProbes > 0 && t.refusals > 0 }

// probeTime is how long a probe must go unrefused. A feed that refuses every dial
// takes about as long over a probe as over the others.
func (t *cursorTrial) probeTime() time.Duration {
	return time.Second + min(2*t.slowestRefusal, steadyTime)
}

// waitAfterProbe is the time for the provider to free the probe's slot.
func (t *cursorTrial) waitAfterProbe() time.Duration {
	return min(time.Duration(t.workedProbes)*time.Second, 10*time.Second)
}

// triesPositionItself reports whether to try the position itself as the cursor, as the
// frame before it may be the only one that has expired. That leaves the replay
// unverified, so after unclear refusals it is the last try, and after server
// errors, which tend to pass, it is not tried.
func (t *cursorTrial) triesPositionItself() bool {
	if !t.causeUnclear {
		return t.refusals > 0
	}
	return t.workedProbes == probesForProof-1 && t.patientUntil.IsZero()
}

// probeWorked reports whether the cursor must now be given up.
func (t *cursorTrial) probeWorked(now time.Time) (giveUp bool) {
	t.refusals = 0
	t.workedProbes++
	t.probeWasRefused = false
	if t.causeUnclear && t.workedProbes < probesForProof || now.Before(t.patientUntil) {
		return false
	}
	*t = cursorTrial{}
	return true
}
