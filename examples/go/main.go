// This durable consumer prints a line for each record of one stream, and with
// --index keeps an index of its posts. Stop it or kill it: the next run with the
// same name carries on where it left off.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/schema"
)

func main() {
	stream := flag.String("stream", "X", "X or DISCOURSE")
	name := flag.String("name", "example-go", "the durable name: one for each service")
	ackWait := flag.Duration("ack-wait", 30*time.Second, "how long a record may take before it is delivered again")
	indexDir := flag.String("index", "", "a directory in which to keep a JSON file for each post")
	var filters []string
	flag.Func("filter", "read only this subject, such as x.*.44196397.>; repeatable", func(subject string) error {
		filters = append(filters, subject)
		return nil
	})
	flag.Parse()
	if err := run(*stream, *name, *indexDir, filters, *ackWait); err != nil {
		log.Fatal(err)
	}
}

func run(stream, name, indexDir string, filters []string, ackWait time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if indexDir != "" {
		if err := os.MkdirAll(indexDir, 0o700); err != nil {
			return err
		}
	}

	nc, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL),
		nats.UserInfo(os.Getenv("NATS_USER"), os.Getenv("NATS_PASSWORD")), nats.Token(os.Getenv("NATS_TOKEN")),
		nats.MaxReconnects(-1))
	if err != nil {
		return fmt.Errorf("connecting (is feedgate running, and NATS_URL right?): %w", err)
	}
	defer nc.Close()
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	consumer, err := js.CreateOrUpdateConsumer(ctx, stream, jetstream.ConsumerConfig{
		Durable:        name,
		FilterSubjects: filters,
		AckPolicy:      jetstream.AckExplicitPolicy,
		AckWait:        ackWait,
		MaxAckPending:  1, // so that a redelivered record cannot come after a newer one
	})
	if err != nil {
		return fmt.Errorf("creating consumer %s on stream %s: %w", name, stream, err)
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()

	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, jetstream.ErrNoHeartbeat):
			continue // the client asks again by itself
		case err != nil:
			return err
		}
		if record, err := schema.Decode(msg.Data()); err != nil {
			log.Print("skipping a message: ", err) // a second delivery would not mend it
		} else if err := handle(record, indexDir); err != nil {
			return err // not acknowledged, so it comes again
		}
		if err := msg.Ack(); err != nil {
			return err
		}
	}
}

// handle is where a service does its work. It may see a record twice.
func handle(record schema.Record, indexDir string) error {
	if indexDir != "" {
		if err := (index{dir: indexDir}).apply(record); err != nil {
			return fmt.Errorf("updating the index: %w", err)
		}
	}
	var summary string
	switch r := record.(type) {
	case *schema.Post:
		summary = r.Data.Text
	case *schema.XEvent:
		summary = r.Data.Text
	case *schema.Gap:
		summary = string(r.Data.Reason)
	case *schema.Rejected:
		summary = string(r.Data.Reason)
	}
	e := record.Attributes()
	_, err := fmt.Printf("%s %q %q\n", e.Type, e.ID, summary) // quoted: it is strangers' text
	return err
}
