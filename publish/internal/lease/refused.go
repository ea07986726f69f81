package lease

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/feedgate/feedgate/publish/internal/conn"
)

// Tools read a source's status from its lease. While full storage refuses the
// lease, its holder answers requests on this subject instead.
const refusedSubject = "feedgate.held"

// answerWindow is how long a tool waits for a further answer.
const answerWindow = 250 * time.Millisecond

// AskRefused returns the holders whose leases the broker has no room for. If
// there is none, the broker says so at once.
func AskRefused(ctx context.Context, c *conn.Conn) []Holder {
	answers, err := c.NATS.SubscribeSync(c.NATS.NewInbox())
	if err != nil {
		return nil // the caller's next request reports what is wrong with the connection
	}
	defer func() { _ = answers.Unsubscribe() }() // it fails only on a closed connection
	if c.NATS.PublishRequest(c.Names.Subject(refusedSubject), answers.Subject, nil) != nil {
		return nil
	}
	var holders []Holder
	for ctx.Err() == nil {
		answer, err := answers.NextMsg(answerWindow)
		if err != nil {
			break
		}
		if holder := ParseHolder(answer.Data); holder.Status.Name != "" {
			holders = append(holders, holder)
		}
	}
	return holders
}

// answerTools answers [AskRefused] until stop is called.
func answerTools(claim Claim) (stop func()) {
	c := claim.Bucket.Stream.Conn()
	subscription, err := c.NATS.Subscribe(c.Names.Subject(refusedSubject), func(request *nats.Msg) {
		if value, err := claim.value(); err == nil {
			_ = request.Respond(value) // the tool then shows the source without an owner
		}
	})
	if err != nil {
		return func() {}
	}
	return func() { _ = subscription.Unsubscribe() } // it fails only on a closed connection
}
