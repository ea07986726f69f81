package inspect

import (
	"cmp"
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/publish/internal/stream"
)

const (
	// scrapeTimeout keeps a frozen broker from failing the whole scrape.
	scrapeTimeout = 2 * time.Second
	// lookupsAtOnce bounds the requests that a scrape has in flight.
	lookupsAtOnce = 8
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("feedgate_"+name, help, labels, nil)
}

var (
	brokerUp       = describe("broker_up", "1 if JetStream answered this scrape.")
	storageUsed    = describe("storage_used_bytes", "File storage in use, by the embedded server or by the account.")
	storageLimit   = describe("storage_limit_bytes", "The limit of that storage, or 0 if none is known.")
	streamMessages = describe("stream_messages", "Records in the stream.", "stream")
	streamBytes    = describe("stream_bytes", "Size of the stream.", "stream")
	streamMaxBytes = describe("stream_max_bytes", "The stream's size limit, or 0 for none.", "stream")
	streamMaxAge   = describe("stream_max_age_seconds", "How long the stream keeps a record, or 0 for ever.", "stream")

	consumerPending = describe("consumer_pending_messages",
		"Records not yet delivered to a durable consumer.", "stream", "consumer")
	consumerAckPending = describe("consumer_ack_pending_messages",
		"Records delivered to a durable consumer and not yet acknowledged.", "stream", "consumer")
	consumerOldestAge = describe("consumer_oldest_pending_age_seconds",
		"Age of the oldest record that a durable consumer has not acknowledged, or 0 if there is none.", "stream", "consumer")
)

// BrokerDown is all that there is to report of a broker that was never reached.
func BrokerDown() prometheus.Metric {
	return prometheus.MustNewConstMetric(brokerUp, prometheus.GaugeValue, 0)
}

// Collector reports the broker's state, asking it at each scrape.
func (in *Inspector) Collector() prometheus.Collector { return collector{in} }

type collector struct{ inspector *Inspector }

// Describe sends nothing, because the series come and go with the streams and consumers.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		if m, err := prometheus.NewConstMetric(d, prometheus.GaugeValue, value, labels...); err == nil {
			out <- m
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	if storage, err := c.inspector.Storage(ctx); err == nil {
		gauge(storageUsed, float64(storage.Used))
		gauge(storageLimit, float64(storage.Limit))
	}
	streams, err := c.inspector.readStreams(ctx)
	if err != nil {
		gauge(brokerUp, 0)
	} else {
		gauge(brokerUp, 1)
	}

	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for _, s := range streams {
		name, info := s.stream.Name(), s.stream.Info()
		gauge(streamMessages, float64(info.State.Msgs), name)
		gauge(streamBytes, float64(info.State.Bytes), name)
		gauge(streamMaxBytes, float64(max(info.Config.MaxBytes, 0)), name)
		gauge(streamMaxAge, info.Config.MaxAge.Seconds(), name)
		for _, consumer := range s.consumers {
			gauge(consumerPending, float64(consumer.NumPending), name, consumer.Name)
			gauge(consumerAckPending, float64(consumer.NumAckPending), name, consumer.Name)
			lookups.Go(func() error {
				age, err := oldestPendingAge(ctx, s.stream, consumer)
				if err == nil {
					gauge(consumerOldestAge, age.Seconds(), name, consumer.Name)
				}
				return err
			})
		}
	}
	_ = lookups.Wait() // a failed lookup leaves out its own series
}

// oldestPendingAge is zero for a consumer that has acknowledged everything.
func oldestPendingAge(ctx context.Context, s *stream.Stream, consumer *jetstream.ConsumerInfo) (time.Duration, error) {
	from := consumer.Delivered.Stream + 1
	switch {
	case consumer.NumAckPending > 0 && consumer.AckFloor.Stream > 0:
		from = consumer.AckFloor.Stream + 1
	case consumer.NumAckPending > 0:
		from = firstDelivery(consumer)
	case consumer.NumPending == 0:
		return 0, nil
	}
	filters := consumer.Config.FilterSubjects
	if len(filters) == 0 {
		filters = []string{cmp.Or(consumer.Config.FilterSubject, ">")}
	}
	var oldest time.Duration
	for _, filter := range filters {
		msg, err := s.FirstOn(ctx, filter, from)
		if err != nil {
			return 0, err
		}
		if msg != nil {
			oldest = max(oldest, time.Since(msg.Stored))
		}
	}
	return oldest, nil
}

// firstDelivery estimates where a consumer began. The server does not say
// until the consumer has acknowledged that record.
func firstDelivery(consumer *jetstream.ConsumerInfo) uint64 {
	if consumer.Config.DeliverPolicy == jetstream.DeliverAllPolicy {
		return 1
	}
	delivered := consumer.Delivered.Stream
	return delivered + 1 - min(uint64(consumer.NumAckPending), delivered)
}
