package reader

import (
	"context"
	"errors"
	"net/http"

	"github.com/feedgate/feedgate/ingest/discourse/internal/api"
	"github.com/feedgate/feedgate/ingest/discourse/internal/paging"
)

// A Lookup reads posts one by one, where no page shows them. It remembers
// their topics, so it is for one short job.
type Lookup struct {
	client   *api.Client
	detector *paging.Detector
	policy   func() api.Policy
	topics   map[int64]topicReply
}

type topicReply struct {
	topic api.Topic
	err   error
}

func newLookup(client *api.Client, detector *paging.Detector, policy func() api.Policy) Lookup {
	return Lookup{client: client, detector: detector, policy: policy, topics: map[int64]topicReply{}}
}

// Read returns a post as a page would show it, or found false if the forum
// refuses it. A post that the forum cannot render comes back as Unreadable.
func (l Lookup) Read(ctx context.Context, id int64) (post api.Post, found bool, err error) {
	post, answer, err := l.client.LookUp(ctx, id, l.policy())
	if answer == api.Forbidden {
		// A key that is refused for a moment gets the same answer, so ask twice.
		post, answer, err = l.client.LookUp(ctx, id, l.policy())
	}
	if err == nil && answer != api.Served {
		return api.Post{}, false, nil
	}
	var failingTopic int64
	if err == nil && !post.Withdrawn && !post.ListedByOldReleases && post.TopicID != 0 {
		failingTopic = post.TopicID
		err = l.addTopic(ctx, &post)
	}
	if api.IsRenderFailure(err) || isRefusal(err) {
		return api.Post{ID: id, Unreadable: true, TopicID: failingTopic, Fetch: l.client.NextFetch()}, true, nil
	}
	if post.ListedByOldReleases && l.detector.Mode() == paging.ByID {
		post.Withdrawn = true
	}
	return post, err == nil, err
}

func (l Lookup) addTopic(ctx context.Context, post *api.Post) error {
	reply, known := l.topics[post.TopicID]
	if !known {
		reply.topic, reply.err = l.client.Topic(ctx, post.TopicID, l.policy())
		l.topics[post.TopicID] = reply
	}
	if reply.err != nil && post.Flaw != "" {
		return nil // the same flaw spoils the topic, and a rejection needs none
	}
	post.SetTopic(reply.topic)
	return reply.err
}

// isRefusal reports whether Discourse itself, and no firewall, refused a request.
func isRefusal(err error) bool {
	e, ok := errors.AsType[*api.StatusError](err)
	return ok && (e.Status == http.StatusNotFound || e.Status == http.StatusForbidden && e.Type != "")
}

// ServesAny reports whether the forum serves one of these posts by id. The error
// is that of a lookup that got no answer, if none was served.
func (l Lookup) ServesAny(ctx context.Context, ids []int64) (bool, error) {
	var failure error
	for _, id := range ids {
		post, answer, err := l.client.LookUp(ctx, id, l.policy())
		if err == nil && answer == api.Served && post.Flaw == "" {
			return true, nil
		}
		failure = errors.Join(failure, err)
	}
	return false, failure
}
