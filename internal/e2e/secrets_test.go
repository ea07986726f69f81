//go:build unix

package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/schema"
)

// Every secret has this in it, whichever way its other characters get escaped.
const marker = "s3cr3t"

func secret(name string) string { return name + "+" + marker + "/0123456789" }

func wantNoSecret(t *testing.T, where, text string) {
	t.Helper()
	if text == "" {
		t.Errorf("%s is empty, which proves nothing", where)
	}
	if at := strings.Index(text, marker); at >= 0 {
		t.Errorf("%s shows a secret: %q", where, text[max(at-200, 0):min(at+40, len(text))])
	}
}

// searchOutputs looks at all that a person can get from a gateway and the tools.
func searchOutputs(g *gateway, commands ...string) {
	g.t.Helper()
	for _, command := range commands {
		stdout, stderr, _ := g.tool(strings.Fields(command)...) // most have a fault to report
		wantNoSecret(g.t, "`feedgate "+command+"`", string(stdout)+stderr)
	}
	wantNoSecret(g.t, "the log", g.output())
}

func TestSecretsStaySecret(t *testing.T) {
	t.Parallel()
	node := natstest.Run(t, 1, fmt.Sprintf("authorization { user: gate, password: %q }", secret("nats")))[0]
	address := func(password string) string {
		return (&url.URL{Scheme: "nats", User: url.UserPassword("gate", password), Host: node.Addr}).String()
	}
	b := &broker{t, []*natstest.Process{node}, address(secret("nats")), natstest.Connect(t, address(secret("nats")))}

	inQuery := newFeed(t, "in-query", xtest.Options{Token: secret("query"), TokenQuery: "key"}, "token: "+secret("query"), "token_query: key")
	keyed := newForum(t, "keyed", discoursetest.Options{APIKey: secret("admin")}, "api_key: "+secret("admin"), "api_username: bot")
	// The feed's refusal echoes the token.
	badToken := newFeed(t, "bad-token", xtest.Options{Token: "another"}, "token: "+secret("bearer"))
	inURL := newFeed(t, "in-url", xtest.Options{Token: "another", TokenQuery: "token"})
	inURL.url += "?token=" + url.QueryEscape(secret("url"))
	badKey := newForum(t, "bad-key", discoursetest.Options{UserAPIKey: "another"}, "user_api_key: "+secret("user"))
	// A failed dial's error quotes the URL.
	goneFeed := newFeed(t, "gone-feed", xtest.Options{}, "token: "+secret("gone"), "token_query: key")
	goneForum := newForum(t, "gone-forum", discoursetest.Options{})
	hangsUp := newProxy(&broker{t: t}).url
	goneFeed.url = strings.Replace(hangsUp, "nats://", "ws://", 1)
	goneForum.url = strings.Replace(hangsUp, "nats://", "http://bot:"+url.QueryEscape(secret("basic"))+"@", 1)

	failing := []source{badToken, inURL, badKey, goneFeed, goneForum}
	c := b.config(append(failing, inQuery, keyed)...)
	g := startGateway(t, c)
	begin(b, inQuery, keyed)
	verify(b, inQuery, keyed)
	for _, s := range failing {
		g.awaitState(s, status.Failing)
	}

	// The provider echoes the token in an error, in a broken frame and in an event.
	inQuery.Send(fmt.Appendf(nil, `{"type":"error","message":"key %s is near its quota"}`, secret("query")))
	for _, frame := range []string{`{"id":"cut","sid":%q,"key":%q`, `{"id":"echo","sid":%q,"type":"key.used","key":%q}`} {
		inQuery.PublishRaw(func(sid string) xtest.Raw { return xtest.Raw{Head: fmt.Appendf(nil, frame, sid, secret("query"))} })
	}
	inQuery.Publish(1)
	inQuery.await(b)

	var rejected *jetstream.RawStreamMsg
	for _, msg := range append(b.records(inQuery.entry()), b.records(keyed.entry())...) {
		if wantNoSecret(t, "a record", fmt.Sprintf("%v%s", msg.Header, msg.Data)); msg.Subject == schema.KindX.RejectedType() {
			rejected = msg
		}
	}
	if rejected == nil {
		t.Fatal("the broken frame was not rejected")
	}
	for _, s := range c.sources {
		wantNoSecret(t, "a checkpoint", string(b.checkpoint(s.entry()).raw))
	}
	searchEndpoints := func() {
		for _, path := range []string{"/metrics", "/status", "/readyz"} {
			_, body := g.get(path)
			wantNoSecret(t, path, body)
		}
	}
	searchEndpoints()
	searchOutputs(g, "check", "status", "status --json", "doctor", "doctor --json", "cursor show in-query",
		"capture bad-token", "capture in-url", "rejected list", fmt.Sprint("rejected show x:", rejected.Sequence))

	c.url = address(secret("wrong"))
	refused := startGateway(t, c)
	if outcome := refused.wait(); outcome != "exit status 1" {
		t.Errorf("a wrong password ended with %q", outcome)
	}
	searchOutputs(refused, "status", "doctor")

	node.Kill()
	eventually(t, "the outage is logged", func() bool { return strings.Contains(g.output(), "lost the connection to NATS") })
	searchEndpoints()
	searchOutputs(g, "status")
}
