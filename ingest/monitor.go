package ingest

import (
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/schema"
)

// Phase is what a source is doing in this process.
type Phase string

// The phases of a source.
const (
	Standby  Phase = "standby"
	Starting Phase = "starting"
	Running  Phase = "running"
	Failing  Phase = "failing"
	HeldBack Phase = "held back"
	Stopped  Phase = "stopped"
)

// Status is a source's condition, for /status and `feedgate status`.
type Status struct {
	Name  string      `json:"name"`
	Kind  schema.Kind `json:"kind"`
	State Phase       `json:"state"`
	// Problem is why the source is failing, held back or stopped.
	Problem     string    `json:"problem,omitzero"`
	Position    string    `json:"position,omitzero"`
	LastContact time.Time `json:"last_contact,omitzero"`
	LastRecord  time.Time `json:"last_record,omitzero"`
	Backfill    Progress  `json:"backfill,omitzero"`
}

// Progress counts the ids of a backfill's range.
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

// maxEventTypes caps the event_type label, which the upstream chooses.
const maxEventTypes = 40

// A Monitor turns what happens to one source into logs, metrics and its
// [Status]. It is safe for concurrent use.
type Monitor struct {
	Origin Origin
	// Log carries the source's name.
	Log *slog.Logger

	metrics    *Metrics
	redactor   *strings.Replacer
	rejections rate.Sometimes // a flood of bad input must not flood the log

	changed chan struct{}

	mu        sync.Mutex
	status    Status
	held      string // why the stream takes no records
	published map[string]prometheus.Counter
}

// NewMonitor starts the source's series at zero. The secrets are hidden in its
// status; hiding them in logs is up to the logger.
func NewMonitor(origin Origin, metrics *Metrics, log *slog.Logger, secrets ...string) *Monitor {
	m := &Monitor{
		Origin: origin, Log: log.With("source", origin.Name),
		metrics: metrics, redactor: NewRedactor(secrets...),
		rejections: rate.Sometimes{Interval: 10 * time.Second},
		status:     Status{Name: origin.Name, Kind: origin.Kind},
		changed:    make(chan struct{}, 1),
		published:  map[string]prometheus.Counter{},
	}
	for _, c := range []*prometheus.CounterVec{
		metrics.duplicates, metrics.requests, metrics.failures, metrics.control, metrics.limited, metrics.recoveries,
	} {
		c.WithLabelValues(origin.Name)
	}
	for _, g := range []*prometheus.GaugeVec{metrics.owner, metrics.held, metrics.lastContact, metrics.lastRecord} {
		g.WithLabelValues(origin.Name)
	}
	metrics.publishDuration.WithLabelValues(origin.Name)
	metrics.delay.WithLabelValues(origin.Name)
	for _, reason := range schema.GapReasons() {
		metrics.gaps.WithLabelValues(origin.Name, string(reason))
	}
	for _, reason := range schema.RejectReasons() {
		metrics.rejected.WithLabelValues(origin.Name, string(reason))
	}
	m.Expect(origin.Kind.GapType(), origin.Kind.RejectedType())
	m.enter(Standby, nil)
	return m
}

// Status returns the source's condition now.
func (m *Monitor) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := m.status
	if m.held != "" {
		status.State, status.Problem = HeldBack, m.held
	}
	return status
}

// Expect starts the counters of these record types at zero.
func (m *Monitor) Expect(types ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, typ := range types {
		m.counter(typ)
	}
}

// Up reports that the upstream answers properly. It counts as contact.
func (m *Monitor) Up() {
	m.Contact()
	if m.enter(Running, nil) {
		m.Log.Info("source is up")
	}
}

// Down reports a failure that the source will retry. A failure is logged once
// for as long as it repeats.
func (m *Monitor) Down(err error) {
	m.metrics.failures.WithLabelValues(m.Origin.Name).Inc()
	if m.enter(Failing, err) {
		m.Log.Warn("source is failing and will retry", "error", err)
	}
}

// Contact reports a sign of life from the upstream, news or not.
func (m *Monitor) Contact() {
	m.metrics.lastContact.WithLabelValues(m.Origin.Name).SetToCurrentTime()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.LastContact = time.Now()
}

// Request counts a request or a dial.
func (m *Monitor) Request() { m.metrics.requests.WithLabelValues(m.Origin.Name).Inc() }

// Duplicates counts repeats that were dropped.
func (m *Monitor) Duplicates(n int) {
	m.metrics.duplicates.WithLabelValues(m.Origin.Name).Add(float64(n))
}

// ControlFrame counts a frame that was no event.
func (m *Monitor) ControlFrame() { m.metrics.control.WithLabelValues(m.Origin.Name).Inc() }

// RateLimited counts a wait that the upstream asked for.
func (m *Monitor) RateLimited(wait time.Duration) {
	m.metrics.limited.WithLabelValues(m.Origin.Name).Add(max(wait, 0).Seconds())
}

// Backfill reports how far the backfill has come.
func (m *Monitor) Backfill(p Progress) {
	ratio := 1.0
	if p.Total > 0 {
		ratio = float64(p.Done) / float64(p.Total)
	}
	m.metrics.backfill.WithLabelValues(m.Origin.Name).Set(ratio)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.Backfill = p
}

// enter moves to a phase, and reports whether the phase or its problem is new.
func (m *Monitor) enter(phase Phase, err error) bool {
	problem := ""
	if err != nil {
		problem = m.redactor.Replace(err.Error())
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.status.State == phase && m.status.Problem == problem {
		return false
	}
	m.status.State, m.status.Problem = phase, problem
	m.set(m.metrics.up, phase == Running)
	m.set(m.metrics.stopped, phase == Stopped)
	m.signal()
	return true
}

func (m *Monitor) signal() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

func (m *Monitor) set(gauge *prometheus.GaugeVec, on bool) {
	value := 0.0
	if on {
		value = 1
	}
	gauge.WithLabelValues(m.Origin.Name).Set(value)
}

// counter needs m.mu.
func (m *Monitor) counter(typ string) prometheus.Counter {
	c, ok := m.published[typ]
	if !ok {
		if len(m.published) >= maxEventTypes {
			return m.metrics.published.WithLabelValues(m.Origin.Name, "other")
		}
		typ = strings.Clone(typ) // typ may point into a large buffer
		c = m.metrics.published.WithLabelValues(m.Origin.Name, typ)
		m.published[typ] = c
	}
	return c
}
