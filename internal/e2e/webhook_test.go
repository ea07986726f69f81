//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/schema"
)

// call makes a webhook call to the gateway, and returns the status of the answer.
func (g *gateway) call(f *forum, hook discoursetest.Webhook) int {
	g.t.Helper()
	address := g.process().Await(g.t, `webhook_listen=(\S+)`)
	request, err := hook.Request(g.t.Context(), "http://"+address+"/discourse/"+f.name)
	must(g.t, err)
	response, err := client.Do(request)
	must(g.t, err)
	response.Body.Close()
	return response.StatusCode
}

func TestAWebhookReachesTheOwnerFromAnyReplica(t *testing.T) {
	t.Parallel()
	const secret = "webhook-secret-0123"
	b := newBroker(t)
	// Only a webhook can tell the gateway of an edit to an old post.
	f := newForum(t, "meta", discoursetest.Options{WebhookSecret: secret, History: 300},
		"webhook_secret: "+secret, "backfill: true", "watch_topics: 0", "sweep_interval: 24h")
	c := b.config(f)
	c.top = []string{"webhook_listen: 127.0.0.1:0"}
	owner := startGateway(t, c)
	f.begin(b)
	eventually(t, "the backfill is done", func() bool {
		progress := owner.status(f).Backfill
		return progress.Total > 0 && progress.Done == progress.Total
	})
	standby := startGateway(t, c)
	standby.process().Await(t, "standing by")

	edit := func(id int64) discoursetest.Webhook {
		f.Webhooks() // drop the earlier calls
		f.Edit(id)
		return f.Webhooks()[0]
	}
	awaitEdit := func(id int64) {
		eventually(t, fmt.Sprint("the edit of post ", id), func() bool {
			record := decode[*schema.Post](t, b.newest(&f.upstream))
			return record.Type == schema.TypePostEdited && record.Subject == fmt.Sprint(id)
		})
	}
	old := f.Visible(false)

	hook := edit(old[1].ID)
	forged := hook
	forged.Body = append([]byte(" "), hook.Body...)
	if code := standby.call(f, forged); code != http.StatusUnauthorized {
		t.Errorf("a call with the wrong signature got %d", code)
	}
	if code := standby.call(f, hook); code != http.StatusOK {
		t.Errorf("a signed call got %d", code)
	}
	awaitEdit(old[1].ID)

	// The forum makes each call once, so one that comes during a failover must wait.
	owner.kill()
	if code := standby.call(f, edit(old[2].ID)); code != http.StatusOK {
		t.Errorf("a call during the failover got %d", code)
	}
	standby.awaitState(f, status.Running)
	awaitEdit(old[2].ID)
	standby.wantMetrics(`webhook_calls_total{code="200"} 2`, `webhook_calls_total{code="401"} 1`)
}
