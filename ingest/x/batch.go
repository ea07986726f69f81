package x

import (
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

// Large batches are the fastest, but they take megabytes. So the feeds of a
// process share the two that one feed needs at full speed, and a feed that finds
// none free uses small ones. A feed holds a batch only while it has records in it.
const (
	maxAppendRecords = 2000
	maxAppendBytes   = 2 << 20
	smallBatchShare  = 16
)

var (
	largeBatches = batchPool{free: []*batch{newBatch(1), newBatch(1)}}
	smallBatches = sync.Pool{New: func() any { return newBatch(smallBatchShare) }}
)

// takeBatch returns an empty batch, which the caller must release.
func takeBatch() *batch {
	if b := largeBatches.take(); b != nil {
		return b
	}
	return smallBatches.Get().(*batch)
}

// A batch is the records of one append.
type batch struct {
	records []ingest.Record
	// size is the length of the records' bodies.
	size                 int
	maxRecords, maxBytes int
	// buffer holds the events' bodies. It is made on first use, and never grows.
	buffer []byte
}

// newBatch returns a batch that takes this part of the limits of an append.
func newBatch(share int) *batch {
	return &batch{maxRecords: maxAppendRecords / share, maxBytes: maxAppendBytes / share}
}

func (b *batch) full() bool { return len(b.records) == b.maxRecords || b.size >= b.maxBytes }

func (b *batch) add(r ingest.Record) {
	b.records = append(b.records, r)
	b.size += len(r.Body)
}

// addEvent leaves a late event, which a retry has brought, out of the delay metric.
func (b *batch) addEvent(e *schema.XEvent, late bool) {
	if b.buffer == nil {
		b.buffer = make([]byte, 0, b.maxBytes+b.maxBytes/16)
	}
	spare := b.buffer[len(b.buffer):]
	body := e.AppendJSON(spare)
	if len(body) <= cap(spare) { // otherwise it has memory of its own
		b.buffer = b.buffer[:len(b.buffer)+len(body)]
	}
	record := ingest.EventRecord(e)
	record.Body = body
	if late {
		record.Time = time.Time{}
	}
	b.add(record)
}

func (b *batch) release() {
	clear(b.records)
	b.records = b.records[:0]
	b.buffer = b.buffer[:0]
	b.size = 0
	if b.maxRecords == maxAppendRecords {
		largeBatches.put(b)
	} else {
		smallBatches.Put(b)
	}
}

// A batchPool holds empty batches. It is safe for concurrent use.
type batchPool struct {
	mu   sync.Mutex
	free []*batch
}

// take returns nil if the pool has none.
func (p *batchPool) take() *batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 {
		return nil
	}
	last := len(p.free) - 1
	b := p.free[last]
	p.free = p.free[:last]
	return b
}

func (p *batchPool) put(b *batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, b)
}
