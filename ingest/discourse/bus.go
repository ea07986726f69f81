package discourse

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/feedgate/feedgate/internal/rawjson"
	"github.com/feedgate/feedgate/internal/retry"
)

const (
	// channel carries a message for each new post, be it a topic or a reply.
	channel = "/latest"
	// pollGap is the least time between polls, and so between woken scans.
	pollGap = 200 * time.Millisecond
	// pollTimeout is well past the 25 s for which the forum holds a poll.
	pollTimeout = time.Minute
)

// A subscription is a place in the forum's message bus.
type subscription struct {
	client   *client
	id       string
	seq      int
	position int64
}

func (c *client) subscribe() *subscription {
	return &subscription{client: c, id: strings.ToLower(rand.Text()), position: -1}
}

// poll waits for news. Messages that we may not see only move the position.
func (s *subscription) poll(ctx context.Context) (messages int, moved bool, err error) {
	s.seq++
	call := call{
		path: "/message-bus/" + s.id + "/poll", urgent: true, timeout: pollTimeout,
		form: url.Values{channel: {strconv.FormatInt(s.position, 10)}, "__seq": {strconv.Itoa(s.seq)}}.Encode(),
		// Idle polling alone would spend more than a user key's daily quota.
		keyless: s.client.config.UserAPIKey != "",
	}
	if _, err := s.client.do(ctx, &call); err != nil {
		return 0, false, fmt.Errorf("poll the message bus: %w", err)
	}
	position, messages, err := parseBus(call.body, s.position)
	if err == nil && position < 0 {
		err = errors.New("it did not take the subscription")
	}
	if err != nil {
		return 0, false, fmt.Errorf("poll the message bus: %w", err)
	}
	moved, s.position = position != s.position, position
	return messages, moved, nil
}

// parseBus returns the position after a reply, and its number of messages.
func parseBus(body []byte, position int64) (int64, int, error) {
	var reply []struct {
		ID      int64          `json:"message_id"`
		Channel string         `json:"channel"`
		Data    jsontext.Value `json:"data"`
	}
	if json.Unmarshal(body, &reply, rawjson.Lenient) != nil {
		return 0, 0, errNotDiscourse
	}
	messages := 0
	for _, m := range reply {
		switch m.Channel {
		case channel:
			position = m.ID
			messages++
		case "/__status":
			positions := map[string]int64{channel: position}
			if json.Unmarshal(m.Data, &positions, rawjson.Lenient) != nil {
				return 0, 0, errNotDiscourse
			}
			position = positions[channel]
		}
	}
	return position, messages, nil
}

// A signal wakes the live scan.
type signal struct {
	messages int
	// down says that no more signals can be counted on.
	down bool
}

// listen turns the bus into signals. It does not poll while a signal waits, so
// a busy forum's messages coalesce and polls never crowd out scans.
func (r *run) listen(ctx context.Context) error {
	sub := r.client.subscribe()
	backoff := retry.Backoff{Min: time.Second, Max: time.Minute}
	// A forum that answers at once with nothing gets half of the budget at most.
	idleGap := max(500*time.Millisecond, 2*r.budget.turn(r.config.UserAPIKey == ""))
	down := false
	for {
		began := time.Now()
		messages, moved, err := sub.poll(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		next := began.Add(pollGap)
		switch {
		case err != nil:
			next = time.Now().Add(backoff.Next())
		case !moved:
			next = began.Add(idleGap)
			fallthrough
		default:
			backoff.Reset()
			r.monitor.Contact()
		}
		changed := down != (err != nil)
		if down = err != nil; changed && down {
			r.monitor.Log.Warn("the message bus does not work, so new posts are found by timer", "every", r.pollInterval(down), "error", err)
		} else if changed {
			r.monitor.Log.Info("the message bus works again")
		}
		if moved || changed {
			select {
			case r.signals <- signal{messages, down}:
			case <-ctx.Done():
			}
		}
		if err := retry.Sleep(ctx, time.Until(next)); err != nil {
			return err
		}
	}
}
