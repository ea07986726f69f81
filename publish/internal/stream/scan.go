package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/publish/internal/conn"
)

// A Range selects the messages with sequences from First to Last, both included.
type Range struct {
	First, Last uint64
	// HeadersOnly allows Message.Body to be left out.
	HeadersOnly bool
}

// maxSingleReads is the number of messages up to which single reads are cheaper than a consumer.
const maxSingleReads = 32

var (
	errEndOfRange      = errors.New("reached the end of the range")
	errConsumerRefused = errors.New("the broker refuses a consumer")
)

// Scan visits every message of the range in order. A consumer delivers the
// bulk. It may run on a replica that lags, so only the leader is believed when
// it says that there is no more.
func (s *Stream) Scan(ctx context.Context, r Range, visit func(Message) error) error {
	next := r.First
	consumerAllowed := true
	for next <= r.Last {
		msg, err := s.AtOrAfter(ctx, next)
		if err != nil || msg == nil || msg.Sequence > r.Last {
			return err
		}
		if err := visit(*msg); err != nil {
			return err
		}
		next = msg.Sequence + 1
		if !consumerAllowed || next+maxSingleReads > r.Last {
			continue
		}

		config := jetstream.OrderedConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: next, HeadersOnly: r.HeadersOnly,
		}
		err = s.Consume(ctx, config, false, func(m Message) error {
			if m.Sequence > r.Last {
				return errEndOfRange
			}
			next = m.Sequence + 1
			return visit(m)
		})
		switch {
		case errors.Is(err, errConsumerRefused):
			consumerAllowed = false // single reads are slower, but no limit on consumers can stop them
		case err != nil && !errors.Is(err, errEndOfRange):
			return err
		}
	}
	return nil
}

// Consume visits messages through a temporary consumer until none is pending.
// With follow, it goes on until there is an error.
func (s *Stream) Consume(ctx context.Context, config jetstream.OrderedConsumerConfig, follow bool, visit func(Message) error) error {
	config.MaxResetAttempts = 1 // nats.go's retries cannot be cancelled
	config.InactiveThreshold = time.Minute
	consumer, err := s.handle.OrderedConsumer(ctx, config)
	if conn.ErrorCode(err) != 0 {
		return fmt.Errorf("%w: %w", errConsumerRefused, err)
	}
	if err != nil {
		return err
	}
	defer s.deleteConsumer(ctx, consumer)
	if !follow && consumer.CachedInfo().NumPending == 0 {
		return nil
	}

	messages, err := consumer.Messages(jetstream.PullMaxBytes(4 * int(max(s.conn.NATS.MaxPayload(), 1<<20))))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	var opts []jetstream.NextOpt
	if !follow { // a pending message may expire before it is delivered
		opts = append(opts, jetstream.NextMaxWait(conn.RequestTimeout))
	}
	for {
		msg, err := messages.Next(opts...)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if errors.Is(err, nats.ErrTimeout) {
			info, err := consumer.Info(ctx)
			if err != nil || info.NumPending == 0 {
				return err
			}
			continue
		}
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		err = visit(Message{
			Stream: meta.Stream, Sequence: meta.Sequence.Stream, Stored: meta.Timestamp,
			ID: msg.Headers().Get(jetstream.MsgIDHeader), Body: msg.Data(),
		})
		if err != nil || !follow && meta.NumPending == 0 {
			return err
		}
	}
}

func (s *Stream) deleteConsumer(ctx context.Context, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if info := consumer.CachedInfo(); info != nil {
		_ = s.handle.DeleteConsumer(ctx, info.Name) // the broker also removes it when idle
	}
}
