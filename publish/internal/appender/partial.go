package appender

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/stream"
)

// When the broker's storage fills in the middle of a batch, its answer does not
// say what it stored. That holds for atomic batches too, unless the stream is replicated.

// mayBePartial reports whether the outcome of a batch is one of those.
func mayBePartial(b batch, answer ack, err error) bool {
	if _, cutShort := errors.AsType[cutShortError](err); cutShort {
		return true
	}
	switch {
	case !b.atomic:
		return false
	case err != nil: // nats-server 2.15 stops, and says nothing
		return errors.Is(err, context.DeadlineExceeded)
	case answer.Error != nil: // 2.12 goes on, and answers for the last message alone
		return conn.IsFull(conn.ExplainRefusal(answer.Stream, answer.Error))
	}
	return answer.Sequence < b.after+uint64(len(b.records))
}

// readBack returns the indexes of the batch's records that the stream has directly after b.after.
func readBack(ctx context.Context, s *stream.Stream, b batch) (stored []int, err error) {
	current, err := s.Reopen(ctx)
	if err != nil {
		return nil, err
	}
	written := stream.Range{
		First: b.after + 1, Last: min(current.Info().State.LastSeq, b.after+uint64(len(b.records))), HeadersOnly: true,
	}
	next := 0
	err = current.Scan(ctx, written, func(m stream.Message) error {
		if m.Sequence != written.First+uint64(len(stored)) {
			return errors.New("records were removed from the stream before their batch could be counted")
		}
		for next < len(b.records) && b.id(next) != m.ID {
			next++
		}
		if next == len(b.records) {
			return errOtherWriter
		}
		stored = append(stored, next)
		next++
		return nil
	})
	if errors.Is(err, errOtherWriter) {
		return stored, nil
	}
	return stored, err
}

var errOtherWriter = errors.New("the rest is another writer's")

// separate splits records into those with these ascending indexes, and the others.
func separate(records []ingest.Record, indexes []int) (chosen, others []ingest.Record) {
	for i, record := range records {
		if len(chosen) < len(indexes) && indexes[len(chosen)] == i {
			chosen = append(chosen, record)
		} else {
			others = append(others, record)
		}
	}
	return chosen, others
}

// headroom keeps atomic batches away from the account's storage limit. At that
// limit nats-server 2.12 skips a record that does not fit, and stores a smaller one after it.
type headroom struct {
	// batches is how many more full batches surely fit.
	batches int64
	checked time.Time
}

// take reports whether one more batch surely fits.
func (h *headroom) take(ctx context.Context, c *conn.Conn) bool {
	if time.Since(h.checked) > time.Second || h.batches == 1 {
		h.checked = time.Now()
		h.batches = freeBatches(ctx, c)
	}
	h.batches--
	return h.batches >= 0
}

// freeBatches counts on half of the account's free storage, because others write to it too.
func freeBatches(ctx context.Context, c *conn.Conn) int64 {
	account, err := c.JS.AccountInfo(ctx)
	if err != nil {
		return 0
	}
	tier, tiered := account.Tiers["R1"]
	if !tiered {
		tier = account.Tier
	}
	if tier.Limits.MaxStore < 0 {
		return math.MaxInt64
	}
	return (tier.Limits.MaxStore - int64(tier.Store)) / 2 / maxBatchBytes
}
