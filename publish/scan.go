package publish

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A Message is a stored record.
type Message struct {
	Stream   string
	Sequence uint64
	Stored   time.Time
	Body     []byte
}

// A visitor takes a message and its Nats-Msg-Id.
type visitor func(m Message, id string) error

// A span is a range of sequences, with both ends.
type span struct {
	from, to    uint64
	headersOnly bool
}

// shortSpan is as far as single reads are cheaper than a consumer.
const shortSpan = 32

var (
	errEnough     = errors.New("read far enough")
	errNoConsumer = errors.New("the broker refuses a consumer")
)

// scan visits every message of the span in order. A consumer brings the bulk;
// as it may run on a replica that lags, the leader says when there is no more.
func (s stream) scan(ctx context.Context, l *link, r span, visit visitor) error {
	for refused := false; r.from <= r.to; {
		msg, err := s.from(ctx, r.from)
		if err != nil || msg == nil || msg.Sequence > r.to {
			return err
		}
		if err := visit(s.message(msg), msgID(msg)); err != nil {
			return err
		}
		if r.from = msg.Sequence + 1; refused || r.from+shortSpan > r.to {
			continue
		}
		config := jetstream.OrderedConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: r.from, HeadersOnly: r.headersOnly,
		}
		err = s.consume(ctx, l, config, false, func(m Message, id string) error {
			if m.Sequence > r.to {
				return errEnough
			}
			r.from = m.Sequence + 1
			return visit(m, id)
		})
		// Single reads are slower, but no limit on consumers can stop them.
		refused = errors.Is(err, errNoConsumer)
		if err != nil && !refused && !errors.Is(err, errEnough) {
			return err
		}
	}
	return nil
}

func (s stream) message(msg *jetstream.RawStreamMsg) Message {
	return Message{Stream: s.CachedInfo().Config.Name, Sequence: msg.Sequence, Stored: msg.Time, Body: msg.Data}
}

// consume visits messages through a temporary consumer, until none is pending
// or, with follow, until there is an error.
func (s stream) consume(ctx context.Context, l *link, config jetstream.OrderedConsumerConfig, follow bool, visit visitor) error {
	config.MaxResetAttempts = 1 // nats.go's retries cannot be cancelled
	config.InactiveThreshold = time.Minute
	consumer, err := s.OrderedConsumer(ctx, config)
	if errorCode(err) != 0 {
		return fmt.Errorf("%w: %w", errNoConsumer, err)
	}
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if info := consumer.CachedInfo(); info != nil {
			_ = s.DeleteConsumer(ctx, info.Name) // the broker also removes it when idle
		}
	}()
	if !follow && consumer.CachedInfo().NumPending == 0 {
		return nil
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(4 * int(max(l.conn.MaxPayload(), 1<<20))))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	var opts []jetstream.NextOpt
	if !follow { // what was pending may expire
		opts = append(opts, jetstream.NextMaxWait(requestTimeout))
	}
	for {
		msg, err := messages.Next(opts...)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if errors.Is(err, nats.ErrTimeout) {
			if info, err := consumer.Info(ctx); err != nil || info.NumPending == 0 {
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
		m := Message{Stream: meta.Stream, Sequence: meta.Sequence.Stream, Stored: meta.Timestamp, Body: msg.Data()}
		if err := visit(m, msg.Headers().Get(jetstream.MsgIDHeader)); err != nil || !follow && meta.NumPending == 0 {
			return err
		}
	}
}
