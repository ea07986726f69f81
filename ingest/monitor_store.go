package ingest

import "time"

// These are the reports that a Store makes. A source makes none of them.

// Changed receives a value after the status has changed its phase or problem.
func (m *Monitor) Changed() <-chan struct{} { return m.changed }

// Owning reports that the source's lease was taken or lost.
func (m *Monitor) Owning(owner bool) {
	m.set(m.metrics.owner, owner)
	if owner {
		m.enter(Starting, nil)
	} else {
		m.enter(Standby, nil)
	}
}

// Recovered counts a recovery.
func (m *Monitor) Recovered() { m.metrics.recoveries.WithLabelValues(m.Origin.Name).Inc() }

// Saved reports the position of the newest checkpoint.
func (m *Monitor) Saved(position string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.Position = position
}

// Held reports why the stream takes no records, or with nil that it does again.
func (m *Monitor) Held(err error) {
	reason := ""
	if err != nil {
		reason = err.Error()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if reason == m.held {
		return
	}
	m.held = reason
	m.set(m.metrics.held, err != nil)
	m.signal()
	if err != nil {
		m.Log.Warn("source is held back", "error", err)
	}
}

// Stored counts records that the stream acknowledged, handed over at start.
func (m *Monitor) Stored(records []Record, start time.Time) {
	if len(records) == 0 {
		return
	}
	name, now := m.Origin.Name, time.Now()
	m.metrics.publishDuration.WithLabelValues(name).Observe(now.Sub(start).Seconds())
	m.metrics.lastRecord.WithLabelValues(name).SetToCurrentTime()
	delay := m.metrics.delay.WithLabelValues(name)

	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.LastRecord = now
	for i := range records {
		r := &records[i]
		m.counter(r.Type).Inc()
		if !r.Time.IsZero() {
			delay.Observe(max(now.Sub(r.Time), 0).Seconds())
		}
		switch {
		case r.Reason == "":
		case r.Type == m.Origin.Kind.GapType():
			m.metrics.gaps.WithLabelValues(name, r.Reason).Inc()
			m.Log.Warn("stored a gap record: events may be missing", "reason", r.Reason)
		default:
			m.metrics.rejected.WithLabelValues(name, r.Reason).Inc()
			m.rejections.Do(func() {
				m.Log.Warn("stored a rejected record; see `feedgate rejected list`", "reason", r.Reason)
			})
		}
	}
}
