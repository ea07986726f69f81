package publish

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/publish/internal/appender"
	"github.com/feedgate/feedgate/publish/internal/recovery"
)

// auditInterval is how often the open logs are compared with their stream.
const auditInterval = 5 * time.Second

// A sharedStream is what this process's sources of one kind have in common.
type sharedStream struct {
	writer *appender.Writer
	index  recovery.Index

	mu   sync.Mutex
	logs map[*sourceLog]struct{}
}

func newSharedStream() *sharedStream {
	return &sharedStream{writer: appender.NewWriter(), logs: map[*sourceLog]struct{}{}}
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
// that their stream was cut short or replaced.
func (s *sharedStream) audit(ctx context.Context) {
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
	for _, l := range logs {
		l.audit(current)
	}
}
