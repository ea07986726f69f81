package inspect

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// scrapeTimeout keeps a frozen broker from failing the whole scrape.
const scrapeTimeout = 2 * time.Second

// Collector reports the broker's state, asking it at each scrape.
func (in *Inspector) Collector() prometheus.Collector {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("feedgate_"+name, help, labels, nil)
	}
	return &collector{
		inspector:  in,
		up:         desc("broker_up", "1 if JetStream answered this scrape."),
		messages:   desc("stream_messages", "Records in the stream.", "stream"),
		bytes:      desc("stream_bytes", "Size of the stream.", "stream"),
		maxBytes:   desc("stream_max_bytes", "The stream's size limit, or 0 for none.", "stream"),
		pending:    desc("consumer_pending_messages", "Records not yet delivered to a durable consumer.", "stream", "consumer"),
		ackPending: desc("consumer_ack_pending_messages", "Records delivered to a durable consumer and not yet acknowledged.", "stream", "consumer"),
	}
}

type collector struct {
	inspector                                          *Inspector
	up, messages, bytes, maxBytes, pending, ackPending *prometheus.Desc
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{c.up, c.messages, c.bytes, c.maxBytes, c.pending, c.ackPending} {
		out <- d
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		if m, err := prometheus.NewConstMetric(d, prometheus.GaugeValue, value, labels...); err == nil {
			out <- m
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	streams, err := c.inspector.Streams(ctx)
	if err != nil {
		gauge(c.up, 0)
		return
	}
	gauge(c.up, 1)
	for _, s := range streams {
		gauge(c.messages, float64(s.Messages), s.Name)
		gauge(c.bytes, float64(s.Bytes), s.Name)
		gauge(c.maxBytes, float64(s.MaxBytes), s.Name)
		for _, consumer := range s.Consumers {
			gauge(c.pending, float64(consumer.Pending), s.Name, consumer.Name)
			gauge(c.ackPending, float64(consumer.AckPending), s.Name, consumer.Name)
		}
	}
}
