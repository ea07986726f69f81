package appender

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// A batch stays far below the broker's ingest queue, so it needs no flow control.
const (
	MaxBatch      = 2000
	maxBatchBytes = 4 << 20
)

// A batch is the records of one exchange with the broker.
type batch struct {
	records []ingest.Record
	// after is the stream sequence that the first record must follow.
	after   uint64
	subject func(*ingest.Record) string
	// id returns the Nats-Msg-Id of records[i].
	id func(i int) string
}

// firstBatch returns the first records, as many as go in one batch.
func firstBatch(records []ingest.Record) []ingest.Record {
	size := 0
	for i := range records {
		size += len(records[i].Body)
		if i == MaxBatch || i > 0 && size > maxBatchBytes {
			return records[:i]
		}
	}
	return records
}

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
	// msg is reused. Its header holds the two slices below.
	msg              nats.Msg
	id, expectedLast []string
}

func (w *wire) open(c *nats.Conn) error {
	inbox := c.NewInbox()
	replies := make(chan *nats.Msg, 8*MaxBatch) // with room for the replies of plain subscribers
	if _, err := c.ChanSubscribe(inbox+".>", replies); err != nil {
		return fmt.Errorf("subscribe to acknowledgements: %w", err)
	}
	*w = wire{conn: c, inbox: inbox, replies: replies, timeout: time.NewTimer(0), id: []string{""}, expectedLast: []string{""}}
	w.msg.Header = nats.Header{
		"Content-Type":                  {schema.ContentType},
		jetstream.MsgIDHeader:           w.id,
		jetstream.ExpectedLastSeqHeader: w.expectedLast,
	}
	return nil
}

// send publishes one record as a plain message, and more as a fast-ingest batch
// that ends at its first failure. Each message names the sequence that it
// expects, so the ack's sequence tells how many were stored. An ack with an
// Error means that none was. With an error, the number is unknown.
func (w *wire) send(ctx context.Context, s *stream.Stream, b batch, sent func()) (ack, error) {
	if w.conn != s.Conn().NATS {
		if err := w.open(s.Conn().NATS); err != nil {
			return ack{}, err
		}
	}
	e := exchange{stream: s.Name(), inbox: w.inbox + "." + nuid.Next(), size: len(b.records)}
	for i := range b.records {
		for len(w.replies) > 0 { // the broker may have ended the batch already
			answer, final, err := e.parse(<-w.replies)
			if final {
				return answer, err
			}
		}
		w.msg.Subject = b.subject(&b.records[i])
		w.msg.Reply = e.replySubject(i)
		w.msg.Data = b.records[i].Body
		w.id[0] = b.id(i)
		w.expectedLast[0] = strconv.FormatUint(b.after+uint64(i), 10)
		if err := w.conn.PublishMsg(&w.msg); err != nil {
			return ack{}, err
		}
	}
	w.msg.Data = nil
	if sent != nil {
		sent()
	}
	return w.await(ctx, e)
}

func (w *wire) await(ctx context.Context, e exchange) (ack, error) {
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
			return ack{}, fmt.Errorf("no acknowledgement in %s", conn.RequestTimeout)
		case <-ctx.Done():
			return ack{}, context.Cause(ctx)
		}
	}
}

// An exchange names the reply subjects of one batch, and recognises its answer.
type exchange struct {
	stream string
	// inbox starts every reply subject of the batch, and of no other.
	inbox string
	size  int
}

// replySubject returns the reply subject of message i. Fast ingest takes its
// instructions from there: <inbox>.<flow>.<gap mode>.<number>.<operation>.$FI.
func (e exchange) replySubject(i int) string {
	const start, add, commit = "0", "1", "2"
	operation := add
	switch {
	case e.size == 1:
		return e.inbox
	case i == 0:
		operation = start
	case i == e.size-1:
		operation = commit
	}
	return e.inbox + ".500.fail." + strconv.Itoa(i+1) + "." + operation + ".$FI"
}

// parse reports whether a reply is the batch's final answer. Flow control, the
// replies of plain subscribers and the answers to earlier batches are not.
func (e exchange) parse(reply *nats.Msg) (answer ack, final bool, err error) {
	if !strings.HasPrefix(reply.Subject, e.inbox) {
		return ack{}, false, nil
	}
	if len(reply.Data) == 0 && reply.Header.Get("Status") == "503" {
		return ack{}, true, jetstream.ErrNoStreamResponse
	}
	if json.Unmarshal(reply.Data, &answer) != nil || answer.Stream != e.stream {
		return ack{}, false, nil
	}
	if answer.Error != nil && reply.Subject != e.replySubject(0) { // earlier messages may be stored
		return ack{}, true, answer.Error
	}
	return answer, true, nil
}
