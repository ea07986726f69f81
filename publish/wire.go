package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

// A batch stays far below the broker's ingest queue, so it needs no flow control.
const (
	maxBatch      = 2000
	maxBatchBytes = 4 << 20
)

// The operations of a fast-ingest batch, which end its reply subjects.
const (
	opStart  = ".0.$FI"
	opAppend = ".1.$FI"
	opCommit = ".2.$FI"
)

// A wire sends records and waits for the stream's answer.
//
// It reads the answers itself. The client libraries take a plain subscriber's
// stray reply for the broker's, and jetstreamext loses the count of a batch
// that was cut short and waits a round trip after a batch's first message.
type wire struct {
	stream, prefix string

	inbox   string
	replies chan *nats.Msg
	timeout *time.Timer
	msg     nats.Msg // reused, with the two header values below
	id, seq []string
}

// An ack is the broker's last word on a message or a batch.
type ack struct {
	Stream    string              `json:"stream"`
	Sequence  uint64              `json:"seq"`
	Duplicate bool                `json:"duplicate"`
	Error     *jetstream.APIError `json:"error"`
}

func (w *wire) open(conn *nats.Conn) error {
	inbox, replies := conn.NewInbox(), make(chan *nats.Msg, 8*maxBatch) // with room for strays
	if _, err := conn.ChanSubscribe(inbox+".>", replies); err != nil {
		return fmt.Errorf("subscribe to acknowledgements: %w", err)
	}
	w.inbox, w.replies, w.timeout = inbox, replies, time.NewTimer(0)
	w.id, w.seq = []string{""}, []string{""}
	w.msg.Header = nats.Header{
		"Content-Type":                  {schema.ContentType},
		jetstream.MsgIDHeader:           w.id,
		jetstream.ExpectedLastSeqHeader: w.seq,
	}
	return nil
}

// send publishes records to follow the sequence last: one as a plain message,
// more as a fast-ingest batch that ends at its first failure. Each message
// names the sequence that it expects, so the ack's sequence tells how many
// were stored. An ack with an Error means none; an error means unknown.
func (w *wire) send(ctx context.Context, conn *nats.Conn, last uint64, records []ingest.Record, id func(int) string, sent func()) (ack, error) {
	if w.replies == nil {
		if err := w.open(conn); err != nil {
			return ack{}, err
		}
	}
	round := w.inbox + "." + nuid.Next()
	batch := round + ".500.fail."
	first := round
	if len(records) > 1 {
		first = batch + "1" + opStart
	}
	for i := range records {
		for len(w.replies) > 0 { // the batch may be over already
			if a, final, err := w.read(<-w.replies, round, first); final {
				return a, err
			}
		}
		switch i {
		case 0:
			w.msg.Reply = first
		case len(records) - 1:
			w.msg.Reply = batch + strconv.Itoa(i+1) + opCommit
		default:
			w.msg.Reply = batch + strconv.Itoa(i+1) + opAppend
		}
		w.msg.Subject, w.msg.Data = w.prefix+records[i].Type, records[i].Body
		w.id[0], w.seq[0] = id(i), strconv.FormatUint(last+uint64(i), 10)
		if err := conn.PublishMsg(&w.msg); err != nil {
			return ack{}, err
		}
	}
	w.msg.Data = nil
	if sent != nil {
		sent()
	}

	w.timeout.Reset(requestTimeout)
	defer w.timeout.Stop()
	for {
		select {
		case reply := <-w.replies:
			if a, final, err := w.read(reply, round, first); final {
				return a, err
			}
		case <-w.timeout.C:
			return ack{}, errors.New("no acknowledgement in " + requestTimeout.String())
		case <-ctx.Done():
			return ack{}, context.Cause(ctx)
		}
	}
}

// read passes over flow control, strays and the replies of earlier rounds.
func (w *wire) read(reply *nats.Msg, round, first string) (a ack, final bool, err error) {
	switch {
	case !strings.HasPrefix(reply.Subject, round):
		return ack{}, false, nil
	case len(reply.Data) == 0 && reply.Header.Get("Status") == "503":
		return ack{}, true, jetstream.ErrNoStreamResponse
	case json.Unmarshal(reply.Data, &a) != nil || a.Stream != w.stream:
		return ack{}, false, nil
	case a.Error != nil && reply.Subject != first:
		return ack{}, true, a.Error
	}
	return a, true, nil
}

// batchOf returns the first records, as many as go in one batch.
func batchOf(records []ingest.Record) []ingest.Record {
	size := 0
	for i := range records {
		if size += len(records[i].Body); i == maxBatch || i > 0 && size > maxBatchBytes {
			return records[:i]
		}
	}
	return records
}
