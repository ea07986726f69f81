package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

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

// maxPull is the number of messages that a consumer is asked for at once.
const maxPull = 4096

// minPullBytes keeps the broker sending while the reader works. Eight readers at once
// still stay well below the 64 MiB at which the server cuts a connection off.
const minPullBytes = 4 << 20

var (
	errEndOfRange      = errors.New("reached the end of the range")
	errStalled         = errors.New("the broker has messages for the consumer, and delivers none")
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
		err = s.consume(ctx, config, false, r.Last-next+1, func(m Message) error {
			if m.Sequence > r.Last {
				return errEndOfRange
			}
			next = m.Sequence + 1
			if err := visit(m); err != nil || m.Sequence < r.Last {
				return err
			}
			return errEndOfRange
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

// Pick visits the messages with these sequences, which must ascend. It passes over those that are gone.
func (s *Stream) Pick(ctx context.Context, sequences []uint64, visit func(Message) error) error {
	const readsInFlight = 8
	for chunk := range slices.Chunk(sequences, readsInFlight) {
		messages := make([]*Message, len(chunk))
		var group errgroup.Group
		for i, sequence := range chunk {
			group.Go(func() (err error) {
				messages[i], err = s.At(ctx, sequence)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for _, msg := range messages {
			if msg == nil {
				continue
			}
			if err := visit(*msg); err != nil {
				return err
			}
		}
	}
	return nil
}

// Consume visits messages through a temporary consumer until none is pending.
// With follow, it goes on until there is an error.
func (s *Stream) Consume(ctx context.Context, config jetstream.OrderedConsumerConfig, follow bool, visit func(Message) error) error {
	return s.consume(ctx, config, follow, math.MaxInt, visit)
}

// consume is Consume for a visitor that ends the reading within limit messages. The broker sends no more than that.
func (s *Stream) consume(ctx context.Context, config jetstream.OrderedConsumerConfig, follow bool, limit uint64, visit func(Message) error) error {
	// A cluster can lose the first pull for a new consumer, which then waits for ever.
	const maxStalls = 3
	for stalls := 1; ; stalls++ {
		err := s.consumeOnce(ctx, config, follow, limit, func(m Message) error {
			stalls = 1
			config.DeliverPolicy = jetstream.DeliverByStartSequencePolicy
			config.OptStartSeq = m.Sequence + 1
			config.OptStartTime = nil
			return visit(m)
		})
		if !errors.Is(err, errStalled) || stalls == maxStalls {
			return err
		}
	}
}

func (s *Stream) consumeOnce(ctx context.Context, config jetstream.OrderedConsumerConfig, follow bool, limit uint64, visit func(Message) error) error {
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

	// A server refuses a pull beyond its max_request_batch, and nats.go would wait for ever.
	pull := min(maxPull, cmp.Or(consumer.CachedInfo().Config.MaxRequestBatch, maxPull))
	pullBytes := max(2*int(s.conn.NATS.MaxPayload()), minPullBytes)
	messages, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(pull, pullBytes), jetstream.StopAfter(int(min(limit, math.MaxInt))))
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
			return errStalled
		}
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		err = visit(Message{
			Stream: meta.Stream, Sequence: meta.Sequence.Stream, Stored: meta.Timestamp, Subject: msg.Subject(),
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
