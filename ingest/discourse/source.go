// Package discourse reads a Discourse forum with read access alone.
//
// Several loops fetch posts, and decide nothing about them: the live scan, the
// backfill, the sweep, and the rereads that the message bus, webhooks and people
// ask for. They hand what they see to one goroutine, the owner, which holds the
// tracker and the Log.
//
//	internal/api       HTTP, the request budget, decoding
//	internal/paging    reads a range of ids, on any release of Discourse
//	internal/bus       follows the message bus
//	internal/webhook   checks a webhook call
//	internal/category  which categories may be published
//	internal/tracker   posts seen in, changes out
//	internal/ledger    the tracker's memory of each post
//	internal/record    changes to records, and back
//	internal/content   a post's uploads, and its JSON without the reader's own fields
//
// A new post is fetched by live.go through reader.go, gets its category's flags
// in publisher.go, and goes to owner.go. There tracker/tracker.go makes it a
// change, and record/encode.go a record.
package discourse

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/schema"
)

// A Source reads one forum. It implements [ingest.Source].
type Source struct {
	config  Config
	monitor *ingest.Monitor
	// These outlive a call of Run, as the forum's rate limits do.
	transport *http.Transport
	client    *api.Client
	budget    *api.Budget
}

// New returns the source that c describes. It makes no request.
func New(c Config, m *ingest.Monitor) (*Source, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	roots, err := ingest.TLSConfig(c.CA)
	if err != nil {
		return nil, err
	}
	s := &Source{config: c, monitor: m, budget: api.NewBudget(c.credentials(), c.RequestsPerMinute)}
	s.transport = &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: c.DialContext, TLSClientConfig: roots,
		TLSHandshakeTimeout: 30 * time.Second, MaxIdleConnsPerHost: 4, IdleConnTimeout: 50 * time.Second,
	}
	s.client, err = api.New(api.Options{
		URL: c.URL, Credentials: c.credentials(), UserAgent: c.UserAgent, Secrets: c.Secrets(),
		Transport: s.transport, Budget: s.budget, Meter: m,
	})
	if err != nil {
		return nil, err
	}
	m.Expect(schema.TypePost, schema.TypePostEdited, schema.TypePostUpdated, schema.TypePostRemoved, schema.TypePostRestored)
	return s, nil
}

// Run implements [ingest.Source].
func (s *Source) Run(ctx context.Context, log ingest.Log) error {
	defer s.transport.CloseIdleConnections()
	directory := category.NewDirectory(categoryGetter{s.client}, s.config.categoryRule(), min(maxFlagAge, s.config.sweepInterval()))
	rereads := newRereads(directory)
	busLoop := newBusLoop(s, rereads.onNews)
	owner, err := recoverOwner(s, log, busLoop.listener)
	if err != nil {
		return err
	}
	requests := log.Requests()
	publisher := newPublisher(owner, directory, newHealth(s.monitor), func(ids []int64) { rereads.posts.add(ids) })
	detector := new(paging.Detector)
	reader := func(name string, level priority) *reader { return newReader(name, level, s, detector, publisher) }
	live := newLiveScan(s, reader("live", urgent), busLoop)

	loops, loopsCtx := errgroup.WithContext(ctx)
	for _, loop := range []func(context.Context) error{
		owner.run,
		directory.Run,
		publisher.run,
		busLoop.run,
		live.run,
		secondLook{reader: reader("second look", background), requests: live.secondLooks}.run,
		backfill{reader: reader("backfill", background), monitor: s.monitor}.run,
		newSweep(s, reader("sweep", background)).run,
		func(ctx context.Context) error { return rereads.serve(ctx, requests) },
		func(ctx context.Context) error { return rereads.readPosts(ctx, reader("posts", urgent)) },
		func(ctx context.Context) error { return rereads.readTopics(ctx, reader("topics", urgent)) },
		func(ctx context.Context) error { return rereads.readSuspects(ctx, reader("suspects", background)) },
	} {
		loops.Go(func() error { return runLoop(loopsCtx, loop) })
	}
	if err := loops.Wait(); err != nil {
		return err
	}
	return owner.save()
}

// runLoop makes a loop's panic an error, and the end of ctx none.
func runLoop(ctx context.Context, loop func(context.Context) error) error {
	err := ingest.Contain(func() error { return loop(ctx) })
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
		return nil
	}
	return err
}

// Seek implements [ingest.Source]. The position is a post id.
func (s *Source) Seek(log ingest.Log, position string) error {
	id, ok := api.ParseID(position)
	if !ok {
		return fmt.Errorf("%q is no forum position: give the id of the post to continue after, or 0", position)
	}
	owner, err := recoverOwner(s, log, newBusLoop(s, nil).listener)
	if err != nil {
		return err
	}
	owner.tracker.MoveTo(id)
	return owner.save()
}

// offer sends v unless a value is waiting already.
func offer[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}

// receive waits for a value, or for the end of ctx.
func receive[T any](ctx context.Context, c <-chan T) (v T, err error) {
	select {
	case v = <-c:
	case <-ctx.Done():
	}
	return v, ctx.Err()
}
