package publish

import (
	"context"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish/internal/provision"
)

// reviewInterval is how soon a running gateway mentions a changed stream or bucket.
const reviewInterval = 30 * time.Second

// review logs what is wrong with the streams and buckets: at the start, and again
// when someone changes them. It returns when ctx ends.
func (b *Broker) review(ctx context.Context) {
	logged := map[ingest.Finding]bool{}
	for {
		if findings, err := b.findings(ctx); err == nil { // the sources report an outage
			current := map[ingest.Finding]bool{}
			for _, finding := range findings {
				if !logged[finding] {
					b.opts.Log.Warn(finding.Detail, "mend", finding.Hint)
				}
				current[finding] = true
			}
			logged = current
		}
		if retry.Sleep(ctx, reviewInterval) != nil {
			return
		}
	}
}

func (b *Broker) findings(ctx context.Context) ([]ingest.Finding, error) {
	c, err := b.dialer.Conn()
	if err != nil {
		return nil, err
	}
	return provision.Review(ctx, c, b.settings(), b.opts.Kinds)
}
