package resume

import (
	"net/http"
	"slices"
	"time"

	"github.com/feedgate/feedgate/ingest/x/internal/profile"
	"github.com/feedgate/feedgate/internal/retry"
)

// A Failure says why a dial failed or a connection ended. The zero value is a network error.
type Failure struct {
	// Status is the HTTP status that refused the dial.
	Status     int
	RetryAfter time.Duration
	// CloseCode is the code of the provider's WebSocket close frame.
	CloseCode int
}

// The close codes of RFC 6455 and its registry that matter here.
const (
	closeGoingAway       = 1001
	closePolicyViolation = 1008
	closeInternalError   = 1011
	closeServiceRestart  = 1012
	closeTryAgainLater   = 1013
	firstPrivateClose    = 4000
)

// A NextDial says what follows a dial or a connection.
type NextDial struct {
	// Wait is the time until the next dial.
	Wait time.Duration
	// KeyRefused is true if the provider seems to refuse the credential.
	KeyRefused bool
}

// redialReason is why the machine ended a sound connection.
type redialReason int

const (
	noRedial redialReason = iota
	// redialAtLimit continues a replay that has used up the limit.
	redialAtLimit
	// redialForRoom follows a replay that repeats have used up.
	redialForRoom
	// redialAfterSearch fetches the frames that were dropped in a failed wait for the overlap frame.
	redialAfterSearch
	// redialToCheck replaces a connection that has long been silent.
	redialToCheck
	// redialWithCursor gives the cursor another try, after a probe that worked.
	redialWithCursor
)

// An attempt is one dial, and what came of it.
type attempt struct {
	dial    Dial
	failure Failure
	// began is the time of the handshake, if the connection opened.
	began, ended time.Time
	opened       bool
	// accepted and reportedError are from the connection's greeting.
	accepted, reportedError bool
	// useful is true if the connection moved the position, or lasted.
	useful bool
	redial redialReason
}

// refusedAfterHandshake reports whether the provider ended a connection on
// purpose, before it had accepted it.
func (a attempt) refusedAfterHandshake() bool {
	if !a.opened || a.accepted {
		return false
	}
	passing := []int{0, closeGoingAway, closeServiceRestart, closeTryAgainLater}
	return a.reportedError || !slices.Contains(passing, a.failure.CloseCode)
}

// mayBlameRequest reports whether something in the dial may have been refused.
// A provider that asks for a wait is only busy.
func (a attempt) mayBlameRequest() bool {
	f := a.failure
	busy := f.Status == http.StatusTooManyRequests || f.RetryAfter > 0
	return !busy && (f.Status >= 400 || a.refusedAfterHandshake())
}

// redialPolicy decides how long to wait before the next dial, and what to leave out of it.
type redialPolicy struct {
	opts                Options
	backoff, keyBackoff retry.Backoff
	// failures counts those since the last useful connection, for each of the provider's own rules.
	failures map[*profile.Backoff]int
	cursor   cursorTrial

	// backfillRefused is true while the account seems not to be allowed a backfill.
	backfillRefused bool
	// refusedAfterHandshake is true if the last connection that opened was refused.
	refusedAfterHandshake bool
	everAccepted          bool
	// gainedNothing is true if the last connection was replaced without having been useful.
	gainedNothing bool
}

func newRedialPolicy(opts Options) redialPolicy {
	return redialPolicy{
		opts:       opts,
		backoff:    retry.Backoff{Min: 100 * time.Millisecond, Max: 10 * time.Second},
		keyBackoff: retry.Backoff{Min: 10 * time.Second, Max: time.Minute},
		failures:   map[*profile.Backoff]int{},
	}
}

func (p *redialPolicy) after(a attempt) NextDial {
	knownRefusal := slices.Contains(p.opts.RefusalCodes, a.failure.CloseCode)
	if a.opened {
		p.refusedAfterHandshake = a.redial == noRedial && (knownRefusal || a.refusedAfterHandshake())
		p.everAccepted = p.everAccepted || a.accepted
	}
	if a.useful && !p.refusedAfterHandshake {
		p.backoff.Reset()
		p.keyBackoff.Reset()
		clear(p.failures)
		p.gainedNothing = false
	}
	if a.redial == redialWithCursor {
		return NextDial{Wait: max(p.cursor.waitAfterProbe(), p.opts.MinRedial)}
	}
	p.cursor.after(a)
	if a.redial != noRedial {
		return NextDial{Wait: p.waitToReplace(a)}
	}

	backfillJustRefused := p.noteBackfill(a)
	if backfillJustRefused || p.cursor.wantsProbeNow() {
		return NextDial{}
	}
	outcome := NextDial{Wait: p.waitAfterFailure(a), KeyRefused: knownRefusal || p.refusesKey(a)}
	if outcome.KeyRefused {
		outcome.Wait = max(outcome.Wait, p.keyBackoff.Next())
	}
	if a.opened {
		outcome.Wait = max(outcome.Wait, p.opts.MinRedial)
	}
	outcome.Wait = max(outcome.Wait, a.failure.RetryAfter)
	return outcome
}

// waitToReplace lets only one redial that gained nothing go at once.
func (p *redialPolicy) waitToReplace(a attempt) time.Duration {
	if p.gainedNothing {
		return p.backoff.Next()
	}
	p.gainedNothing = !a.useful
	return 0
}

// noteBackfill reports whether the dial was refused, and had asked for a backfill.
func (p *redialPolicy) noteBackfill(a attempt) (refused bool) {
	if a.failure.Status != http.StatusBadRequest && a.failure.Status != http.StatusForbidden {
		return false
	}
	// If a dial without it is refused too, the backfill was not to blame.
	p.backfillRefused = a.dial.Backfill > 0
	return p.backfillRefused
}

func (p *redialPolicy) refusesKey(a attempt) bool {
	f := a.failure
	switch {
	case f.Status == http.StatusUnauthorized || f.Status == http.StatusForbidden:
		return true
	case !a.refusedAfterHandshake():
		return false
	case a.dial.Cursor != "" && !p.cursor.probeWasRefused: // it may be the cursor
		return false
	case f.CloseCode == closePolicyViolation: // also sent while a dead connection holds the key's one slot
		return !p.everAccepted
	}
	return a.reportedError || f.CloseCode >= firstPrivateClose
}

// waitAfterFailure follows the provider's rule for this kind of failure, if it has one.
func (p *redialPolicy) waitAfterFailure(a attempt) time.Duration {
	rules := &p.opts.Backoff
	rule := &rules.Network
	switch {
	case a.failure.Status == http.StatusTooManyRequests && rules.RateLimit.First > 0:
		rule = &rules.RateLimit
	case a.failure.Status != 0:
		rule = &rules.HTTP
	}
	if rule.First == 0 {
		return p.backoff.Next()
	}
	if a.useful { // the rules start with the first dial that fails
		return 0
	}
	p.failures[rule]++
	failures := p.failures[rule]
	if rule.Linear {
		return min(rule.First*time.Duration(failures), rule.Max)
	}
	return min(rule.First<<min(failures-1, 20), rule.Max)
}
