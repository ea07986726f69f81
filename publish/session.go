package publish

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	// drainTimeout is how long a source may go on writing after shutdown began.
	drainTimeout = 5 * time.Second
	// headerRoom is kept free in a message for the headers.
	headerRoom = 1 << 10
)

var errNotRecovered = errors.New("the log was used before Recover")

// A session is an [ingest.Log]: one owner's writing, from a recovery until
// the first failure.
type session struct {
	config  Config
	monitor *ingest.Monitor
	lease   *lease
	writer  *writer
	stream  stream
	cursors bucket

	// ctx ends at the first failure. stopping also ends when shutdown begins.
	ctx, stopping context.Context
	fail          context.CancelCauseFunc

	limits  ingest.Limits
	batched bool
	source  string // the source attribute
	moved   bool   // by hand, so that no older checkpoint may come back

	// mu lets the audit in between the source's calls.
	mu        sync.Mutex
	recovered bool
	mark      mark
	fence     fence
	saved     checkpoint
	revision  uint64           // of saved
	partSums  map[int64]uint64 // of saved's parts
}

// A mark is a source's place in its stream.
type mark struct {
	// Sequence and ID are of the source's last record. ID is its Nats-Msg-Id.
	Sequence uint64 `json:"sequence"`
	ID       string `json:"id,omitzero"`
	// Through is where recovery starts to read: up to there, the source has no
	// later record.
	Through uint64 `json:"through"`
}

// run ties the session to ctx, the lease and the connection, and calls use.
func (s *session) run(ctx context.Context, use func(context.Context, *session) error) error {
	config := s.stream.CachedInfo().Config
	room := s.writer.link.conn.MaxPayload()
	for _, limit := range []int64{int64(config.MaxMsgSize), config.MaxBytes} {
		if limit > 0 {
			room = min(room, limit)
		}
	}
	s.limits = ingest.Limits{MaxRecord: int(room) - headerRoom, Bucket: s.config.name(rejectedBucket)}
	s.batched = config.AllowBatchPublish
	s.source = s.monitor.Origin.String()

	s.ctx, s.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	var stop context.CancelFunc
	s.stopping, stop = context.WithCancel(s.ctx)
	var watching sync.WaitGroup
	leaseLost := s.lease.ctx.Done()
	watching.Go(func() {
		defer stop()
		select {
		case <-s.ctx.Done():
		case <-leaseLost:
			s.fail(errLeaseLost)
		case <-ctx.Done():
			stop()
			_ = retry.Sleep(s.ctx, drainTimeout)
			s.fail(errors.New("the broker did not answer in time for shutdown"))
		}
	})
	defer watching.Wait()
	defer s.fail(nil)
	defer s.monitor.Held(nil)
	defer s.writer.join(s)()

	err := use(s.stopping, s)
	if cause := context.Cause(s.ctx); cause != nil {
		return cause
	}
	return err
}

// guard runs one call of the Log. Its failure is the session's.
func (s *session) guard(call func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		if err := call(); err != nil {
			s.fail(err)
		} else {
			return nil
		}
	}
	return context.Cause(s.ctx)
}

func (s *session) Requests() <-chan ingest.Request { return nil }

func (s *session) Limits() ingest.Limits { return s.limits }

// owns reports whether a Nats-Msg-Id is of the session's source.
func (s *session) owns(id string) bool {
	rest, ok := strings.CutPrefix(id, s.source)
	return ok && strings.HasPrefix(rest, "/")
}
