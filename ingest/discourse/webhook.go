package discourse

import (
	"net/http"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/internal/webhook"
)

// Webhook implements [ingest.WebhookReceiver]. Without a webhook_secret, no call is signed rightly.
func (s *Source) Webhook(header http.Header, body []byte) (ingest.Command, error) {
	return webhook.Parse(s.config.WebhookSecret, header, body)
}
