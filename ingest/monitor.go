package ingest

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/redact"
)

// ErrCredentialRefused marks a failure in which the upstream refused the key or
// the token. Wrap it in the error that goes to [Monitor.Down].
var ErrCredentialRefused = errors.New("the credential was refused")

// A Monitor turns what happens to one source into logs, metrics and its
// [status.Status]. It is safe for concurrent use.
type Monitor struct {
	Origin Origin
	// Log carries the source's name.
	Log *slog.Logger

	series       *status.Series
	secrets      redact.Set
	rejectionLog rate.Sometimes // a flood of bad input must not flood the log
	changed      chan struct{}

	mu        sync.Mutex
	condition status.Condition
	status    status.Status // its State and Problem come from condition
	refused   bool          // the upstream refused the credential; see TakeRefusal
}

// NewMonitor starts the source's series at zero. The secrets are hidden in its
// status; hiding them in logs is up to the logger.
func NewMonitor(origin Origin, metrics *status.Metrics, log *slog.Logger, secrets ...string) *Monitor {
	m := &Monitor{
		Origin:       origin,
		Log:          log.With("source", origin.Name),
		rejectionLog: rate.Sometimes{Interval: 10 * time.Second},
		changed:      make(chan struct{}, 1),
		series:       metrics.Series(origin.Name),
		condition:    status.Condition{Phase: status.Standby},
		status:       status.Status{Name: origin.Name, Kind: origin.Kind},
	}
	m.secrets.Add(secrets...)
	m.Expect(origin.Kind.GapType(), origin.Kind.RejectedType())
	return m
}

// Status returns the source's condition now.
func (m *Monitor) Status() status.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.status
	current.State, current.Problem = m.condition.Shown()
	current.Recent = current.Recent.At(time.Now())
	return current
}

// Changed receives a value after the source's phase or problem has changed.
func (m *Monitor) Changed() <-chan struct{} { return m.changed }

// The calls that the gateway makes.

// TakeRefusal reports whether the upstream has refused the credential since the
// last call. It stays true for as long as the source then fails.
func (m *Monitor) TakeRefusal() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	refused := m.refused
	m.refused = refused && m.condition.Problem != ""
	return refused
}

// Reconfigured reports that the source starts again with new settings, which
// hold these secrets. The counters go on.
func (m *Monitor) Reconfigured(secrets ...string) {
	m.secrets.Add(secrets...)
	m.apply(status.Reconfigured, nil)
}

// Close removes the source's series. Nothing may report afterwards.
func (m *Monitor) Close() {
	m.series.Delete()
}

// The reports that a source makes.

// Expect starts the counters of these record types at zero.
func (m *Monitor) Expect(types ...string) {
	for _, recordType := range types {
		m.series.Update(func(v *status.Values) { v.CountPublished(recordType, 0) })
	}
}

// Up reports that the upstream answers properly. It counts as contact.
func (m *Monitor) Up() {
	m.Contact()
	changed := m.apply(status.UpstreamAnswered, nil)
	if changed {
		m.Log.Info("source is up")
	}
}

// Down reports a failure that the source will retry. A failure is logged once
// for as long as it repeats.
func (m *Monitor) Down(err error) {
	m.series.Update(func(v *status.Values) { v.Failures++ })
	changed := m.apply(status.AttemptFailed, err)
	if changed {
		m.Log.Warn("source is failing and will retry", "error", err)
	}
}

// Contact reports a sign of life from the upstream, news or not.
func (m *Monitor) Contact() {
	now := time.Now()
	m.series.Update(func(v *status.Values) { v.LastContact = now })
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.LastContact = now
}

// Request counts a request or a dial.
func (m *Monitor) Request() { m.series.Update(func(v *status.Values) { v.Requests++ }) }

// Duplicates counts repeats that were dropped.
func (m *Monitor) Duplicates(n int) { m.series.Update(func(v *status.Values) { v.Duplicates += n }) }

// ControlFrame counts a frame that was no event.
func (m *Monitor) ControlFrame() { m.series.Update(func(v *status.Values) { v.ControlFrames++ }) }

// RateLimited counts a wait that the upstream asked for.
func (m *Monitor) RateLimited(wait time.Duration) {
	m.series.Update(func(v *status.Values) { v.RateLimitWait += max(wait, 0) })
}

// Backfill reports how far the backfill has come.
func (m *Monitor) Backfill(p status.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.series.Update(func(v *status.Values) { v.Backfill = &p })
	m.status.Backfill = p
}

// The reports that a Store makes.

// Owning reports that the source's lease was taken or lost.
func (m *Monitor) Owning(owner bool) {
	if owner {
		m.apply(status.LeaseTaken, nil)
	} else {
		m.apply(status.LeaseLost, nil)
	}
}

// Recovered counts a recovery.
func (m *Monitor) Recovered() { m.series.Update(func(v *status.Values) { v.Recoveries++ }) }

// Saved reports the position of the newest checkpoint.
func (m *Monitor) Saved(position string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.Position = position
}

// Held reports why the broker takes no writes, or with nil that it does again.
func (m *Monitor) Held(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := m.condition
	next.HeldBy = m.describe(err)
	changed := m.setCondition(next)
	if changed && err != nil {
		m.Log.Warn("source is held back", "error", err)
	}
}

// Stored counts records that the stream acknowledged, handed over at start.
func (m *Monitor) Stored(records []Record, start time.Time) {
	if len(records) == 0 {
		return
	}
	now := time.Now()
	m.series.PublishDuration.Observe(now.Sub(start).Seconds())
	m.series.Update(func(v *status.Values) {
		v.LastRecord = now
		for i := range records {
			v.CountPublished(records[i].Type, 1)
		}
	})

	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.LastRecord = now
	m.status.Records += int64(len(records))
	m.status.Recent = m.status.Recent.Add(now, len(records))
	for i := range records {
		record := &records[i]
		if !record.Time.IsZero() {
			m.series.Delay.Observe(max(now.Sub(record.Time), 0).Seconds())
		}
		if record.Reason != "" {
			m.countNotice(record)
		}
	}
}

// countNotice counts and logs a gap or a rejection. The caller holds m.mu.
func (m *Monitor) countNotice(record *Record) {
	if record.Type == m.Origin.Kind.GapType() {
		m.series.Update(func(v *status.Values) { v.Gaps[record.Reason]++ })
		m.Log.Warn("stored a gap record: events may be missing", "reason", record.Reason)
		return
	}
	m.series.Update(func(v *status.Values) { v.Rejected[record.Reason]++ })
	m.rejectionLog.Do(func() {
		m.Log.Warn("stored a rejected record; see `feedgate rejected list`", "reason", record.Reason)
	})
}

// apply moves the condition on by one event, and reports whether it changed.
func (m *Monitor) apply(event status.Event, cause error) bool {
	problem := m.describe(cause)
	m.mu.Lock()
	defer m.mu.Unlock()
	if errors.Is(cause, ErrCredentialRefused) {
		m.refused = true
	}
	return m.setCondition(m.condition.After(event, problem))
}

// setCondition reports whether next is new. The caller holds m.mu.
func (m *Monitor) setCondition(next status.Condition) bool {
	if next == m.condition {
		return false
	}
	m.condition = next
	m.series.Update(func(v *status.Values) { v.Condition = next })
	select {
	case m.changed <- struct{}{}:
	default: // a wake-up is already waiting
	}
	return true
}

// Redact returns an error that is safe to send out of the process: err itself,
// or its text with the source's secrets hidden.
func (m *Monitor) Redact(err error) error {
	if err == nil || m.describe(err) == err.Error() {
		return err
	}
	return errors.New(m.describe(err))
}

// describe returns the error's text with the secrets hidden, or "" for nil.
func (m *Monitor) describe(err error) string {
	if err == nil {
		return ""
	}
	return m.secrets.Replace(err.Error())
}
