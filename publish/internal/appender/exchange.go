package appender

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/feedgate/feedgate/schema"
)

// The headers of an atomic batch.
const (
	batchIDHeader       = "Nats-Batch-Id"
	batchSequenceHeader = "Nats-Batch-Sequence"
	batchCommitHeader   = "Nats-Batch-Commit"
)

// fastIngestMode asks for flow control every 500 messages, and for a batch that ends at its first failure.
const fastIngestMode = "500.fail."

// An exchange turns one batch into messages, and recognises the broker's answer.
//
// A lone record is a plain message. More are an atomic batch, or else a
// fast-ingest batch, which ends at its first failure.
type exchange struct {
	stream string
	// inbox ends in a dot. It starts every reply subject of the batch, and of no other.
	inbox string
	batch batch

	// msg is reused for every message. Its header refers to the arrays below.
	msg                        nats.Msg
	id, expectedLast, position [1]string
}

func newExchange(stream, inbox string, b batch) *exchange {
	// The broker knows a fast-ingest batch by the inbox's last token alone. It would
	// mix up the batches of two processes with the same id, and acknowledge the wrong records.
	batchID := nuid.Next()
	e := &exchange{stream: stream, inbox: inbox + "." + batchID + ".", batch: b}
	e.msg.Header = nats.Header{
		"Content-Type":                  {schema.ContentType},
		jetstream.MsgIDHeader:           e.id[:],
		jetstream.ExpectedLastSeqHeader: e.expectedLast[:],
	}
	if b.atomic {
		e.msg.Header[batchIDHeader] = []string{batchID}
		e.msg.Header[batchSequenceHeader] = e.position[:]
	}
	return e
}

// message returns message i, which is valid until the next call. Call it in order.
func (e *exchange) message(i int) *nats.Msg {
	b := &e.batch
	e.msg.Subject = b.subject(&b.records[i])
	e.msg.Reply = e.replySubject(i)
	e.msg.Data = b.records[i].Body
	e.id[0] = b.id(i)
	if !b.atomic || i == 0 {
		// Other writers can come between the messages of a fast-ingest batch, so each needs this.
		e.expectedLast[0] = strconv.FormatUint(b.after+b.skew+uint64(i), 10)
	}
	if b.atomic {
		e.position[0] = strconv.Itoa(i + 1)
		if i == 1 { // the server allows it only on the first
			delete(e.msg.Header, jetstream.ExpectedLastSeqHeader)
		}
		if i == len(b.records)-1 {
			e.msg.Header[batchCommitHeader] = []string{"1"}
		}
	}
	return &e.msg
}

// replySubject returns the reply subject of message i. Fast ingest takes its
// instructions from there: <inbox>.<flow>.<gap mode>.<number>.<operation>.$FI.
func (e *exchange) replySubject(i int) string {
	const start, add, commit = ".0.$FI", ".1.$FI", ".2.$FI"
	last := len(e.batch.records) - 1
	if e.batch.atomic || last == 0 {
		if i == 0 || i == last {
			return e.inbox + "ack"
		}
		return ""
	}
	operation := add
	switch i {
	case 0:
		operation = start
	case last:
		operation = commit
	}
	var number [20]byte
	return e.inbox + fastIngestMode + string(strconv.AppendInt(number[:0], int64(i+1), 10)) + operation
}

// parse reports whether a reply is the batch's final answer. Flow control, the
// replies of plain subscribers and the answers to earlier batches are not.
func (e *exchange) parse(reply *nats.Msg) (answer ack, final bool, err error) {
	if !strings.HasPrefix(reply.Subject, e.inbox) {
		return ack{}, false, nil
	}
	if len(reply.Data) == 0 && reply.Header.Get("Status") == "503" {
		return ack{}, true, jetstream.ErrNoStreamResponse
	}
	if json.Unmarshal(reply.Data, &answer) != nil || answer.Stream != e.stream {
		return ack{}, false, nil
	}
	if answer.Error != nil && reply.Subject != e.replySubject(0) {
		return ack{}, true, cutShortError{refusal: answer.Error, before: e.indexOf(reply.Subject)}
	}
	return answer, true, nil
}

// indexOf returns which message of a fast-ingest batch has this reply subject.
func (e *exchange) indexOf(replySubject string) int {
	number, _, _ := strings.Cut(strings.TrimPrefix(replySubject, e.inbox+fastIngestMode), ".")
	n, _ := strconv.Atoi(number) // zero for a subject that is not ours, which the caller rejects
	return n - 1
}

// A cutShortError means that the broker refused a message in the middle of a
// fast-ingest batch, and did not say how many of the earlier ones it stored.
type cutShortError struct {
	refusal *jetstream.APIError
	// before is the number of messages before the refused one.
	before int
}

func (e cutShortError) Error() string { return "the batch was cut short: " + e.refusal.Error() }
