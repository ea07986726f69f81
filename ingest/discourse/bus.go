package discourse

import (
	"context"
	"time"

	"github.com/feedgate/feedgate/internal/retry"
)

// pollGap is the least time between polls, and so between the scans that they prompt.
const pollGap = 200 * time.Millisecond

// A signal wakes the live scan.
type signal struct {
	// messages counts the new posts that the bus announced.
	messages int
	// down says that no more signals can be counted on.
	down bool
}

// A busListener turns the message bus into signals. It does not poll while a
// signal waits, so a busy forum's messages coalesce, and polls never crowd out scans.
type busListener struct {
	source  *Source
	signals chan<- signal
}

func (b busListener) run(ctx context.Context) error {
	s := b.source
	subscription := s.client.Subscribe()
	backoff := retry.Backoff{Min: time.Second, Max: time.Minute}
	// A forum that answers at once with nothing gets half of the budget at most.
	idleGap := max(500*time.Millisecond, 2*s.budget.Interval(s.config.UserAPIKey == ""))
	wasDown := false
	for {
		began := time.Now()
		messages, moved, err := subscription.Poll(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		next := began.Add(idleGap)
		if moved {
			next = began.Add(pollGap)
		}
		down := err != nil
		if down {
			next = time.Now().Add(backoff.Next())
		} else {
			backoff.Reset()
			s.monitor.Contact()
		}
		switch {
		case down && !wasDown:
			s.monitor.Log.Warn("the message bus does not work, so new posts are found by timer", "every", s.config.pollInterval(down), "error", err)
		case wasDown && !down:
			s.monitor.Log.Info("the message bus works again")
		}
		if moved || down != wasDown {
			select {
			case b.signals <- signal{messages: messages, down: down}:
			case <-ctx.Done():
			}
		}
		wasDown = down
		if err := retry.Sleep(ctx, time.Until(next)); err != nil {
			return err
		}
	}
}
