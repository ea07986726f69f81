package api

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/feedgate/feedgate/internal/rawjson"
)

const (
	// latestChannel carries a message for each new post, be it a topic or a reply.
	latestChannel = "/latest"
	// pollTimeout is well past the 25 s for which the forum holds a poll.
	pollTimeout = time.Minute
)

// A Subscription is a place in the forum's message bus.
type Subscription struct {
	client   *Client
	id       string
	polls    int
	position int64
}

// Subscribe returns a subscription to new posts. It makes no request.
func (c *Client) Subscribe() *Subscription {
	return &Subscription{client: c, id: strings.ToLower(rand.Text()), position: -1}
}

// Poll waits for messages. One that this reader may not see only moves the position.
func (s *Subscription) Poll(ctx context.Context) (messages int, moved bool, err error) {
	s.polls++
	form := url.Values{latestChannel: {strconv.FormatInt(s.position, 10)}, "__seq": {strconv.Itoa(s.polls)}}
	position := s.position
	err = s.client.do(ctx, request{
		purpose: "poll the message bus", path: "/message-bus/" + s.id + "/poll", form: form.Encode(),
		timeout: pollTimeout, policy: Policy{Urgent: true},
		// Idle polling alone would spend more than a user key's daily quota.
		keyless: s.client.options.Credentials.UserAPIKey != "",
		read: func(resp *http.Response, _ uint64) error {
			body, err := s.client.readBody(resp)
			if err != nil {
				return err
			}
			position, messages, err = ParseBus(body, s.position)
			return err
		},
	})
	if err != nil {
		return 0, false, err
	}
	if position < 0 {
		return 0, false, errors.New("poll the message bus: it did not take the subscription")
	}
	moved = position != s.position
	s.position = position
	return messages, moved, nil
}

// ParseBus returns the position after a reply, and the reply's number of messages.
func ParseBus(body []byte, position int64) (int64, int, error) {
	var reply []struct {
		ID      int64          `json:"message_id"`
		Channel string         `json:"channel"`
		Data    jsontext.Value `json:"data"`
	}
	if json.Unmarshal(body, &reply, rawjson.Lenient) != nil {
		return 0, 0, ErrNotDiscourse
	}
	messages := 0
	for _, m := range reply {
		switch m.Channel {
		case latestChannel:
			position = m.ID
			messages++
		case "/__status":
			positions := map[string]int64{latestChannel: position}
			if json.Unmarshal(m.Data, &positions, rawjson.Lenient) != nil {
				return 0, 0, ErrNotDiscourse
			}
			position = positions[latestChannel]
		}
	}
	return position, messages, nil
}
