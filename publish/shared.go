package publish

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/feedgate/feedgate/publish/internal/appender"
	"github.com/feedgate/feedgate/publish/internal/recovery"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// maxRecoveries is how many sources read their state at once. A server cuts
// off a connection for which it has more than 64 MB waiting.
const maxRecoveries = 4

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
