package owner

import (
	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/bus"
	"github.com/feedgate/feedgate/ingest/discourse/internal/record"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

// recovery is the source's [ingest.State]: it takes a checkpoint, and then the
// records that were stored after it.
type recovery struct {
	tracker *tracker.Tracker
	budget  *api.Budget
	watched *bus.Listener
}

func (r recovery) Load(c ingest.Checkpoint) error {
	extras, err := r.tracker.Load(c)
	if err != nil {
		return err
	}
	r.budget.Resume(extras.Spending)
	r.watched.Load(extras.Watched)
	return nil
}

func (r recovery) Apply(body []byte) error {
	change, ok, err := record.Decode(body)
	if !ok {
		return err
	}
	r.tracker.Replay(change)
	if p := change.Post; p.TopicID != 0 {
		r.watched.Saw(p.TopicID, p.ID)
	}
	return nil
}
