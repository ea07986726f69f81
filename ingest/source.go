// Package ingest is what every source has in common: the contract with the
// stream, commands, supervision and monitoring. It knows nothing of NATS.
package ingest

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// A Source reads one upstream.
type Source interface {
	// Run recovers from log, then appends to it until ctx ends, when it stores
	// what it has read and saves once more. It rides out the upstream's faults
	// itself. It returns on any error from log, and is then run again with a
	// new one, so nothing that it knows of the stream may outlive the call.
	Run(ctx context.Context, log Log) error

	// Seek recovers from log, moves to position and saves.
	Seek(log Log, position string) error

	// Diagnose tries the upstream for real, and stores nothing.
	Diagnose(ctx context.Context) []Finding
}

// A Log is one source's view of its stream, from one recovery to the next.
// Use it from one goroutine at a time.
//
// After any error, every later call fails too. A source may therefore change
// its state first and append afterwards: state that ran ahead of the stream
// can never be saved.
//
// The methods take no context because they outlast Run's by a few seconds, to
// let a source drain.
type Log interface {
	// Recover loads the checkpoint into state, then applies the source's
	// records that the stream holds beyond it, each once and in order. Call it
	// first. If the stream lost records, the Log has either chosen an older
	// checkpoint or announced the gap: the source does nothing special.
	// An error from state stops the source; the Log adds what to do about it.
	Recover(state State) error

	// Append stores records in order and returns when all are acknowledged.
	// It blocks while the stream is full. It keeps no reference to records.
	// If sent is not nil, it may be called, more than once, to say that records
	// have left and the wait for the broker begins.
	Append(records []Record, sent func()) error

	// Save writes, atomically, a checkpoint that covers exactly the records
	// recovered and appended so far. Save once before the first Append, then
	// every [SaveInterval] while anything changes.
	Save(Checkpoint) error

	// Limits says what the stream can take.
	Limits() Limits

	// Requests delivers the commands that are sent to the source. The source
	// receives from it in its own loop, and replies to each.
	Requests() <-chan Request
}

// State is a source's memory: a checkpoint, plus the records stored after it.
type State interface {
	// Load is called once. Checkpoint.State is nil if there is none; records
	// may follow even then, if the checkpoint was lost.
	Load(Checkpoint) error
	// Apply takes one stored record, notices included. It must not keep body.
	Apply(body []byte) error
}

// SaveInterval is how often a source that is making progress saves.
const SaveInterval = 2 * time.Second

// MaxPart is the largest size of one part of a checkpoint.
const MaxPart = 256 << 10

// A Checkpoint is a source's state as of one record.
type Checkpoint struct {
	// Position is where the source resumes, as people see it. It is empty
	// while the source has nothing to resume from.
	Position string
	// State is a small JSON document with the source's own format version.
	State json.RawMessage
	// Parts holds the bulky state. Load gets every part; Save needs only those
	// that changed, and an empty one is removed.
	Parts map[int64][]byte
}

// Limits describes what a stream can take.
type Limits struct {
	// MaxRecord is the longest Record.Body.
	MaxRecord int
	// Bucket is the object store for Record.Attachment.
	Bucket string
	// Keyed is true if Record.Key is part of the subject.
	Keyed bool
	// Erased reports whether an erasure has removed a record, or kept it out of the
	// stream. Append drops such records by itself, so a source asks only to count
	// what it stored, or if it takes neighbours in the stream for neighbours upstream.
	Erased func(Record) bool
}

// A StopError stops its source until a person has acted. Nothing is reset.
type StopError struct{ error }

// Stopf makes a [StopError]. Say what was found and what to do about it.
func Stopf(format string, args ...any) error { return StopError{fmt.Errorf(format, args...)} }

func (e StopError) Unwrap() error { return e.error }
