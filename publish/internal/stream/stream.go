// Package stream reads JetStream streams and KV buckets. Single reads go to the
// stream's leader, because a replica can lag behind writes that were acknowledged.
package stream

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/publish/internal/conn"
)

// A Stream reads one stream. It is safe for concurrent use.
type Stream struct {
	conn   *conn.Conn
	handle jetstream.Stream
}

// A Message is a stored record.
type Message struct {
	Stream   string
	Sequence uint64
	Stored   time.Time
	Subject  string
	// ID is the Nats-Msg-Id header.
	ID   string
	Body []byte
}

// Source returns the source attribute that starts the message's id, or "" if feedgate did not write it.
func (m Message) Source() string {
	rest, rooted := strings.CutPrefix(m.ID, "/")
	kind, rest, _ := strings.Cut(rest, "/")
	name, _, hasID := strings.Cut(rest, "/")
	if !rooted || !hasID {
		return ""
	}
	return m.ID[:len("/")+len(kind)+len("/")+len(name)]
}

// IsFrom reports whether the message's id has this source attribute, such as /x/main.
func (m Message) IsFrom(source string) bool { return m.Source() == source }

// OnlyFrom returns a visitor that passes one source's records on to visit.
func OnlyFrom(source string, visit func(Message) error) func(Message) error {
	return func(m Message) error {
		if !m.IsFrom(source) {
			return nil
		}
		return visit(m)
	}
}

// A Mark is a source's place in its stream. Checkpoints store it.
type Mark struct {
	// Sequence and ID are those of the source's last record.
	Sequence uint64 `json:"sequence"`
	ID       string `json:"id,omitzero"`
	// Through is the sequence after which recovery starts to read. The source
	// has no record between Sequence and Through.
	Through uint64 `json:"through"`
}

// Open asks the broker about a stream. The error is [jetstream.ErrStreamNotFound] if it is missing.
func Open(ctx context.Context, c *conn.Conn, name string) (*Stream, error) {
	handle, err := c.JS.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	// nats.go reads from any replica if its cached config allows direct gets,
	// and has no option to ask the leader.
	handle.CachedInfo().Config.AllowDirect = false
	return &Stream{conn: c, handle: handle}, nil
}

// Reopen returns a Stream whose Info is up to date.
func (s *Stream) Reopen(ctx context.Context) (*Stream, error) { return Open(ctx, s.conn, s.Name()) }

// Name is the stream's name.
func (s *Stream) Name() string { return s.Info().Config.Name }

// Conn is the connection that the stream was opened on.
func (s *Stream) Conn() *conn.Conn { return s.conn }

// Info describes the stream as it was when it was opened.
func (s *Stream) Info() *jetstream.StreamInfo { return s.handle.CachedInfo() }

// Consumers lists the stream's consumers.
func (s *Stream) Consumers(ctx context.Context) jetstream.ConsumerInfoLister {
	return s.handle.ListConsumers(ctx)
}

// At returns the message with this sequence, or nil.
func (s *Stream) At(ctx context.Context, sequence uint64) (*Message, error) {
	return s.get(ctx, sequence)
}

// AtOrAfter returns the first message from this sequence on, or nil.
func (s *Stream) AtOrAfter(ctx context.Context, sequence uint64) (*Message, error) {
	return s.FirstOn(ctx, ">", sequence)
}

// FirstOn returns the first message from this sequence on that matches a filter, or nil.
func (s *Stream) FirstOn(ctx context.Context, filter string, sequence uint64) (*Message, error) {
	return s.get(ctx, sequence, jetstream.WithGetMsgSubject(filter))
}

// SecureDelete has the broker remove a message, and overwrite it on disk.
func (s *Stream) SecureDelete(ctx context.Context, sequence uint64) error {
	return s.handle.SecureDeleteMsg(ctx, sequence)
}

// FirstSince returns a sequence from which on all messages were stored after t,
// and before which none was.
func (s *Stream) FirstSince(ctx context.Context, t time.Time) (uint64, error) {
	state := s.Info().State
	low, high := max(state.FirstSeq, 1), state.LastSeq+1
	if !state.LastTime.After(t) {
		return high, nil
	}
	for low < high {
		middle := low + (high-low)/2
		msg, err := s.AtOrAfter(ctx, middle)
		if err != nil {
			return 0, err
		}
		if msg == nil || msg.Stored.After(t) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low, nil
}

// ExplainWrite adds the cause to the error of a write to the stream, where it can tell.
func (s *Stream) ExplainWrite(ctx context.Context, err error) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return conn.ExplainRefusal(s.Name(), err)
	}
	// nats-server answers a write with silence if the user lacks the permission, or if its disk has failed.
	if denied := s.conn.Explain("write to stream "+s.Name(), err); conn.IsSetupError(denied) {
		return denied
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if _, infoErr := s.Reopen(ctx); infoErr != nil {
		return err
	}
	return fmt.Errorf("stream %s: %w", s.Name(), conn.ErrWritesIgnored)
}

func (s *Stream) get(ctx context.Context, sequence uint64, opts ...jetstream.GetMsgOpt) (*Message, error) {
	raw, err := s.handle.GetMsg(ctx, sequence, opts...)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &Message{
		Stream: s.Name(), Sequence: raw.Sequence, Stored: raw.Time, Subject: raw.Subject,
		ID: raw.Header.Get(jetstream.MsgIDHeader), Body: raw.Data,
	}, nil
}

// HeaderRoom is the part of a message that is kept free for its headers.
const HeaderRoom = 1 << 10

// MaxBody is the length of the longest body that the server and the stream accept.
func (s *Stream) MaxBody() int {
	config := s.Info().Config
	room := s.conn.NATS.MaxPayload()
	for _, limit := range []int64{int64(config.MaxMsgSize), config.MaxBytes} {
		if limit > 0 {
			room = min(room, limit)
		}
	}
	return int(room) - HeaderRoom
}
