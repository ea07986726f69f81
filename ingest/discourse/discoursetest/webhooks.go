package discoursetest

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// A Webhook is one call that the forum would make.
type Webhook struct {
	// Event is a name such as "post_edited".
	Event  string
	Header http.Header
	Body   []byte
}

// Request returns the call as a request to url.
func (w Webhook) Request(ctx context.Context, url string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(w.Body))
	if err != nil {
		return nil, err
	}
	req.Header = w.Header.Clone()
	return req, nil
}

type webhooks struct {
	queue  []Webhook
	lastID int
}

// Webhooks takes the calls that were queued since the last time. The test
// delivers them, in any order and as often as it likes, as Discourse may.
func (f *Forum) Webhooks() []Webhook {
	f.mu.Lock()
	defer f.mu.Unlock()
	queue := f.webhooks.queue
	f.webhooks.queue = nil
	return queue
}

// Ping queues the call that the Ping button of a webhook makes.
func (f *Forum) Ping() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queueWebhook("ping", `"OK"`)
}

// postWebhook renders the post as the system user does, so it holds even a whisper's text.
func (f *Forum) postWebhook(event string, r *row) {
	if f.opts.WebhookSecret == "" || event == "" {
		return
	}
	system := reader{keyed: true, member: true, staff: true}
	f.queueWebhook(event, string(f.render(nil, *r, view{reader: system, listed: true})))
}

func (f *Forum) topicWebhook(event string, first *row) {
	payload := fmt.Sprintf(`{"id":%d,"title":"%s","category_id":%d}`, first.topicID, first.topic.title(first.topicID), first.topic.category)
	f.queueWebhook(event, payload)
}

func (f *Forum) queueWebhook(event, payload string) {
	if f.opts.WebhookSecret == "" {
		return
	}
	eventType, _, _ := strings.Cut(event, "_")
	body := fmt.Appendf(nil, `{"%s":%s}`, eventType, payload)
	mac := hmac.New(sha256.New, []byte(f.opts.WebhookSecret))
	mac.Write(body)
	f.webhooks.lastID++
	f.webhooks.queue = append(f.webhooks.queue, Webhook{Event: event, Body: body, Header: http.Header{
		"Content-Type":                {"application/json"},
		"X-Discourse-Instance":        {"https://forum.example"},
		"X-Discourse-Event-Id":        {strconv.Itoa(f.webhooks.lastID)},
		"X-Discourse-Event-Type":      {eventType},
		"X-Discourse-Event":           {event},
		"X-Discourse-Event-Signature": {fmt.Sprintf("sha256=%x", mac.Sum(nil))},
	}})
}
