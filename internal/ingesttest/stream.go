// Package ingesttest is a stream in memory, for testing a source on its own and
// under testing/synctest, where a real broker cannot run.
package ingesttest

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/schema/schematest"
)

// ErrCrash is the error of a Log that a test made fail.
var ErrCrash = errors.New("ingesttest: injected crash")

// Holding a record to the contract is slow, so by default only a sample is.
const sample = 251

var validateAll = os.Getenv("FEEDGATE_TEST_VALIDATE_ALL") != ""

// Stream holds one source's records and checkpoints. It drops no duplicates,
// so a source that repeats itself is seen. The zero value is ready.
type Stream struct {
	// MaxRecord is the longest record; zero means 1 MiB.
	MaxRecord int
	// Keyed is passed on in the Log's limits.
	Keyed bool
	// ErasedAuthor, if set, is the id of an author whose records Append drops.
	ErasedAuthor string

	mu      sync.Mutex
	records []ingest.Record
	saves   []save
	written int
	epoch   int
	inbox   chan ingest.Request
	fuse    int // records and saves left before the crash, plus one
}

type save struct {
	checkpoint ingest.Checkpoint
	covers     int
}

// Monitor returns a monitor that logs and exports nothing.
func Monitor(origin ingest.Origin) *ingest.Monitor {
	return ingest.NewMonitor(origin, status.NewMetrics(nil), slog.New(slog.DiscardHandler))
}

// Open returns a new Log, and fails the ones before it.
func (s *Stream) Open() ingest.Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.epoch++
	return &log{s, s.epoch}
}

// CrashAfter lets n more records or saves through, then fails the open Log.
func (s *Stream) CrashAfter(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fuse = n + 1
}

// LoseTail drops the last n records and the checkpoints that cover them, and
// fails the open Log.
func (s *Stream) LoseTail(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.epoch++
	s.records = s.records[:max(len(s.records)-n, 0)]
	s.saves = slices.DeleteFunc(s.saves, func(v save) bool { return v.covers > len(s.records) })
}

// LoseCheckpoints drops every checkpoint, and fails the open Log.
func (s *Stream) LoseCheckpoints() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.epoch++
	s.saves = nil
}

// Records returns what is stored.
func (s *Stream) Records() []ingest.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.records)
}

// Len counts the stored records.
func (s *Stream) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.records)
}

// SavedBytes is the size of all that Save was given so far.
func (s *Stream) SavedBytes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.written
}

func (s *Stream) latest() save {
	if len(s.saves) == 0 {
		return save{}
	}
	return s.saves[len(s.saves)-1]
}

type log struct {
	*Stream
	opened int
}

// step spends one write of the fuse.
func (l *log) step() error {
	if l.opened == l.epoch && l.fuse > 0 {
		if l.fuse--; l.fuse == 0 {
			l.epoch++
		}
	}
	if l.opened != l.epoch {
		return ErrCrash
	}
	return nil
}

func (l *log) erased(r ingest.Record) bool { return r.AuthorID != "" && r.AuthorID == l.ErasedAuthor }

func (l *log) Limits() ingest.Limits {
	limits := ingest.Limits{MaxRecord: l.MaxRecord, Bucket: "rejected", Keyed: l.Keyed, Erased: l.erased}
	if limits.MaxRecord == 0 {
		limits.MaxRecord = 1 << 20
	}
	return limits
}

func (l *log) Recover(state ingest.State) error {
	l.mu.Lock()
	last := l.latest()
	records := slices.Clone(l.records[last.covers:])
	l.mu.Unlock()

	checkpoint := last.checkpoint
	checkpoint.Parts = map[int64][]byte{}
	for n, part := range last.checkpoint.Parts {
		checkpoint.Parts[n] = bytes.Clone(part)
	}
	if err := state.Load(checkpoint); err != nil {
		return ingest.Stopf("load checkpoint: %w", err)
	}
	for _, r := range records {
		if err := state.Apply(r.Body); err != nil {
			return ingest.Stopf("apply record %s: %w", r.ID, err)
		}
	}
	return nil
}

func (l *log) Append(records []ingest.Record, sent func()) error {
	if sent != nil {
		sent()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range records {
		if err := l.step(); err != nil {
			return err
		}
		if l.erased(r) {
			continue
		}
		if len(r.Body) > l.Limits().MaxRecord {
			return fmt.Errorf("record %s has %d bytes, which is over the limit", r.ID, len(r.Body))
		}
		if validateAll || len(l.records)%sample == 0 {
			if err := schematest.Validate(r.Body); err != nil {
				panic(err) // an error would pass for a fault of the broker
			}
		}
		r.Body = bytes.Clone(r.Body)
		if a := r.Attachment; a != nil {
			r.Attachment = &ingest.Attachment{Name: a.Name, Bytes: bytes.Clone(a.Bytes)}
		}
		l.records = append(l.records, r)
	}
	return nil
}

func (l *log) Save(c ingest.Checkpoint) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.step(); err != nil {
		return err
	}
	parts := map[int64][]byte{}
	maps.Copy(parts, l.latest().checkpoint.Parts)
	l.written += len(c.State)
	for n, part := range c.Parts {
		if len(part) > ingest.MaxPart {
			return fmt.Errorf("part %d has %d bytes, which is over the limit", n, len(part))
		}
		l.written += len(part)
		if parts[n] = bytes.Clone(part); len(part) == 0 {
			delete(parts, n)
		}
	}
	l.saves = append(l.saves, save{ingest.Checkpoint{Position: c.Position, State: bytes.Clone(c.State), Parts: parts}, len(l.records)})
	return nil
}
