package status

import (
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// A family is a counter or a gauge that has a series for each source.
type family struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

func newFamily(valueType prometheus.ValueType, name, help string, labels ...string) family {
	return family{prometheus.NewDesc("feedgate_"+name, help, append([]string{"source"}, labels...), nil), valueType}
}

const (
	counter = prometheus.CounterValue
	gauge   = prometheus.GaugeValue
)

var (
	published  = newFamily(counter, "records_published_total", "Records that the stream acknowledged.", "event_type")
	duplicates = newFamily(counter, "duplicates_total", "Repeats from the upstream that were dropped.")
	rejected   = newFamily(counter, "rejected_total", "Inputs stored as rejected records.", "reason")
	gaps       = newFamily(counter, "gaps_total", "Gap records stored.", "reason")
	requests   = newFamily(counter, "upstream_requests_total", "HTTP requests and socket dials sent to the upstream.")
	failures   = newFamily(counter, "source_errors_total", "Failures to read the upstream or to write the stream.")
	control    = newFamily(counter, "control_frames_total", "Feed frames that were not events.")
	limited    = newFamily(counter, "rate_limit_wait_seconds_total", "Time that the upstream's rate limiter told the source to wait.")
	recoveries = newFamily(counter, "recoveries_total", "Times that the source rebuilt its state from the checkpoint and the stream.")

	up          = newFamily(gauge, "source_up", "1 while this process reads the source and the upstream answers properly.")
	owner       = newFamily(gauge, "source_owner", "1 while this process holds the source's lease.")
	stopped     = newFamily(gauge, "source_stopped", "1 when the source has stopped until a person acts.")
	held        = newFamily(gauge, "source_held_back", "1 while the broker has no room and the source waits.")
	lastContact = newFamily(gauge, "last_contact_timestamp_seconds", "When the upstream last answered, with or without news.")
	lastRecord  = newFamily(gauge, "last_record_timestamp_seconds", "When this process last stored a record.")
	backfill    = newFamily(gauge, "backfill_progress_ratio", "Share of the backfill's id range that is done.")
)

// Metrics are the series of all sources. Counters and gauges are plain numbers
// until a scrape, as the library's vectors would keep 16 kB for each source.
type Metrics struct {
	publishDuration, delay *prometheus.HistogramVec

	mu       sync.Mutex
	bySource map[string]*Series
}

// NewMetrics registers the series with reg, which may be nil.
func NewMetrics(reg prometheus.Registerer) *Metrics {
	histogram := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Namespace: "feedgate", Name: name, Help: help, Buckets: buckets},
			[]string{"source"})
	}
	m := &Metrics{
		publishDuration: histogram("publish_duration_seconds", "Time from handing over a group of records to its acknowledgement.",
			.0005, .001, .005, .025, .1, .5, 2.5, 10),
		delay: histogram("event_delay_seconds", "Time from a live event, by the upstream's clock, to the stream.",
			.01, .05, .25, 1, 2.5, 10, 60, 600, 3600),
		bySource: map[string]*Series{},
	}
	if reg != nil {
		reg.MustRegister(m.publishDuration, m.delay, prometheus.CollectorFunc(m.collect))
	}
	return m
}

func (m *Metrics) collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	all := slices.Collect(maps.Values(m.bySource))
	m.mu.Unlock()
	for _, s := range all {
		for _, metric := range s.snapshot() {
			out <- metric
		}
	}
}
