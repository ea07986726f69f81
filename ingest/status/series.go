package status

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/feedgate/feedgate/schema"
)

// maxEventTypes caps the event_type label, which the upstream chooses.
const maxEventTypes = 40

// otherEventTypes is the label of the types past the cap.
const otherEventTypes = "other"

// Series are one source's share of the [Metrics]. The fields are safe for
// concurrent use, and the methods are not.
type Series struct {
	Duplicates, Requests, Failures, ControlFrames, RateLimitWait, Recoveries prometheus.Counter
	LastContact, LastRecord                                                  prometheus.Gauge
	PublishDuration, Delay                                                   prometheus.Observer

	metrics   *Metrics
	source    string
	published map[string]prometheus.Counter
}

// Series starts a source's series at zero, so that an alert on an increase
// sees the first event too.
func (m *Metrics) Series(source string) *Series {
	for _, reason := range schema.GapReasons() {
		m.gaps.WithLabelValues(source, string(reason))
	}
	for _, reason := range schema.RejectReasons() {
		m.rejected.WithLabelValues(source, string(reason))
	}
	return &Series{
		Duplicates:      m.duplicates.WithLabelValues(source),
		Requests:        m.requests.WithLabelValues(source),
		Failures:        m.failures.WithLabelValues(source),
		ControlFrames:   m.control.WithLabelValues(source),
		RateLimitWait:   m.limited.WithLabelValues(source),
		Recoveries:      m.recoveries.WithLabelValues(source),
		LastContact:     m.lastContact.WithLabelValues(source),
		LastRecord:      m.lastRecord.WithLabelValues(source),
		PublishDuration: m.publishDuration.WithLabelValues(source),
		Delay:           m.delay.WithLabelValues(source),

		metrics:   m,
		source:    source,
		published: map[string]prometheus.Counter{},
	}
}

// Delete removes the source's series. It names each one, because a search by the
// source label would read the series of every other source too.
func (s *Series) Delete() {
	m := s.metrics
	for _, family := range m.all {
		family.DeleteLabelValues(s.source) // no match in a family that has a second label
	}
	for _, reason := range schema.GapReasons() {
		m.gaps.DeleteLabelValues(s.source, string(reason))
	}
	for _, reason := range schema.RejectReasons() {
		m.rejected.DeleteLabelValues(s.source, string(reason))
	}
	for recordType := range s.published {
		m.published.DeleteLabelValues(s.source, recordType)
	}
	m.published.DeleteLabelValues(s.source, otherEventTypes)
}

// Published returns the counter of a record type. Types past the first 40 share
// the label "other".
func (s *Series) Published(recordType string) prometheus.Counter {
	if counter, ok := s.published[recordType]; ok {
		return counter
	}
	if len(s.published) >= maxEventTypes {
		return s.metrics.published.WithLabelValues(s.source, otherEventTypes)
	}
	recordType = strings.Clone(recordType) // it may point into a large buffer
	counter := s.metrics.published.WithLabelValues(s.source, recordType)
	s.published[recordType] = counter
	return counter
}

// CountGap counts a gap record.
func (s *Series) CountGap(reason string) { s.metrics.gaps.WithLabelValues(s.source, reason).Inc() }

// CountRejected counts a rejected record.
func (s *Series) CountRejected(reason string) {
	s.metrics.rejected.WithLabelValues(s.source, reason).Inc()
}

// SetBackfill reports a backfill's progress. A source with no backfill has no such series.
func (s *Series) SetBackfill(p Progress) { s.metrics.backfill.WithLabelValues(s.source).Set(p.Ratio()) }

// SetCondition updates the gauges that follow from the source's condition.
func (s *Series) SetCondition(c Condition) {
	s.setFlag(s.metrics.owner, c.Owner)
	s.setFlag(s.metrics.up, c.Phase == Running)
	s.setFlag(s.metrics.stopped, c.Phase == Stopped)
	s.setFlag(s.metrics.held, c.HeldBy != "")
}

func (s *Series) setFlag(gauge *prometheus.GaugeVec, on bool) {
	value := 0.0
	if on {
		value = 1
	}
	gauge.WithLabelValues(s.source).Set(value)
}
