package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/schema"
)

// A Query selects stored records.
type Query struct {
	// Subject may have wildcards, and has no prefix. Empty means all.
	Subject string
	// Since is the earliest time of storing. Zero means all history.
	Since time.Time
	// Follow goes on with new records until the context ends.
	Follow bool
}

// Read calls each for the records that q selects, one call at a time, and in
// order within a stream.
func (b *Broker) Read(ctx context.Context, q Query, each func(Message) error) error {
	subject := cmp.Or(q.Subject, ">")
	if !server.IsValidSubject(subject) {
		return fmt.Errorf("%q is not a subject: try x.> or discourse.post", subject)
	}
	group, ctx := errgroup.WithContext(ctx)
	if !q.Follow {
		group.SetLimit(1)
	}
	var oneAtATime sync.Mutex
	matched := false
	for _, kind := range schema.Kinds() {
		if !server.SubjectsCollide(subject, kind.Subjects()) {
			continue
		}
		matched = true
		filter := kind.Subjects()
		if _, rest, ok := strings.Cut(subject, "."); ok {
			filter = string(kind) + "." + rest
		}
		group.Go(func() error {
			return b.read(ctx, kind, filter, q, func(m Message) error {
				oneAtATime.Lock()
				defer oneAtATime.Unlock()
				return each(m)
			})
		})
	}
	if !matched {
		return fmt.Errorf("no record has the subject %q: try x.> or discourse.post, without the prefix", subject)
	}
	return group.Wait()
}

func (b *Broker) read(ctx context.Context, kind schema.Kind, filter string, q Query, each func(Message) error) error {
	l, s, err := b.existingStream(ctx, kind)
	if err != nil {
		return err
	}
	config := jetstream.OrderedConsumerConfig{FilterSubjects: []string{b.opts.NATS.subject(filter)}}
	if !q.Since.IsZero() {
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &q.Since
	}
	for {
		var refused error
		err := s.consume(ctx, l, config, q.Follow, func(m Message, _ string) error {
			config.DeliverPolicy, config.OptStartSeq, config.OptStartTime = jetstream.DeliverByStartSequencePolicy, m.Sequence+1, nil
			refused = each(m)
			return refused
		})
		if err == nil || refused != nil || ctx.Err() != nil {
			return err
		}
		err = l.explain("read stream "+b.opts.NATS.streamName(kind), err)
		if _, final := errors.AsType[setupError](err); final || !q.Follow {
			return err
		}
		b.opts.Log.Warn("trying again", "error", err)
		if err := retry.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

// Get returns one stored record.
func (b *Broker) Get(ctx context.Context, kind schema.Kind, sequence uint64) (Message, error) {
	_, s, err := b.existingStream(ctx, kind)
	if err != nil {
		return Message{}, err
	}
	msg, err := s.GetMsg(ctx, sequence)
	if err != nil {
		return Message{}, fmt.Errorf("read record %d of stream %s: %w", sequence, b.opts.NATS.streamName(kind), err)
	}
	return s.message(msg), nil
}

func (b *Broker) existingStream(ctx context.Context, kind schema.Kind) (*link, stream, error) {
	l, err := b.connected()
	if err != nil {
		return nil, stream{}, err
	}
	name := b.opts.NATS.streamName(kind)
	s, err := openStream(ctx, l, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, stream{}, fmt.Errorf("open stream %s: %w: `feedgate run` creates it; if that has run, check nats.prefix", name, err)
	}
	if err != nil {
		return nil, stream{}, l.explain("open stream "+name, err)
	}
	return l, s, nil
}
