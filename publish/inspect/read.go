package inspect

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
	"github.com/feedgate/feedgate/publish/internal/attachment"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// A Message is a stored record.
type Message = stream.Message

// A Query selects stored records.
type Query struct {
	// Subject selects records by their subject or their type. It may have
	// wildcards, and has no prefix. Empty means all.
	Subject string
	// Since is the earliest time of storing. Zero means all history.
	Since time.Time
	// Follow goes on with new records until the context ends.
	Follow bool
}

// Read calls each for the records that q selects, one call at a time, and in
// order within a stream.
func (in *Inspector) Read(ctx context.Context, q Query, each func(Message) error) error {
	subject := cmp.Or(q.Subject, ">")
	if !server.IsValidSubject(subject) {
		return fmt.Errorf("%q is not a subject: try x.> or discourse.post", subject)
	}
	kinds, err := in.kindsToRead(ctx, subject)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	if !q.Follow {
		group.SetLimit(1)
	}
	var oneAtATime sync.Mutex
	for _, kind := range kinds {
		group.Go(func() error {
			return in.read(ctx, newFilter(kind, subject), q, func(m Message) error {
				oneAtATime.Lock()
				defer oneAtATime.Unlock()
				return each(m)
			})
		})
	}
	return group.Wait()
}

// kindsToRead lists the kinds whose stream exists and can hold the subject. A
// deployment has no stream for a kind of source that it does not use.
func (in *Inspector) kindsToRead(ctx context.Context, subject string) ([]schema.Kind, error) {
	var kinds []schema.Kind
	whyNone := fmt.Errorf("no record has the subject %q: try x.> or discourse.post, without the prefix", subject)
	for _, kind := range schema.Kinds() {
		if !server.SubjectsCollide(subject, kind.Subjects()) {
			continue
		}
		switch _, err := in.openStream(ctx, kind); {
		case errors.Is(err, jetstream.ErrStreamNotFound):
			whyNone = err
		case err != nil:
			return nil, err
		default:
			kinds = append(kinds, kind)
		}
	}
	if len(kinds) == 0 {
		return nil, whyNone
	}
	return kinds, nil
}

func (in *Inspector) read(ctx context.Context, f filter, q Query, each func(Message) error) error {
	s, err := in.openStream(ctx, f.kind)
	if err != nil {
		return err
	}
	prefix := s.Conn().Names.Subject("")
	var filters []string
	for _, subject := range f.serverSubjects() {
		filters = append(filters, prefix+subject)
	}
	config := jetstream.OrderedConsumerConfig{FilterSubjects: filters}
	if !q.Since.IsZero() {
		config.DeliverPolicy = jetstream.DeliverByStartTimePolicy
		config.OptStartTime = &q.Since
	}
	for {
		var callerErr error
		err := s.Consume(ctx, config, q.Follow, func(m Message) error {
			// A retry goes on after this message.
			config = jetstream.OrderedConsumerConfig{
				FilterSubjects: filters, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: m.Sequence + 1,
			}
			if f.matches(strings.TrimPrefix(m.Subject, prefix), m.Source()) {
				callerErr = each(m)
			}
			return callerErr
		})
		if err == nil || callerErr != nil || ctx.Err() != nil {
			return err
		}
		err = s.Conn().Explain("read stream "+s.Name(), err)
		if conn.IsSetupError(err) || !q.Follow {
			return err
		}
		in.opts.Log.Warn("trying again", "error", err)
		if err := retry.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

// Get returns one stored record.
func (in *Inspector) Get(ctx context.Context, kind schema.Kind, sequence uint64) (Message, error) {
	s, err := in.openStream(ctx, kind)
	if err != nil {
		return Message{}, err
	}
	msg, err := s.At(ctx, sequence)
	if msg == nil {
		return Message{}, fmt.Errorf("read record %d of stream %s: %w", sequence, s.Name(), cmp.Or[error](err, jetstream.ErrMsgNotFound))
	}
	return *msg, nil
}

// Attachment returns the bytes that a rejected record names.
func (in *Inspector) Attachment(ctx context.Context, object string) ([]byte, error) {
	c, err := in.opts.Dialer.Conn()
	if err != nil {
		return nil, err
	}
	return attachment.Get(ctx, c, object)
}
