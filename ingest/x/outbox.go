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
// filled, so that neither the broker nor the normaliser waits for the other.
type outbox struct {
	log             ingest.Log
	filling, flying recordBatch
	// landed has the outcome of the batch in flight. It is nil if there is none.
	landed <-chan error
	// err is the log's first failure.
	err error
}

type recordBatch struct {
	records []ingest.Record
	bodies  []byte
	size    int
}

func (o *outbox) add(r ingest.Record) {
	o.filling.records = append(o.filling.records, r)
	o.filling.size += len(r.Body)
	if r.Attachment != nil { // it points into the frame
		o.flush()
	} else if len(o.filling.records) == maxAppendRecords || o.filling.size >= maxAppendBytes {
		o.wait()
		o.send()
	}
}

func (o *outbox) addEvent(e *schema.XEvent) {
	b := &o.filling
	if b.bodies == nil { // growing it in steps would leave each step behind, held by its records
		b.bodies = make([]byte, 0, maxAppendBytes+maxAppendBytes/16)
	}
	start := len(b.bodies)
	b.bodies = e.AppendJSON(b.bodies)
	o.add(ingest.Record{Type: e.Type, ID: e.ID, Body: b.bodies[start:], Time: e.Time})
}

// send starts to append all that is waiting, unless a batch is in flight.
func (o *outbox) send() {
	if o.landed != nil || len(o.filling.records) == 0 {
		return
	}
	o.filling, o.flying = o.flying, o.filling
	switch records := o.flying.records; {
	case o.err != nil:
		o.land(o.err)
	case o.flying.size <= smallAppend:
		o.land(o.log.Append(records, nil))
	default:
		o.landed = o.launch(records)
	}
}

// launch appends in the background, and returns once the records have left. To
// fill the next batch any sooner would take the CPU from a broker that waits for this one.
func (o *outbox) launch(records []ingest.Record) <-chan error {
	landed, left := make(chan error, 1), make(chan struct{})
	sent := sync.OnceFunc(func() { close(left) })
	go func() {
		defer sent()
		landed <- ingest.Contain(func() error { return o.log.Append(records, sent) })
	}()
	<-left
	return landed
}

// land takes the outcome of the batch in flight.
func (o *outbox) land(err error) {
	clear(o.flying.records)
	o.flying = recordBatch{records: o.flying.records[:0], bodies: o.flying.bodies[:0]}
	o.landed, o.err = nil, err
}

// wait returns when no batch is in flight.
func (o *outbox) wait() {
	if o.landed != nil {
		o.land(<-o.landed)
	}
}

// flush returns when all that was added is stored, or the log has failed.
func (o *outbox) flush() {
	o.wait()
	o.send()
	o.wait()
}
