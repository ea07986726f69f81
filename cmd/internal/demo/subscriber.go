package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish"
)

// Subscribe plays a user's service until ctx ends: a durable consumer on each
// stream of the embedded server, slow enough to have a backlog to look at.
func Subscribe(ctx context.Context, broker *publish.Broker, c publish.Config) error {
	conn, err := nats.Connect(broker.URL(), nats.UserInfo(c.User, c.Password), nats.Token(c.Token))
	if err != nil {
		return fmt.Errorf("connect the demo's subscriber: %w", err)
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	streams, err := broker.Inspect().Streams(ctx)
	if err != nil {
		return err
	}
	var consumers []jetstream.Consumer
	for _, s := range streams {
		consumer, err := js.CreateOrUpdateConsumer(ctx, s.Name, jetstream.ConsumerConfig{Durable: "demo-subscriber"})
		if err != nil {
			return fmt.Errorf("create the demo's consumer on %s: %w", s.Name, err)
		}
		consumers = append(consumers, consumer)
	}
	for retry.Sleep(ctx, 3*time.Second) == nil {
		for _, consumer := range consumers {
			batch, err := consumer.FetchNoWait(15)
			if err != nil {
				return fmt.Errorf("fetch for the demo's subscriber: %w", err)
			}
			for m := range batch.Messages() {
				_ = m.Ack() // if not, it comes again
			}
		}
	}
	return nil
}
