package publish

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/schema"
)

func TestRecoveryAcrossASwitchOfLayouts(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	for i, layout := range []string{"plain", "keyed", "plain", "keyed"} {
		once(t, open(t, Config{URL: s.URL, Subjects: layout}), "a", func(c *counter) {
			if c.at != 10*i || c.gaps != 0 || c.log.Limits().Keyed != (layout == "keyed") {
				t.Fatalf("%s: recovered to %d with %d gaps and %+v", layout, c.at, c.gaps, c.log.Limits())
			}
			must(t, errors.Join(c.add(5), c.save(), c.add(5)))
		})
	}
	info, err := streamX(t, s.JS).Info(t.Context(), jetstream.WithSubjectFilter(">"))
	must(t, err)
	if got := info.State.Subjects; len(got) != 2 || got["x.n"] != 20 || got["x.a._.n"] != 20 {
		t.Errorf("the stream has the subjects %v", got)
	}
}

func TestReadFindsBothLayouts(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	var b *Broker
	for i, layout := range []string{"plain", "keyed"} {
		b = open(t, Config{URL: s.URL, Prefix: "p", Subjects: layout})
		writeAs(t, b, feedA, func(log ingest.Log) {
			follow := postBy(feedA, 10*i+3, "8", "a.*", 0)
			follow.Type = "x.follow"
			appendAndSave(t, log, postBy(feedA, 10*i+1, "8", "44", 0), postBy(feedA, 10*i+2, "8", "55", 0), follow,
				rejectedBy(feedA, log.Limits(), 10*i+4, "8", 1))
		})
	}
	for subject, want := range map[string]string{
		"":                    "1 2 3 rejected:4 11 12 13 rejected:14",
		"x.tweet.create":      "1 2 11 12",
		"x.tweet.>":           "1 2 11 12",
		"x.*":                 "3 13",
		"*.feedgate.rejected": "rejected:4 rejected:14",
		"x.*.44.>":            "11",
		"x.*._.>":             "13 rejected:14",
		"x.a.>":               "11 12 13 rejected:14",
	} {
		wantIDs(t, b, subject, strings.Fields(want)...)
	}
}

// fromManual returns the fenced block of a page that starts with this text.
func fromManual(t *testing.T, page, start string) string {
	text, err := os.ReadFile("../docs/" + page)
	must(t, err)
	_, rest, found := strings.Cut(string(text), "```\n"+start)
	if !found {
		t.Fatalf("%s has no block that starts with %s", page, start)
	}
	block, _, _ := strings.Cut(rest, "```")
	return start + block
}

// startWithShippedUsers runs a server on deploy/nats.conf, with an addition after the first place that has anchor.
func startWithShippedUsers(t *testing.T, anchor, addition string) *natstest.Server {
	shipped, err := os.ReadFile("../deploy/nats.conf")
	must(t, err)
	config := strings.Replace(string(shipped), anchor, anchor+"\n"+addition, 1)
	for _, user := range []string{"FEEDGATE", "SUBSCRIBER", "ADMIN", "SUPPORT"} {
		config = strings.ReplaceAll(config, "$"+user+"_NATS_PASSWORD", "secret")
	}
	return natstest.StartWith(t, config, nats.UserInfo("admin", "secret"))
}

func TestAUserCanBeHeldToOneCategory(t *testing.T) {
	t.Parallel()
	s := startWithShippedUsers(t, "permissions: $SUBSCRIBER}", fromManual(t, "consuming.md", "{user: support"))
	b := open(t, Config{URL: s.URL, User: "admin", Password: "secret", Subjects: "keyed"})
	meta := ingest.Origin{Kind: schema.KindDiscourse, Name: "meta"}
	writeAs(t, b, forumA, func(log ingest.Log) { appendAndSave(t, log, postBy(forumA, 1, "8", "7", 0)) })
	writeAs(t, b, meta, func(log ingest.Log) {
		appendAndSave(t, log, postBy(meta, 2, "8", "7", 0), postBy(meta, 3, "8", "77", 0), postBy(meta, 4, "9", "7", 0))
	})
	eraseAuthor(t, b, meta, "9")

	denials := make(chan error, 16)
	client, err := nats.Connect(s.URL, nats.UserInfo("support", "secret"), nats.CustomInboxPrefix("_INBOX_support"),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { denials <- err }))
	must(t, err)
	defer client.Close()
	js, err := jetstream.New(client)
	must(t, err)
	consumer, err := js.CreateConsumer(t.Context(), "DISCOURSE", jetstream.ConsumerConfig{Durable: "support", FilterSubject: "discourse.meta.7.>"})
	must(t, err)
	batch, err := consumer.Fetch(int(consumer.CachedInfo().NumPending), jetstream.FetchMaxWait(time.Minute))
	must(t, err)
	var got []string
	for m := range batch.Messages() {
		got = append(got, m.Subject()+" "+m.Headers().Get(jetstream.MsgIDHeader))
		must(t, m.DoubleAck(t.Context()))
	}
	if want := []string{"discourse.meta.7.post /discourse/meta/2", "discourse.meta.7.post.removed /discourse/meta/4:erase"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}

	const create = "$JS.API.CONSUMER.CREATE.DISCOURSE.support"
	for _, subject := range []string{
		create, create + ".discourse.>", create + ".discourse.meta.77.>", create + ".discourse.*.7.>",
		"$JS.API.STREAM.MSG.GET.DISCOURSE", "$JS.API.STREAM.MSG.DELETE.DISCOURSE", "feedgate.command.a.token",
	} {
		must(t, client.Publish(subject, nil))
		wantError(t, <-denials, "Permissions Violation", subject)
	}
	for _, subject := range []string{"discourse.>", "_INBOX.>"} {
		_, err := client.SubscribeSync(subject)
		must(t, err)
		wantError(t, <-denials, "Permissions Violation", subject)
	}
	// The permission is for the request's subject. The server must hold the request's body to it.
	for _, filter := range []string{`"filter_subject":"discourse.>"`, `"filter_subjects":["discourse.meta.7.>","discourse.a.>"]`} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		reply, err := client.RequestWithContext(ctx, create+".discourse.meta.7.>",
			[]byte(`{"stream_name":"DISCOURSE","config":{"durable_name":"support","ack_policy":"explicit",`+filter+`}}`))
		cancel()
		must(t, err)
		if !strings.Contains(string(reply.Data), `"error"`) {
			t.Errorf("the server accepted %s: %s", filter, reply.Data)
		}
	}
}
