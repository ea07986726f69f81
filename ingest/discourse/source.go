// Package discourse reads a Discourse forum with read access alone.
//
// This package holds the config, joins the parts, and has the two slow loops: the
// backfill and the sweep. Loops only fetch. They hand what they see to one
// goroutine, the owner, which holds the tracker and the Log. From the top down:
//
//	internal/live      the loop that finds new posts
//	internal/reread    queues of what the bus, webhooks and people say has changed
//	internal/refresh   reads known posts again, and notices removals
//	internal/reader    a loop's way to the forum and to the owner
//	internal/owner     the goroutine that stores records and checkpoints
//	internal/tracker   posts seen in, changes out
//	internal/ledger    the tracker's memory of each post
//	internal/record    changes to records, and back
//	internal/content   a post's uploads, and its JSON without the reader's own fields
//	internal/category  which categories may be published
//	internal/paging    reads a range of ids, on any release of Discourse
//	internal/api       HTTP, the request budget, decoding
//	internal/bus       follows the message bus
//	internal/webhook   checks a webhook call
//	internal/task      starts goroutines, and waits for them
//
// A new post is fetched by live/scan.go through reader/reader.go, gets its
// category's flags in reader/publisher.go, and goes to owner/jobs.go. There
// tracker/tracker.go makes it a change, and record/encode.go a record.
package discourse

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/bus"
	"github.com/feedgate/feedgate/ingest/discourse/internal/category"
	"github.com/feedgate/feedgate/ingest/discourse/internal/live"
	"github.com/feedgate/feedgate/ingest/discourse/internal/owner"
	"github.com/feedgate/feedgate/ingest/discourse/internal/reader"
	"github.com/feedgate/feedgate/ingest/discourse/internal/reread"
	"github.com/feedgate/feedgate/ingest/discourse/internal/task"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/schema"
)

// maxFlagAge is how old a category's flags may be when one of its posts is published.
const maxFlagAge = time.Minute

// connectionBuffer need only hold headers: net/http passes a body by its buffers.
const connectionBuffer = 1 << 10

// A Source reads one forum. It implements [ingest.Source].
type Source struct {
	config  Config
	monitor *ingest.Monitor
	// These outlive a call of Run, as the forum's rate limits do.
	transport *http.Transport
	client    *api.Client
	budget    *api.Budget
	// starts, if set, is shared by the forums of one process. It paces the first call of Run.
	starts *rate.Limiter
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
		ReadBufferSize: connectionBuffer, WriteBufferSize: connectionBuffer,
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
	messageBus := s.newBus()
	o, err := s.recoverOwner(log, messageBus)
	if err != nil {
		return err
	}
	if s.starts != nil && retry.Sleep(ctx, s.starts.Reserve().Delay()) != nil {
		return nil
	}
	s.starts = nil // after an outage of the broker, posts are waiting
	tasks := task.NewGroup(ctx)
	flagAge := min(maxFlagAge, s.config.sweepInterval())
	directory := category.NewDirectory(categoryGetter{s.client}, s.config.categoryRule(), flagAge, tasks)
	var rereads *reread.Queues
	readers := reader.NewFactory(reader.Options{
		Client: s.client, Budget: s.budget, Owner: o, Directory: directory, Monitor: s.monitor, Tasks: tasks,
		OnRelease: func(ids []int64) { rereads.Add(bus.News{Posts: ids}) },
	})
	rereads = reread.New(readers, directory, tasks)
	scan := live.NewScan(live.Options{Bus: messageBus, Readers: readers, Budget: s.budget, Tasks: tasks})
	history := tasks.OnDemand(backfill{reader: readers.New("backfill", reader.Background), monitor: s.monitor}.run)
	hooks := owner.Hooks{OnHistory: history.Wake, Rereading: rereads.Busy}
	requests := log.Requests()

	tasks.Go(func(ctx context.Context) error { return messageBus.Run(ctx, rereads.Add) })
	tasks.Go(func(ctx context.Context) error { return rereads.Serve(ctx, requests) })
	tasks.Go(scan.Run)
	tasks.Go(newSweep(s, readers.New("sweep", reader.Background), tasks).schedule)
	if err := tasks.Run(func(ctx context.Context) error { return o.Run(ctx, hooks) }); err != nil {
		return err
	}
	return o.Save()
}

func (s *Source) newBus() *live.Bus {
	return live.NewBus(live.BusOptions{
		Poller: s.client, Budget: s.budget, Monitor: s.monitor,
		Keyless: s.config.UserAPIKey != "", Topics: s.config.watchTopics(), ScanInterval: s.config.pollInterval(),
	})
}

func (s *Source) recoverOwner(log ingest.Log, messageBus *live.Bus) (*owner.Owner, error) {
	return owner.Recover(owner.Options{
		Log: log, Monitor: s.monitor, Forum: s.client.URL(), Rule: s.config.categoryRule(),
		Backfill: s.config.Backfill.On, BackfillAfter: s.config.Backfill.After,
		Budget: s.budget, Watched: messageBus.Listener(),
	})
}

// Seek implements [ingest.Source]. The position is a post id.
func (s *Source) Seek(log ingest.Log, position string) error {
	id, ok := api.ParseID(position)
	if !ok {
		return fmt.Errorf("%q is no forum position: give the id of the post to continue after, or 0", position)
	}
	o, err := s.recoverOwner(log, s.newBus())
	if err != nil {
		return err
	}
	return o.MoveTo(id)
}
