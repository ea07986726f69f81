//go:build unix

package e2e

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
)

func TestSourceWaitsWhileItsStreamHasInterestRetention(t *testing.T) {
	t.Parallel()
	b, feed := newBroker(t), newFeed(t, "feed", xtest.Options{})
	g := startGateway(t, b.config(feed))
	feed.begin(b)
	// Its interest keeps the records that are stored already.
	_, err := b.js.CreateConsumer(t.Context(), "X", jetstream.ConsumerConfig{Durable: "idle"})
	must(t, err)
	retain := func(policy jetstream.RetentionPolicy) {
		config := b.stream("X").CachedInfo().Config
		config.Retention = policy
		_, err := b.js.UpdateStream(t.Context(), config)
		must(t, err)
	}

	retain(jetstream.InterestPolicy)
	if problem := g.awaitState(feed, status.Failing).Problem; !strings.Contains(problem, "--retention=limits") {
		t.Errorf("the problem is %q", problem)
	}
	feed.produce(20)
	retain(jetstream.LimitsPolicy)
	verify(b, feed)
}
