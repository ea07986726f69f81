package x

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/retryplan"
	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/schema"
)

// maxRetryBatch is about how many bytes of events a retry hands to the loop at once.
const maxRetryBatch = 1 << 20

// serveRequests answers commands, one at a time, until ctx ends. It starts a
// goroutine, because a retry reads the whole stream and the feed must
// be read meanwhile.
func serveRequests(ctx context.Context, s *Source, log ingest.Log, late *lateStore) (wait func()) {
	requests := log.Requests()
	maxRecord := log.Limits().MaxRecord
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			select {
			case request := <-requests:
				answer(ctx, request, s.newDecoder(maxRecord), late, s.monitor.Log)
			case <-ctx.Done():
				return
			}
		}
	})
	return serving.Wait
}

func answer(ctx context.Context, request ingest.Request, decoder *decode.Decoder, late *lateStore, logger *slog.Logger) {
	if request.Command.Retry == nil {
		request.Reply(ingest.Result{}, ingest.ErrUnsupported)
		return
	}
	t := &retrier{
		history: request.History, since: request.Command.Retry.Since,
		decoder: decoder, late: late, logger: logger,
		reader: decode.NewStoredReader(), plan: retryplan.New(),
	}
	err := ingest.Contain(func() error { return t.run(ctx) })
	if ctx.Err() != nil || errors.Is(err, errRunEnded) {
		return // with no reply, the sender asks the source's next run
	}
	request.Reply(t.result, err)
}

// A retrier carries out one Retry command: it converts the source's rejected
// input under the present config, and stores the events that are still due.
type retrier struct {
	history ingest.History
	since   time.Time
	decoder *decode.Decoder
	late    *lateStore
	logger  *slog.Logger
	reader  *decode.StoredReader
	plan    *retryplan.Plan

	batch      []decode.Item
	batchBytes int
	result     ingest.Result
}

func (t *retrier) run(ctx context.Context) (err error) {
	if err := t.late.begin(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.late.end(ctx)) }()

	if err := t.read(ctx, t.plan.FirstPass, t.survey); err != nil {
		return err
	}
	if t.plan.Empty() {
		return nil
	}
	if err := t.read(ctx, t.plan.SecondPass, t.decide); err != nil {
		return err
	}
	return t.storeBatch(ctx)
}

// read makes one pass over all of the source's records. Those from before
// t.since matter too: they tell what the stream has.
func (t *retrier) read(ctx context.Context, event func(retryplan.Record), rejection func(context.Context, *schema.Rejected) error) error {
	return t.history.Records(func(body []byte) error {
		if ctx.Err() != nil {
			return errRunEnded
		}
		stored, err := t.reader.Read(body)
		if err != nil {
			return fmt.Errorf("reading a stored record: %w", err)
		}
		if stored.Type != schema.KindX.RejectedType() {
			event(retryplan.Record{ID: stored.ID, Subject: stored.Subject, Op: stored.Op})
			return nil
		}
		var record schema.Rejected
		if err := json.Unmarshal(body, &record, rawjson.Lenient); err != nil {
			return fmt.Errorf("reading record %s: %w", stored.ID, err)
		}
		return rejection(ctx, &record)
	})
}

// survey takes a rejection in the first pass. It tells the plan which events the
// input now gives, and counts the input if it is still rejected.
func (t *retrier) survey(_ context.Context, record *schema.Rejected) error {
	events, stillRejected := t.convert(record)
	if stillRejected && !record.Time.Before(t.since) {
		t.result.Rejected++
	}
	for _, item := range events {
		t.plan.Want(planRecord(&item.Event))
	}
	return nil
}

// decide takes a rejection in the second pass, and queues those of its events that are still due.
func (t *retrier) decide(ctx context.Context, record *schema.Rejected) error {
	if record.Time.Before(t.since) {
		return nil
	}
	events, _ := t.convert(record)
	for _, item := range events {
		store, first := t.plan.Decide(planRecord(&item.Event))
		if !store {
			t.result.Unchanged++
			continue
		}
		item.Event.Data.First = first
		t.batch = append(t.batch, *item.Clone())
		t.batchBytes += item.Size()
	}
	if t.batchBytes < maxRetryBatch {
		return nil
	}
	return t.storeBatch(ctx)
}

// convert decodes a rejection's input again. The events are valid until the next call.
func (t *retrier) convert(record *schema.Rejected) (events []*decode.Item, stillRejected bool) {
	if record.Data.Truncated {
		return nil, true
	}
	input := record.Data.Bytes
	if record.Data.Object != "" {
		var err error
		// The object store has a size limit, so old input may be gone.
		if input, err = t.history.Attachment(record.Data.Object); err != nil {
			t.logger.Warn("cannot read rejected input", "record", record.ID, "error", err)
			return nil, true
		}
	}
	items := t.decoder.Decode(decode.Frame{Data: input, Received: record.Time})
	for i := range items {
		switch items[i].Class {
		case decode.Event:
			events = append(events, &items[i])
		case decode.Rejected:
			stillRejected = true
		}
	}
	return events, stillRejected
}

func (t *retrier) storeBatch(ctx context.Context) error {
	stored, err := t.late.store(ctx, t.batch)
	if err != nil {
		return err
	}
	t.result.Stored += stored
	t.result.Unchanged += len(t.batch) - stored
	t.batch = nil
	t.batchBytes = 0
	return nil
}

func planRecord(e *schema.XEvent) retryplan.Record {
	return retryplan.Record{ID: e.ID, Subject: e.Subject, Op: e.Data.Op}
}
