package recovery

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/publish/internal/stream"
)

// recentRecords is how much of the stream's end is searched for every source with no checkpoint.
const recentRecords = 10_000

// A FirstSight is the cursor bucket and the stream as this process first saw
// them, before it wrote to either.
type FirstSight struct {
	Bucket, Stream *jetstream.StreamInfo
	// BeforeSource says that the source was added to the config only afterwards.
	BeforeSource bool
}

// bucketWasLost reports whether the stream had a history of which the bucket knew nothing.
func (f FirstSight) bucketWasLost() bool {
	return f.Bucket.State.Msgs == 0 && f.Stream.State.LastSeq > 0
}

// lostCheckpoint reports whether a source with no checkpoint probably had one in a bucket that was lost.
func (f FirstSight) lostCheckpoint() bool { return f.bucketWasLost() && !f.BeforeSource }

// hasRecords reports whether a source with no checkpoint has records in the stream.
//
// A source writes its checkpoint before its first record. So it has no record
// from the time that the bucket remembers, and that part of the stream need not be read.
func (r Recovery) hasRecords(ctx context.Context) (bool, error) {
	search := func(first, last uint64) (bool, error) {
		return r.Index.has(ctx, r.Stream, r.source(), stream.Range{First: first, Last: min(last, r.end())})
	}
	bucket := r.FirstSight.Bucket
	sameStream := r.FirstSight.Stream.Created.Equal(r.Stream.Info().Created)
	var forgotten uint64
	switch {
	case r.Checkpoints.KeyExisted():
		return search(1, r.end())
	case r.FirstSight.bucketWasLost() && sameStream: // a source that is added may have run before
		forgotten = 1
	case r.FirstSight.bucketWasLost(), bucket.Created.After(r.Stream.Info().State.FirstTime):
		return search(1, r.end())
	default: // a power cut or a restore may have taken the bucket's last writes
		var err error
		if forgotten, err = r.Stream.FirstSince(ctx, bucket.State.LastTime); err != nil {
			return false, err
		}
	}
	found, err := search(forgotten, r.FirstSight.Stream.State.LastSeq)
	if found || err != nil {
		return found, err
	}
	// Another gateway may have written to the bucket since then, which hides the loss.
	return search(r.end()-min(r.end(), recentRecords)+1, r.end())
}
