package erasure

import (
	"context"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish/internal/stream"
	"github.com/feedgate/feedgate/schema"
)

// A Step is a part of an erasure that only the source's owner can do. It is safe to repeat.
type Step struct {
	// List has digests to add to the source's list.
	List []Digest `json:"list,omitzero"`
	// Notices are delete records to store. The stream had none of them up to the sequence After.
	Notices []Notice `json:"notices,omitzero"`
	After   uint64   `json:"after,omitzero"`
}

// A Notice stands for the delete record of an erased post.
type Notice struct {
	PostID string `json:"post_id"`
	// Key is the key that the post was published under.
	Key string `json:"key,omitzero"`
	// Extra marks the notice for a post's second key, or a later one. Its id ends in the key.
	Extra bool `json:"extra,omitzero"`
}

// Record makes the notice's record.
func (n Notice) Record(origin ingest.Origin, now time.Time) ingest.Record {
	var record schema.Record
	if origin.Kind == schema.KindDiscourse {
		record = schema.ErasedPost(origin.Name, n.PostID, n.Key, now)
	} else {
		tweet := schema.ErasedTweet(origin.Name, n.PostID, now)
		if n.Extra {
			tweet.ID += ":" + schema.EscapeID(n.Key)
		}
		record = tweet
	}
	attributes := record.Attributes()
	return ingest.Record{Type: attributes.Type, ID: attributes.ID, Key: n.Key, Body: record.AppendJSON(nil)}
}

// Due returns the records of the notices that the stream does not have yet. An
// owner that died before it answered may have stored some.
func (step Step) Due(ctx context.Context, s *stream.Stream, origin ingest.Origin) ([]ingest.Record, error) {
	if len(step.Notices) == 0 {
		return nil, nil
	}
	current, err := s.Reopen(ctx)
	if err != nil {
		return nil, err
	}
	source := origin.String()
	stored := map[string]bool{}
	since := stream.Range{First: step.After + 1, Last: current.Info().State.LastSeq, HeadersOnly: true}
	err = current.Scan(ctx, since, func(m stream.Message) error {
		if m.IsFrom(source) {
			stored[m.ID] = true
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var due []ingest.Record
	now := time.Now()
	for _, notice := range step.Notices {
		record := notice.Record(origin, now)
		if !stored[schema.MsgID(source, record.ID)] {
			due = append(due, record)
		}
	}
	return due, nil
}
