package appender

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// An ack is the broker's final answer to a message or a batch.
type ack struct {
	Stream    string              `json:"stream"`
	Sequence  uint64              `json:"seq"`
	Duplicate bool                `json:"duplicate"`
	Error     *jetstream.APIError `json:"error"`
}

func (a ack) isDuplicate() bool {
	return a.Duplicate || a.Error != nil && a.Error.ErrorCode == conn.CodeDuplicatePending
}

// actualLast returns the stream's last sequence, if the message expected another.
func (a ack) actualLast() (last uint64, ok bool) {
	if a.Error == nil || a.Error.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequence {
		return 0, false
	}
	_, err := fmt.Sscanf(a.Error.Description, "wrong last sequence: %d", &last)
	return last, err == nil
}

// A wire sends batches and waits for the stream's answers.
//
// It reads the answers itself, for three reasons. The client libraries mistake
// a plain subscriber's reply for the broker's. jetstreamext loses the count of a
// batch that was cut short. It also waits a round trip after a batch's first message.
type wire struct {
	conn    *nats.Conn
	inbox   string
	replies chan *nats.Msg
	timeout *time.Timer
}

func (w *wire) open(c *nats.Conn) error {
	inbox := c.NewInbox()
	replies := make(chan *nats.Msg, 8*MaxBatch) // with room for the replies of plain subscribers
	if _, err := c.ChanSubscribe(inbox+".>", replies); err != nil {
		return fmt.Errorf("subscribe to acknowledgements: %w", err)
	}
	*w = wire{conn: c, inbox: inbox, replies: replies, timeout: time.NewTimer(0)}
	return nil
}

// send publishes a batch. The ack's sequence tells how many of its records were
// stored. An ack with an Error means that none was. With an error, the number is unknown.
func (w *wire) send(ctx context.Context, s *stream.Stream, b batch, sent func()) (ack, error) {
	if w.conn != s.Conn().NATS {
		if err := w.open(s.Conn().NATS); err != nil {
			return ack{}, err
		}
	}
	e := newExchange(s.Name(), w.inbox, b)
	for i := range b.records {
		for len(w.replies) > 0 { // the broker may have ended the batch already
			answer, final, err := e.parse(<-w.replies)
			if final {
				return answer, err
			}
		}
		if err := w.conn.PublishMsg(e.message(i)); err != nil {
			return ack{}, err
		}
	}
	if sent != nil {
		sent()
	}
	return w.await(ctx, e)
}

func (w *wire) await(ctx context.Context, e *exchange) (ack, error) {
	w.timeout.Reset(conn.RequestTimeout)
	defer w.timeout.Stop()
	for {
		select {
		case reply := <-w.replies:
			answer, final, err := e.parse(reply)
			if final {
				return answer, err
			}
		case <-w.timeout.C:
			return ack{}, fmt.Errorf("no acknowledgement in %s: %w", conn.RequestTimeout, context.DeadlineExceeded)
		case <-ctx.Done():
			return ack{}, context.Cause(ctx)
		}
	}
}
