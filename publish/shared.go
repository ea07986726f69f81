package publish

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/feedgate/feedgate/publish/internal/appender"
	"github.com/feedgate/feedgate/publish/internal/checkpoint"
	"github.com/feedgate/feedgate/publish/internal/recovery"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

const (
	// auditInterval is how often the open logs are compared with the broker.
	auditInterval = 5 * time.Second
	// auditSample is how many checkpoints an audit reads, unless one of them is gone.
	auditSample = 20
	// maxRecoveries is how many sources read their state at once. A server cuts
	// off a connection for which it has more than 64 MB waiting.
	maxRecoveries = 4
	// indexIdle is how long the recovery index is kept for sources that may still come.
	indexIdle = time.Minute
)

// A sharedStream is what this process's sources of one kind have in common.
type sharedStream struct {
	writer *appender.Writer
	index  recovery.Index
	// checkSettings returns an error if someone has made the stream unfit for use.
	checkSettings func(*stream.Stream) error
	// recoveries has a permit for each recovery that may run.
	recoveries *semaphore.Weighted
	// stores counts the calls of Broker.Store.
	stores atomic.Int64

	mu   sync.Mutex
	logs map[*sourceLog]struct{}
}

func newSharedStream(checkSettings func(*stream.Stream) error) *sharedStream {
	return &sharedStream{
		writer: appender.NewWriter(), checkSettings: checkSettings,
		recoveries: semaphore.NewWeighted(maxRecoveries), logs: map[*sourceLog]struct{}{},
	}
}

func (s *sharedStream) add(l *sourceLog) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[l] = struct{}{}
}

func (s *sharedStream) remove(l *sourceLog) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.logs, l)
}

func (s *sharedStream) openLogs() []*sourceLog {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.logs))
}

// interrupt makes every open log fail, which sends its source through recovery.
func (s *sharedStream) interrupt(cause error) {
	for _, l := range s.openLogs() {
		l.fail(cause)
	}
}

// audit looks after quiet sources. They make no append that could tell them
// that their stream was cut short or replaced, or that their checkpoint is gone.
func (s *sharedStream) audit(ctx context.Context) {
	s.index.DropIfUnused(indexIdle)
	logs := s.openLogs()
	if len(logs) == 0 {
		return
	}
	current, err := s.writer.Sync(ctx, logs[0].stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		s.interrupt(err)
	}
	if err != nil {
		return
	}
	if err := s.checkSettings(current); err != nil {
		s.interrupt(err)
		return
	}
	rand.Shuffle(len(logs), func(i, j int) { logs[i], logs[j] = logs[j], logs[i] })
	anyGone := false
	for i, l := range logs {
		err := l.audit(current, i < auditSample || anyGone)
		anyGone = anyGone || errors.Is(err, checkpoint.ErrGone)
	}
}
