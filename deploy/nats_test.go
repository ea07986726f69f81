package deploy_test

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/schema/schematest"
)

const password = "the-password"

// A secured deployment has the shipped NATS users, and TLS on every connection.
type secured struct {
	forum           *discoursetest.Forum
	feed            *xtest.Feed
	url, ca, config string
	server          *natstest.Process
}

func secure(t *testing.T) secured {
	s := secured{forum: discoursetest.New(discoursetest.Options{History: 120}), feed: xtest.New(xtest.Options{Token: "feed-token"})}
	forum, feed := httptest.NewTLSServer(s.forum), httptest.NewTLSServer(s.feed)
	t.Cleanup(forum.Close)
	t.Cleanup(feed.Close)
	t.Cleanup(s.feed.Drop)
	s.ca = write(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: forum.Certificate().Raw})))

	der, err := x509.MarshalPKCS8PrivateKey(forum.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	key := write(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
	config := fmt.Sprintf("tls {cert_file: %q, key_file: %q, timeout: 30}\n", s.ca, key)
	config += fmt.Sprintf("FEEDGATE_NATS_PASSWORD: %[1]q\nSUBSCRIBER_NATS_PASSWORD: %[1]q\nADMIN_NATS_PASSWORD: %[1]q\n", password)
	s.server = natstest.Run(t, 1, config+read(t, "nats.conf"))[0]
	s.url = "tls://" + s.server.Addr
	s.config = write(t, "feedgate.yaml", fmt.Sprintf(`
http: 127.0.0.1:0
nats: {url: %[2]q, ca: %[1]q, user: feedgate, password: %[5]q}
discourse: [{name: meta, url: %[3]q, ca: %[1]q, backfill: true, requests_per_minute: 3000}]
x: [{name: main, url: %[4]q, ca: %[1]q, token: feed-token}]
`, s.ca, s.url, forum.URL, strings.Replace(feed.URL, "https", "wss", 1)+"/v1/stream", password))
	return s
}

func (s secured) connect(t *testing.T, user string) jetstream.JetStream {
	ignore := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	nc, err := nats.Connect(s.url, nats.UserInfo(user, password), nats.RootCAs(s.ca), nats.Timeout(launch.Patience), ignore)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	if err != nil {
		t.Fatal(err)
	}
	return js
}

// consume takes n valid records from a stream, as the subscriber.
func (s secured) consume(t *testing.T, stream string, n int) {
	t.Helper()
	consumer, err := s.connect(t, "subscriber").CreateOrUpdateConsumer(t.Context(), stream, jetstream.ConsumerConfig{Durable: "indexer"})
	if err != nil {
		t.Fatal(err)
	}
	for i := range n {
		msg, err := consumer.Next(jetstream.FetchMaxWait(launch.Patience))
		if err == nil {
			err = errors.Join(schematest.Validate(msg.Data()), msg.DoubleAck(t.Context()))
		}
		if err != nil {
			t.Fatalf("record %d of %d in %s: %v", i+1, n, stream, err)
		}
	}
}

func TestEveryCommandWorksUnderTheShippedPermissionsOverTLS(t *testing.T) {
	s := secure(t)
	env := []string{"FEEDGATE_CONFIG=" + s.config}
	command := func(args ...string) string { return launch.Output(t, feedgate(t, env, args...)) }
	run := func() (*launch.Process, string) {
		gateway := launch.Run(t, feedgate(t, env, "run"))
		metrics := "http://" + gateway.Await(t, `http=(\S+)`) + "/metrics"
		awaitPage(t, metrics, "feedgate_broker_up 1")
		return gateway, metrics
	}
	command("doctor")

	owner, metrics := run()
	awaitPage(t, metrics, `source_owner{source="meta"} 1`, `source_owner{source="main"} 1`)
	eventually(t, func() error {
		if s.feed.Stats().Dials < 2 { // the first was the doctor's
			return errors.New("the gateway has not dialled the feed")
		}
		return s.feed.WaitConnected(t.Context())
	})
	s.feed.Publish(100)
	// This goes to the object store, and is long enough for flow control.
	const size = 8 << 20
	s.feed.PublishRaw(func(string) xtest.Raw { return xtest.Raw{Fill: size} })
	s.consume(t, "X", 101)
	s.consume(t, "DISCOURSE", 120)

	stream, err := s.connect(t, "subscriber").Stream(t.Context(), "X")
	if err != nil {
		t.Fatal(err)
	}
	if names := stream.ConsumerNames(t.Context()); <-names.Name() != "indexer" {
		t.Errorf("a subscriber cannot list the consumers: %v", names.Err())
	}

	mustContain(t, command("status"), "meta", "main", "indexer")
	mustContain(t, command("cursor", "show", "main"), "main")
	mustContain(t, command("rejected", "list"), "x:101")
	if got := command("rejected", "show", "x:101"); strings.Count(got, "a") != size {
		t.Errorf("rejected show printed %d bytes, want %d", len(got), size)
	}
	mustContain(t, command("rejected", "retry", "main"), "1 still rejected")
	mustContain(t, command("refetch", "meta", "1"), "1 unchanged")
	tail := launch.Run(t, feedgate(t, env, "tail", "--since", "1h", "--json"))
	tail.Await(t, `"120:create"`)
	tail.Await(t, `x\.feedgate\.rejected`)
	tail.Stop()

	standby, metrics := run()
	owner.Stop()
	s.feed.Publish(10)
	s.forum.Post()
	s.consume(t, "X", 10)
	s.consume(t, "DISCOURSE", 1)
	awaitPage(t, metrics, `feedgate_consumer_pending_messages{consumer="indexer",stream="X"} 0`)
	standby.Stop()

	command("cursor", "set", "meta", "100")
	command("cursor", "reset", "main")
	command("doctor")
	if refused := matches(`(Violation.*)`, s.server.Log()); len(refused) > 0 {
		t.Errorf("NATS refused:\n%s", strings.Join(refused, "\n"))
	}
}

func TestShippedPermissionsRefuseTheRest(t *testing.T) {
	s := secure(t)
	destructive := []string{
		"$JS.API.STREAM.DELETE.X", "$JS.API.STREAM.PURGE.X", "$JS.API.STREAM.UPDATE.X", "$JS.API.STREAM.MSG.DELETE.X",
		"$JS.API.STREAM.DELETE.KV_feedgate_cursors", "$JS.API.STREAM.CREATE.ORDERS", "$JS.API.CONSUMER.CREATE.ORDERS.a", "orders.new",
	}
	for user, subjects := range map[string][]string{
		"feedgate":   destructive,
		"subscriber": append([]string{"x.tweet.create", "discourse.post", "$KV.feedgate_cursors.main", "_INBOX.reply", "feedgate.command.main.a", "feedgate.held"}, destructive...),
	} {
		nc := s.connect(t, user).Conn()
		for _, subject := range subjects {
			if err := errors.Join(nc.Publish(subject, nil), nc.Flush()); err != nil {
				t.Fatal(err)
			}
			if err := nc.LastError(); !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), subject) {
				t.Errorf("%s may publish to %s: the last error is %v", user, subject, err)
			}
		}
	}
}
