package x

import (
	"sync"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

// An append of up to inlineAppend bytes is not worth a goroutine, or its delay.
const inlineAppend = 8 << 10

// An outbox is the group commit: it appends one batch while the next is being
// filled, so that neither the broker nor the decoder waits for the other.
type outbox struct {
	log ingest.Log
	// filling and inFlight are nil while they would be empty.
	filling, inFlight *batch
	// result receives the outcome of the batch in flight. It is nil if there is none.
	result <-chan error
	// err is the log's first failure. After it, records are thrown away.
	err error
}

func (o *outbox) add(r ingest.Record) {
	o.batchToFill().add(r)
	if r.Attachment != nil { // it points into the frame, which is about to be reused
		o.flush()
	}
	o.sendIfFull()
}

func (o *outbox) addEvent(e *schema.XEvent) {
	o.batchToFill().addEvent(e, false)
	o.sendIfFull()
}

func (o *outbox) addLateEvent(e *schema.XEvent) {
	o.batchToFill().addEvent(e, true)
	o.sendIfFull()
}

func (o *outbox) batchToFill() *batch {
	if o.filling == nil {
		o.filling = takeBatch()
	}
	return o.filling
}

func (o *outbox) sendIfFull() {
	if o.filling != nil && o.filling.full() {
		o.wait()
		o.send()
	}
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
	if o.result != nil || o.filling == nil {
		return
	}
	o.inFlight = o.filling
	o.filling = nil
	records := o.inFlight.records
	switch {
	case o.err != nil:
		o.finish(o.err)
	case o.inFlight.size <= inlineAppend:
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
	o.inFlight.release()
	o.inFlight = nil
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
