package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/feedgate/feedgate/cmd/internal/config"
	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
)

// A source is one name's place in this process. Its monitor and its store outlive
// a change of its settings, so its counters go on, and it keeps its lease: a
// replica that still has the old settings must not take it over.
type source struct {
	config  config.Source
	reader  ingest.Source
	monitor *ingest.Monitor

	store   ingest.Store       // nil until the first start
	cancel  context.CancelFunc // nil unless the source is running
	running sync.WaitGroup
}

func (s *source) start(ctx context.Context) {
	ctx, s.cancel = context.WithCancel(ctx)
	s.running.Go(func() { ingest.Supervise(ctx, s.reader, s.store, s.monitor) })
}

// stop returns when the source has stored what it had read.
func (s *source) stop() {
	s.cancel()
	s.running.Wait()
	s.cancel = nil
}

// close stops the source, and lets another replica take it over at once.
func (s *source) close() {
	s.stop()
	s.store.Release()
}

// A sourceSet is the sources that this process runs. One goroutine changes it.
// Any goroutine may call statuses and receiver.
type sourceSet struct {
	metrics *status.Metrics
	log     *slog.Logger
	// sharedSecrets are the broker's, which any source's errors may quote.
	sharedSecrets []string

	// mu guards these two, and each source's reader.
	mu      sync.Mutex
	ordered []*source
	byName  map[string]*source
}

// apply stops the removed and the changed sources, and leaves the changed and the
// added ones ready for start. After an error, nothing has changed.
func (set *sourceSet) apply(changes config.Changes) error {
	prepared, err := set.prepare(changes)
	if err != nil {
		return err
	}
	removed := set.find(changes.Removed)
	inParallel(removed, (*source).close)
	inParallel(set.find(changes.Changed), (*source).stop)

	set.mu.Lock()
	defer set.mu.Unlock()
	for _, s := range removed {
		s.monitor.Close()
		delete(set.byName, s.config.Name())
	}
	set.ordered = slices.DeleteFunc(set.ordered, func(s *source) bool { return set.byName[s.config.Name()] == nil })
	for _, next := range prepared {
		if s, changed := set.byName[next.config.Name()]; changed {
			s.config = next.config
			s.reader = next.reader
			s.monitor.Reconfigured(s.config.Settings.Secrets()...)
		} else {
			set.byName[next.config.Name()] = next
			set.ordered = append(set.ordered, next)
		}
	}
	tuneGC(len(set.ordered))
	return nil
}

// prepare makes the readers of the added and the changed sources. It is the only
// step of a change that can fail.
func (set *sourceSet) prepare(changes config.Changes) ([]*source, error) {
	var added, changed []*source
	for _, c := range changes.Added {
		secrets := slices.Concat(c.Settings.Secrets(), set.sharedSecrets)
		added = append(added, &source{config: c, monitor: ingest.NewMonitor(c.Origin(), set.metrics, set.log, secrets...)})
	}
	for _, c := range changes.Changed {
		changed = append(changed, &source{config: c, monitor: set.byName[c.Name()].monitor})
	}
	prepared := slices.Concat(added, changed)
	for _, s := range prepared {
		reader, err := s.config.New(s.monitor)
		if err != nil {
			for _, unused := range added {
				unused.monitor.Close()
			}
			return nil, fmt.Errorf("source %s: %w", s.config.Name(), err)
		}
		s.reader = reader
	}
	return prepared, nil
}

// start runs each source that is not running, until ctx ends or it is stopped.
func (set *sourceSet) start(ctx context.Context, newStore func(*ingest.Monitor) ingest.Store) {
	for _, s := range set.ordered {
		if s.store == nil {
			s.store = newStore(s.monitor)
		}
	}
	for _, s := range set.ordered { // the broker must know every source before the first one starts
		if s.cancel == nil {
			s.start(ctx)
		}
	}
}

// close stops every source, and gives up its lease.
func (set *sourceSet) close() { inParallel(set.ordered, (*source).close) }

// inParallel lets sources drain side by side, as each may take a few seconds.
func inParallel(sources []*source, step func(*source)) {
	var steps sync.WaitGroup
	for _, s := range sources {
		steps.Go(func() { step(s) })
	}
	steps.Wait()
}

func (set *sourceSet) find(configs []config.Source) []*source {
	sources := make([]*source, len(configs))
	for i, c := range configs {
		sources[i] = set.byName[c.Name()]
	}
	return sources
}

// configs returns the settings that the sources run with.
func (set *sourceSet) configs() []config.Source {
	configs := make([]config.Source, len(set.ordered))
	for i, s := range set.ordered {
		configs[i] = s.config
	}
	return configs
}

// refused returns the sources whose upstream refuses their credential.
func (set *sourceSet) refused() []config.Source {
	var configs []config.Source
	for _, s := range set.ordered {
		if s.monitor.TakeRefusal() {
			configs = append(configs, s.config)
		}
	}
	return configs
}

func (set *sourceSet) statuses() []status.Status {
	set.mu.Lock()
	defer set.mu.Unlock()
	statuses := make([]status.Status, len(set.ordered))
	for i, s := range set.ordered {
		statuses[i] = s.monitor.Status()
	}
	return statuses
}

// receiver returns the source at this origin, or nil if none there takes webhooks.
func (set *sourceSet) receiver(origin ingest.Origin) ingest.WebhookReceiver {
	set.mu.Lock()
	defer set.mu.Unlock()
	s := set.byName[origin.Name]
	if s == nil || s.monitor.Origin != origin {
		return nil
	}
	receiver, _ := s.reader.(ingest.WebhookReceiver)
	return receiver
}
