package status

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics are the metric families that have a series for each source.
type Metrics struct {
	published, duplicates, rejected, gaps *prometheus.CounterVec
	requests, failures, control, limited  *prometheus.CounterVec
	recoveries                            *prometheus.CounterVec
	up, owner, stopped, held              *prometheus.GaugeVec
	lastContact, lastRecord, backfill     *prometheus.GaugeVec
	publishDuration, delay                *prometheus.HistogramVec

	// all holds every family above.
	all []*prometheus.MetricVec
}

// NewMetrics registers the families with reg, which may be nil.
func NewMetrics(reg prometheus.Registerer) *Metrics {
	auto := promauto.With(reg)
	var all []*prometheus.MetricVec
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		family := auto.NewCounterVec(prometheus.CounterOpts{Namespace: "feedgate", Name: name, Help: help},
			append([]string{"source"}, labels...))
		all = append(all, family.MetricVec)
		return family
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		family := auto.NewGaugeVec(prometheus.GaugeOpts{Namespace: "feedgate", Name: name, Help: help}, []string{"source"})
		all = append(all, family.MetricVec)
		return family
	}
	histogram := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		family := auto.NewHistogramVec(prometheus.HistogramOpts{Namespace: "feedgate", Name: name, Help: help, Buckets: buckets},
			[]string{"source"})
		all = append(all, family.MetricVec)
		return family
	}
	m := &Metrics{
		published:  counter("records_published_total", "Records that the stream acknowledged.", "event_type"),
		duplicates: counter("duplicates_total", "Repeats from the upstream that were dropped."),
		rejected:   counter("rejected_total", "Inputs stored as rejected records.", "reason"),
		gaps:       counter("gaps_total", "Gap records stored.", "reason"),
		requests:   counter("upstream_requests_total", "HTTP requests and socket dials sent to the upstream."),
		failures:   counter("source_errors_total", "Failures to read the upstream or to write the stream."),
		control:    counter("control_frames_total", "Feed frames that were not events."),
		limited:    counter("rate_limit_wait_seconds_total", "Time that the upstream's rate limiter told the source to wait."),
		recoveries: counter("recoveries_total", "Times that the source rebuilt its state from the checkpoint and the stream."),

		up:          gauge("source_up", "1 while this process reads the source and the upstream answers properly."),
		owner:       gauge("source_owner", "1 while this process holds the source's lease."),
		stopped:     gauge("source_stopped", "1 when the source has stopped until a person acts."),
		held:        gauge("source_held_back", "1 while the broker has no room and the source waits."),
		lastContact: gauge("last_contact_timestamp_seconds", "When the upstream last answered, with or without news."),
		lastRecord:  gauge("last_record_timestamp_seconds", "When this process last stored a record."),
		backfill:    gauge("backfill_progress_ratio", "Share of the backfill's id range that is done."),

		publishDuration: histogram("publish_duration_seconds", "Time from handing over a group of records to its acknowledgement.",
			.0005, .001, .005, .025, .1, .5, 2.5, 10),
		delay: histogram("event_delay_seconds", "Time from a live event, by the upstream's clock, to the stream.",
			.01, .05, .25, 1, 2.5, 10, 60, 600, 3600),
	}
	m.all = all
	return m
}
