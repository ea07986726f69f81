package live

import (
	"context"

	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
	"github.com/feedgate/feedgate/ingest/discourse/internal/reader"
	"github.com/feedgate/feedgate/ingest/discourse/internal/refresh"
	"github.com/feedgate/feedgate/ingest/discourse/internal/task"
	"github.com/feedgate/feedgate/ingest/discourse/internal/tracker"
)

// A secondLookRequest has one of its fields set.
type secondLookRequest struct {
	// late is where a post may have committed below the newest page.
	late tracker.Range
	// ahead asks for a search above the position.
	ahead bool
}

// secondLook does, on the background budget, what only might find a new post.
type secondLook struct {
	reader   *reader.Reader
	requests chan secondLookRequest
	task     *task.OnDemand
}

func newSecondLook(r *reader.Reader, tasks *task.Group) *secondLook {
	s := &secondLook{reader: r, requests: make(chan secondLookRequest, 1)}
	s.task = tasks.OnDemand(s.look)
	return s
}

// ask drops the request if another is waiting.
func (s *secondLook) ask(request secondLookRequest) {
	task.Offer(s.requests, request)
	s.task.Wake()
}

func (s *secondLook) look(ctx context.Context) (err error) {
	select {
	case request := <-s.requests:
		if request.ahead {
			_, err = s.reader.SearchAhead(ctx, shortSearch)
		} else {
			_, err = refresh.NewRescan(s.reader, 0).Read(ctx, request.late, 2*paging.WindowCost)
		}
	default:
	}
	return err
}
