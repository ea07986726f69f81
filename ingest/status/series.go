package status

import (
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/feedgate/feedgate/schema"
)

// maxEventTypes caps the event_type label, which the upstream chooses.
const maxEventTypes = 40

// otherEventTypes is the label of the types past the cap.
const otherEventTypes = "other"

// Values are the numbers behind one source's counters and gauges.
type Values struct {
	Duplicates, Requests, Failures, ControlFrames, Recoveries int
	RateLimitWait                                             time.Duration
	LastContact, LastRecord                                   time.Time
	Condition                                                 Condition
	// Backfill is nil for a source with no backfill, which has no such series.
	Backfill *Progress
	// Gaps and Rejected count records by their reason.
	Gaps, Rejected map[string]int

	published map[string]*int
}

// CountPublished adds n records of a type. Types past the first 40 share the label "other".
func (v *Values) CountPublished(recordType string, n int) {
	count := v.published[recordType]
	if count == nil && len(v.published) >= maxEventTypes {
		recordType = otherEventTypes
		count = v.published[recordType]
	}
	if count == nil {
		count = new(int)
		v.published[strings.Clone(recordType)] = count // it may point into a large buffer
	}
	*count += n
}

// Series are one source's share of the [Metrics]. They are safe for concurrent use.
type Series struct {
	PublishDuration, Delay prometheus.Observer

	metrics *Metrics
	source  string

	mu     sync.Mutex
	values Values
}

// Series starts a source's series at zero, so that an alert on an increase
// sees the first event too.
func (m *Metrics) Series(source string) *Series {
	s := &Series{
		PublishDuration: m.publishDuration.WithLabelValues(source),
		Delay:           m.delay.WithLabelValues(source),

		metrics: m,
		source:  source,
		values:  Values{Gaps: zeroCounts(schema.GapReasons()), Rejected: zeroCounts(schema.RejectReasons()), published: map[string]*int{}},
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bySource[source] = s
	return s
}

func zeroCounts[Reason ~string](reasons []Reason) map[string]int {
	counts := map[string]int{}
	for _, reason := range reasons {
		counts[string(reason)] = 0
	}
	return counts
}

// Delete removes the source's series, unless a newer source has taken its name.
func (s *Series) Delete() {
	m := s.metrics
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bySource[s.source] == s {
		delete(m.bySource, s.source)
		m.publishDuration.DeleteLabelValues(s.source)
		m.delay.DeleteLabelValues(s.source)
	}
}

// Update changes the values.
func (s *Series) Update(change func(*Values)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.values)
}

// snapshot returns the source's counters and gauges.
func (s *Series) snapshot() (metrics []prometheus.Metric) {
	add := func(f family, value float64, labels ...string) {
		metrics = append(metrics, prometheus.MustNewConstMetric(f.desc, f.valueType, value, append([]string{s.source}, labels...)...))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	v := &s.values
	for recordType, n := range v.published {
		add(published, float64(*n), recordType)
	}
	for reason, n := range v.Gaps {
		add(gaps, float64(n), reason)
	}
	for reason, n := range v.Rejected {
		add(rejected, float64(n), reason)
	}
	add(duplicates, float64(v.Duplicates))
	add(requests, float64(v.Requests))
	add(failures, float64(v.Failures))
	add(control, float64(v.ControlFrames))
	add(recoveries, float64(v.Recoveries))
	add(limited, v.RateLimitWait.Seconds())
	add(lastContact, unixSeconds(v.LastContact))
	add(lastRecord, unixSeconds(v.LastRecord))
	add(owner, oneIf(v.Condition.Owner))
	add(up, oneIf(v.Condition.Phase == Running))
	add(stopped, oneIf(v.Condition.Phase == Stopped))
	add(held, oneIf(v.Condition.HeldBy != ""))
	if v.Backfill != nil {
		add(backfill, v.Backfill.Ratio())
	}
	return metrics
}

func unixSeconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixNano()) / 1e9
}

func oneIf(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
