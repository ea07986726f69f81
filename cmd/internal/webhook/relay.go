package webhook

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	// sendInterval is the least time between two commands to one source. Calls
	// that come meanwhile share the next command.
	sendInterval = 50 * time.Millisecond
	sendTimeout  = 10 * time.Second
	// giveUpAfter outlasts a failover or a restart of the broker.
	giveUpAfter = 10 * time.Minute
)

var errBusy = errors.New("too many changes are waiting for the source's owner: try again later")

// Send takes a command to the owner of the named source.
type Send func(ctx context.Context, source string, command ingest.Command) error

// A relay keeps what the calls asked for until the source's owner has it. By
// default Discourse makes each call once, so one that came during a failover
// would otherwise be lost.
type relay struct {
	send Send
	log  *slog.Logger

	ctx        context.Context
	cancel     context.CancelFunc
	delivering sync.WaitGroup

	mu sync.Mutex
	// waiting has an entry for each source that a goroutine delivers to.
	waiting map[string]*batch
}

func newRelay(send Send, log *slog.Logger) *relay {
	ctx, cancel := context.WithCancel(context.Background())
	return &relay{send: send, log: log, ctx: ctx, cancel: cancel, waiting: map[string]*batch{}}
}

// add queues a request for the source's owner. It never blocks.
func (r *relay) add(source string, request ingest.Refetch) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return errors.New("the gateway is stopping")
	}
	if r.waiting[source] == nil {
		r.waiting[source] = newBatch()
		r.delivering.Go(func() { r.deliverAll(source) })
	}
	if r.waiting[source].full() {
		return errBusy
	}
	r.waiting[source].add(request)
	return nil
}

// take empties the source's batch. If it was empty already, the caller must end.
func (r *relay) take(source string) (ingest.Refetch, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.waiting[source]
	if taken.empty() {
		delete(r.waiting, source)
		return ingest.Refetch{}, false
	}
	r.waiting[source] = newBatch()
	return taken.refetch(), true
}

func (r *relay) deliverAll(source string) {
	for {
		request, ok := r.take(source)
		if !ok {
			return
		}
		err := r.deliver(source, request)
		if err != nil && r.ctx.Err() == nil {
			r.log.Warn("dropped webhook calls that no owner took; the sweep will find their changes", "source", source, "error", err)
		}
		if retry.Sleep(r.ctx, sendInterval) != nil {
			return
		}
	}
}

// deliver tries until an owner has taken the request, or for giveUpAfter.
func (r *relay) deliver(source string, request ingest.Refetch) error {
	ctx, cancel := context.WithTimeout(r.ctx, giveUpAfter)
	defer cancel()
	backoff := retry.Backoff{Min: 100 * time.Millisecond, Max: time.Second}
	for {
		attempt, cancelAttempt := context.WithTimeout(ctx, sendTimeout)
		err := r.send(attempt, source, ingest.Command{Refetch: &request})
		cancelAttempt()
		if err == nil || retry.Sleep(ctx, backoff.Next()) != nil {
			return err
		}
	}
}

func (r *relay) close() {
	r.mu.Lock()
	r.cancel() // under the lock, so that add starts no goroutine during the wait
	r.mu.Unlock()
	r.delivering.Wait()
}
