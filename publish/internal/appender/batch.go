package appender

import "github.com/feedgate/feedgate/ingest"

const (
	// MaxBatch and maxBatchBytes stay far below the broker's ingest queue, so a batch needs no flow control.
	MaxBatch      = 2000
	maxBatchBytes = 4 << 20
	// maxAtomicBatch is nats-server's default limit.
	maxAtomicBatch = 1000
)

// A batch is the records of one exchange with the broker.
type batch struct {
	records []ingest.Record
	// atomic asks the broker to store all records or none.
	atomic bool
	// after is the stream sequence that the first record must follow.
	after uint64
	// skew is the writer's.
	skew    uint64
	subject func(*ingest.Record) string
	// id returns the Nats-Msg-Id of records[i].
	id func(i int) string
}

// A batchSizer decides how many records go in the next batch. The zero value is ready to use.
type batchSizer struct {
	// alone sends one record. The broker says why it refuses a record only if
	// that comes first, and what follows a refused record is sent in vain.
	alone bool
	// ceiling, unless zero, is a size below that of an atomic batch that was refused.
	ceiling int
}

// take returns the first records, at most limit of them.
func (s *batchSizer) take(records []ingest.Record, limit int) []ingest.Record {
	switch {
	case s.alone:
		limit = 1
	case s.ceiling > 0:
		limit = min(limit, s.ceiling)
	}
	size := 0
	for i := range records {
		size += len(records[i].Body)
		if i == limit || i > 0 && size > maxBatchBytes {
			return records[:i]
		}
	}
	return records
}

func (s *batchSizer) onStored(stored, sent int) {
	s.alone = stored < sent
	if s.ceiling > 0 && stored == s.ceiling {
		s.ceiling += s.ceiling/8 + 1 // slowly, because the server's limit may be the cause
	}
}

func (s *batchSizer) onRefused() { s.alone = true }

func (s *batchSizer) onAtomicRefused(sent int) {
	s.alone = true
	s.ceiling = sent / 2
}
