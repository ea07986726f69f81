package erasure

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// A search feeds a finder from the broker. It reads each message once, however often it catches up.
type search struct {
	conn   *conn.Conn
	finder *finder
	// records is the source's stream and objects the object store's, as they were
	// when last read to their ends. objects is nil while there is no object store.
	records, objects *stream.Stream
}

// catchUp reads what was stored since its last call, and reports how far it has come in the stream of records.
func (s *search) catchUp(ctx context.Context, progress func(done, total uint64)) error {
	records, err := s.readNew(ctx, s.conn.Names.Stream(s.finder.origin.Kind), s.records, s.finder.observe, progress)
	if err != nil {
		return err
	}
	s.records = records
	objects, err := s.readNew(ctx, "OBJ_"+s.conn.Names.RejectedBucket(), s.objects, s.finder.objects.observe, func(_, _ uint64) {})
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	s.objects = objects
	return nil
}

// readNew reads a stream beyond its end as of earlier, which may be nil. It returns the stream as it is now.
func (s *search) readNew(
	ctx context.Context, name string, earlier *stream.Stream, observe func(stream.Message), progress func(done, total uint64),
) (*stream.Stream, error) {
	current, err := stream.Open(ctx, s.conn, name)
	if err != nil {
		return nil, s.conn.Explain("open stream "+name, err)
	}
	state := current.Info().State
	unread := stream.Range{First: max(state.FirstSeq, 1), Last: state.LastSeq}
	if earlier != nil {
		unread.First = earlier.Info().State.LastSeq + 1
	}
	err = current.Scan(ctx, unread, func(m stream.Message) error {
		observe(m)
		progress(m.Sequence-unread.First+1, unread.Last-unread.First+1)
		return nil
	})
	if err != nil {
		return nil, s.conn.Explain("read stream "+name, err)
	}
	return current, nil
}

// findings returns what the messages that were read have of the target.
func (s *search) findings(ctx context.Context) (findings, error) {
	err := s.finder.complete(func(sequences []uint64) error {
		return s.records.Pick(ctx, sequences, func(m stream.Message) error {
			s.finder.examine(m)
			return nil
		})
	})
	if err != nil {
		return findings{}, s.conn.Explain("read stream "+s.records.Name(), err)
	}
	return s.finder.findings(), nil
}
