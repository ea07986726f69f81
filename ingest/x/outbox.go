package x

import (
	"sync"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

const (
	// A batch stops growing at either of these.
	maxAppendRecords = 2000
	maxAppendBytes   = 2 << 20
	// A batch of up to smallAppend bytes is not worth a goroutine, or its delay.
	smallAppend = 8 << 10
)

// An outbox is the group commit: it appends one batch while the next is being
// filled, so that neither the broker nor the decoder waits for the other.
type outbox struct {
	log               ingest.Log
	filling, inFlight recordBatch
	// result receives the outcome of the batch in flight. It is nil if there is none.
	result <-chan error
	// err is the log's first failure. After it, records are thrown away.
	err error
}

type recordBatch struct {
	records []ingest.Record
	// bodies is the memory behind the events' records.
	bodies []byte
	size   int
}

func (o *outbox) add(r ingest.Record) {
	o.filling.records = append(o.filling.records, r)
	o.filling.size += len(r.Body)
	switch {
	case r.Attachment != nil: // it points into the frame, which is about to be reused
		o.flush()
	case len(o.filling.records) == maxAppendRecords || o.filling.size >= maxAppendBytes:
		o.wait()
		o.send()
	}
}

func (o *outbox) addEvent(e *schema.XEvent) {
	b := &o.filling
	if b.bodies == nil { // if it grew in steps, the records would keep each step alive
		b.bodies = make([]byte, 0, maxAppendBytes+maxAppendBytes/16)
	}
	start := len(b.bodies)
	b.bodies = e.AppendJSON(b.bodies)
	o.add(ingest.Record{Type: e.Type, ID: e.ID, Body: b.bodies[start:], Time: e.Time})
}

// save stores all that was added, and then the checkpoint.
func (o *outbox) save(c ingest.Checkpoint) {
	o.flush()
	if o.err == nil {
		o.err = o.log.Save(c)
	}
}

// send starts to append all that is waiting, unless a batch is in flight.
func (o *outbox) send() {
	if o.result != nil || len(o.filling.records) == 0 {
		return
	}
	o.filling, o.inFlight = o.inFlight, o.filling
	records := o.inFlight.records
	switch {
	case o.err != nil:
		o.finish(o.err)
	case o.inFlight.size <= smallAppend:
		o.finish(o.log.Append(records, nil))
	default:
		o.result = o.appendInBackground(records)
	}
}

// appendInBackground returns once the records have left. To fill the next batch
// any sooner would take the CPU from a broker that is waiting for this one.
func (o *outbox) appendInBackground(records []ingest.Record) <-chan error {
	result := make(chan error, 1)
	left := make(chan struct{})
	sent := sync.OnceFunc(func() { close(left) })
	go func() {
		defer sent()
		result <- ingest.Contain(func() error { return o.log.Append(records, sent) })
	}()
	<-left
	return result
}

// finish takes the outcome of the batch in flight.
func (o *outbox) finish(err error) {
	clear(o.inFlight.records)
	o.inFlight = recordBatch{records: o.inFlight.records[:0], bodies: o.inFlight.bodies[:0]}
	o.result = nil
	o.err = err
}

// wait returns when no batch is in flight.
func (o *outbox) wait() {
	if o.result != nil {
		o.finish(<-o.result)
	}
}

// flush returns when all that was added is stored, or the log has failed.
func (o *outbox) flush() {
	o.wait()
	o.send()
	o.wait()
}
