package deploy_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/internal/natstest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// filled returns a secured deployment whose gateway has stored some events of
// each source and stopped.
func filled(t *testing.T, events int) secured {
	s := secure(t)
	gateway := launch.Run(t, feedgate(t, nil, "run", "--config", s.config))
	natstest.Eventually(t, "the gateway reads the feed", func() bool { return s.feed.Stats().Sockets > 0 })
	s.feed.Publish(events)
	admin := s.connect(t, "admin")
	natstest.Eventually(t, "the records are stored", func() bool {
		ends := streamEnds(t, admin)
		return ends["X"] == uint64(events) && ends["DISCOURSE"] == 120
	})
	gateway.Stop()
	return s
}

// streamEnds maps each stream, buckets included, to its last sequence.
func streamEnds(t *testing.T, admin jetstream.JetStream) map[string]uint64 {
	ends := map[string]uint64{}
	streams := admin.ListStreams(t.Context())
	for info := range streams.Info() {
		ends[info.Config.Name] = info.State.LastSeq
	}
	must(t, streams.Err())
	return ends
}

func TestSubscriberCannotStoreAnything(t *testing.T) {
	s := filled(t, 20)
	admin, subscriber := s.connect(t, "admin"), s.connect(t, "subscriber")
	before := streamEnds(t, admin)
	_, err := subscriber.CreateConsumer(t.Context(), "X", jetstream.ConsumerConfig{Durable: "puller"})
	must(t, err)

	nc := subscriber.Conn()
	for i, target := range []string{"x.tweet.create", "discourse.post", "$KV.feedgate_cursors.main", "$KV.feedgate_leases.main", "$O.feedgate_rejected.M.a"} {
		for _, request := range []string{"$JS.API.INFO", "$JS.API.STREAM.INFO.X", "$JS.API.CONSUMER.MSG.NEXT.X.puller"} {
			must(t, nc.PublishRequest(request, target, nil))
		}
		_, err := nc.SubscribeSync(target) // a push consumer delivers only where someone listens
		must(t, err)
		for _, stream := range []string{"X", "DISCOURSE"} {
			for start := range 30 {
				// The server refuses a consumer that delivers into its own stream.
				_, _ = subscriber.CreatePushConsumer(t.Context(), stream, jetstream.ConsumerConfig{
					Name: fmt.Sprint("push", i, "-", start), DeliverSubject: target, AckPolicy: jetstream.AckNonePolicy,
					IdleHeartbeat: 100 * time.Millisecond, HeadersOnly: start%2 == 0,
				})
			}
		}
	}
	time.Sleep(time.Second) // nothing should happen, so there is nothing to wait for
	for stream, end := range streamEnds(t, admin) {
		if end != before[stream] {
			t.Errorf("%s grew from %d to %d", stream, before[stream], end)
		}
	}
}

// The subscriber's account has no streams of its own, and its clients need not know that.
func TestSubscriberReadsInEveryWay(t *testing.T) {
	const events = 5000 // enough for flow control
	s := filled(t, events)
	subscriber := s.connect(t, "subscriber")
	legacy, err := subscriber.Conn().JetStream(nats.MaxWait(launch.Patience))
	must(t, err)
	readAll := func(t *testing.T, next func() (sequence uint64)) {
		for want := uint64(1); want <= events; want++ {
			if got := next(); got != want {
				t.Fatalf("got record %d, want %d", got, want)
			}
		}
	}

	t.Run("ordered pull", func(t *testing.T) {
		consumer, err := subscriber.OrderedConsumer(t.Context(), "X", jetstream.OrderedConsumerConfig{})
		must(t, err)
		messages, err := consumer.Messages()
		must(t, err)
		defer messages.Stop()
		readAll(t, func() uint64 {
			msg, err := messages.Next(jetstream.NextMaxWait(launch.Patience))
			must(t, err)
			meta, err := msg.Metadata()
			must(t, err)
			return meta.Sequence.Stream
		})
	})
	for name, option := range map[string]nats.SubOpt{"ordered push": nats.OrderedConsumer(), "durable push": nats.Durable("pusher")} {
		t.Run(name, func(t *testing.T) {
			subscription, err := legacy.SubscribeSync("x.>", option)
			must(t, err)
			readAll(t, func() uint64 {
				msg, err := subscription.NextMsg(launch.Patience)
				must(t, err)
				if name == "durable push" {
					must(t, msg.Ack())
				}
				meta, err := msg.Metadata()
				must(t, err)
				return meta.Sequence.Stream
			})
			must(t, subscription.Unsubscribe())
		})
	}
	t.Run("plain subscription", func(t *testing.T) {
		subscription, err := subscriber.Conn().SubscribeSync("x.>")
		must(t, err)
		must(t, subscriber.Conn().Flush())
		s.feed.Publish(1)
		launch.Run(t, feedgate(t, nil, "run", "--config", s.config))
		msg, err := subscription.NextMsg(launch.Patience)
		must(t, err)
		mustContain(t, string(msg.Data), string(s.feed.Frame(events)))
	})
}
