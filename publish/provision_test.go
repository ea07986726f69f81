package publish

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/inspect"
	"github.com/feedgate/feedgate/schema"
)

const requiresMaxBytes = `accounts {A {jetstream {max_bytes_required: true, max_file: 10M}, users: [{user: u, password: p}]}}`

func openWith(t *testing.T, opts Options) *Broker {
	t.Helper()
	b, err := Open(t.Context(), opts)
	must(t, err)
	t.Cleanup(b.Close)
	return b
}

// wantWorking stores and saves, and wants the doctor to find no fault.
func wantWorking(t *testing.T, b *Broker) {
	t.Helper()
	once(t, b, "a", func(c *counter) {
		must(t, c.add(3))
		must(t, c.save())
	})
	wantStored(t, b, "a", count(1, 3))
	if failed := findingsAt(t, b, ingest.Fail); failed != "" {
		t.Error(failed)
	}
}

// findingsAt joins the doctor's findings of one level.
func findingsAt(t *testing.T, b *Broker, level ingest.Level) string {
	var text strings.Builder
	for _, f := range b.Inspect().Diagnose(t.Context()) {
		if f.Level == level {
			fmt.Fprintf(&text, "%s: %s: %s\n", f.Check, f.Detail, f.Hint)
		}
	}
	return text.String()
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestWorksUnderAServersLimits(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		server string
		config Config
	}{
		"max_bytes_required": {requiresMaxBytes, Config{User: "u", Password: "p", MaxBytes: 2 << 20}},
		"duplicate_window":   {`jetstream {limits {duplicate_window: "5s"}}`, Config{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tc.config.URL = natstest.Run(t, 1, tc.server)[0].URL
			wantWorking(t, openWith(t, Options{NATS: tc.config}))
		})
	}
}

func TestProvisionsOnlyWhatIsUsed(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	_, err := s.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "OTHER", Subjects: []string{"x.other"}})
	must(t, err)
	b := openWith(t, Options{NATS: Config{URL: s.URL}, Kinds: []schema.Kind{schema.KindDiscourse}})
	if failed := findingsAt(t, b, ingest.Fail); failed != "" {
		t.Error(failed)
	}
	must(t, b.Inspect().Read(t.Context(), inspect.Query{}, nil))
	wantError(t, b.Inspect().Read(t.Context(), inspect.Query{Subject: "x.>"}, nil), "stream X", "not found")
	posts, err := s.JS.Stream(t.Context(), "DISCOURSE")
	must(t, err)
	if got := posts.CachedInfo().Config.Compression; (got == jetstream.S2Compression) != connOf(t, b).ServerAtLeast(12) {
		t.Errorf("the forums' stream has compression %s", got)
	}

	// A reload adds a feed.
	must(t, s.JS.DeleteStream(t.Context(), "OTHER"))
	wantWorking(t, b)
}

func TestDomainBehindALeafNode(t *testing.T) {
	t.Parallel()
	link := natstest.FreeAddr()
	hub := natstest.StartWith(t, fmt.Sprintf("jetstream {domain: hub}\nleafnodes {listen: %q}", link))
	leaf := natstest.Run(t, 1, fmt.Sprintf("server_name: leaf\njetstream {domain: leaf}\nleafnodes {remotes: [{url: \"nats://%s\"}]}", link))[0]
	b := openWith(t, Options{NATS: Config{URL: leaf.URL, Domain: "hub"}})
	wantWorking(t, b)
	stored, err := hub.JS.Stream(t.Context(), "X")
	must(t, err)
	if got := stored.CachedInfo().State.Msgs; got != 3 {
		t.Errorf("the hub has %d records, want 3", got)
	}
}

func TestContextWithAnAPIPrefix(t *testing.T) {
	t.Parallel()
	server := natstest.Run(t, 1, `accounts {
		STORE {
			jetstream: enabled
			exports: [{service: "$JS.API.>", response: stream}, {service: "$KV.>"}, {service: "x.>", response: stream}, {stream: "_INBOX.>"}]
		}
		GATE {
			users: [{user: u, password: p}]
			imports: [
				{service: {account: STORE, subject: "$JS.API.>"}, to: "store.api.>"}
				{service: {account: STORE, subject: "$KV.>"}, to: "store.api.$KV.>"}
				{service: {account: STORE, subject: "x.>"}}
				{stream: {account: STORE, subject: "_INBOX.>"}}
			]
		}
	}`)[0]
	path := filepath.Join(t.TempDir(), "prod.json")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `{"url":%q,"user":"u","password":"p","jetstream_api_prefix":"store.api"}`, server.URL), 0o600))
	wantWorking(t, openWith(t, Options{NATS: Config{Context: path}}))
}

func editStream(t *testing.T, js jetstream.JetStream, name string, edit func(*jetstream.StreamConfig)) {
	t.Helper()
	s, err := js.Stream(t.Context(), name)
	must(t, err)
	config := s.CachedInfo().Config
	edit(&config)
	_, err = js.UpdateStream(t.Context(), config)
	must(t, err)
}

func TestDoctorWarnsOfBucketsThatWereNotScaled(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t)
	b := openWith(t, Options{NATS: Config{URL: cluster.URL}})
	editStream(t, cluster.JS, "X", func(c *jetstream.StreamConfig) { c.Replicas = 3 })
	var warned string
	natstest.Eventually(t, "the doctor warns", func() bool {
		warned = findingsAt(t, b, ingest.Warn)
		return strings.Contains(warned, "losing one server")
	})
	wantText(t, warned, "nats kv edit feedgate_cursors --replicas=3", "nats kv edit feedgate_leases --replicas=3")
}

func TestDoctorNamesDriftedSettings(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	_, err := s.JS.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "DISCOURSE", Subjects: []string{"discourse.>"}, PersistMode: jetstream.AsyncPersistMode,
	})
	must(t, err)
	b := openWith(t, Options{NATS: Config{URL: s.URL}})
	editStream(t, s.JS, "X", func(c *jetstream.StreamConfig) {
		c.Retention = jetstream.InterestPolicy
		c.SubjectTransform = &jetstream.SubjectTransformConfig{Source: "x.>", Destination: "y.>"}
	})
	wantText(t, findingsAt(t, b, ingest.Fail), "--retention=limits")
	warned := findingsAt(t, b, ingest.Warn)
	wantText(t, warned, "--no-transform")
	if connOf(t, b).ServerAtLeast(12) { // older servers have no async persistence
		wantText(t, warned, "async persistence")
	}
}

func TestDoctorWritesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	s := natstest.StartWith(t, `accounts {A {jetstream {max_file: 100K}, users: [{user: u, password: p}]}}`, nats.UserInfo("u", "p"))
	b := openWith(t, Options{NATS: Config{URL: s.URL, User: "u", Password: "p"}})
	wantText(t, findingsAt(t, b, ingest.OK), "write to feedgate_cursors", "write to feedgate_leases")
	var written []string
	for info := range s.JS.ListStreams(t.Context()).Info() {
		if info.State.Msgs > 0 {
			t.Errorf("%s holds %d messages", info.Config.Name, info.State.Msgs)
		}
		if info.State.LastSeq > 0 {
			written = append(written, info.Config.Name)
		}
	}
	if slices.Sort(written); !slices.Equal(written, []string{"KV_feedgate_cursors", "KV_feedgate_leases"}) {
		t.Errorf("it wrote to %v", written)
	}

	for err := error(nil); err == nil; {
		_, err = s.JS.Publish(t.Context(), "x.filler", make([]byte, 1000))
	}
	wantText(t, findingsAt(t, b, ingest.Fail), "storage is full", "nats stream purge")
	wantText(t, findingsAt(t, b, ingest.Warn), "used of 98 KiB")
}

func TestDoctorLeavesNothingThatItMayNotPurge(t *testing.T) {
	t.Parallel()
	s := natstest.StartWith(t, `authorization {users: [{user: u, password: p, permissions: {publish: {deny: "$JS.API.STREAM.PURGE.KV_feedgate_cursors"}}}]}`,
		nats.UserInfo("u", "p"))
	b := openWith(t, Options{NATS: Config{URL: s.URL, User: "u", Password: "p"}})
	wantText(t, findingsAt(t, b, ingest.Warn), "write to feedgate_cursors: not tried")
	cursors, err := s.JS.Stream(t.Context(), "KV_"+cursorBucket)
	must(t, err)
	if got := cursors.CachedInfo().State.LastSeq; got != 0 {
		t.Errorf("it stored %d values", got)
	}
}

// gauges scrapes the broker. A key is a metric's name, and then its consumer or its stream.
func gauges(t *testing.T, b *Broker) map[string]float64 {
	registry := prometheus.NewRegistry()
	registry.MustRegister(b.Inspect().Collector())
	families, err := registry.Gather()
	must(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			key := strings.TrimPrefix(family.GetName(), "feedgate_")
			if labels := metric.GetLabel(); len(labels) > 0 {
				key += " " + labels[0].GetValue()
			}
			values[key] = metric.GetGauge().GetValue()
		}
	}
	return values
}

func TestMetricsOfStorageAndRetention(t *testing.T) {
	t.Parallel()
	s := natstest.StartWith(t, `accounts {A {jetstream {max_file: 1M}, users: [{user: u, password: p}]}}`, nats.UserInfo("u", "p"))
	b := openWith(t, Options{NATS: Config{URL: s.URL, User: "u", Password: "p", MaxAge: time.Hour}})
	publish := func(subject string) {
		_, err := s.JS.Publish(t.Context(), subject, []byte("record"))
		must(t, err)
	}
	consumers := map[string]jetstream.Consumer{}
	create := func(config jetstream.ConsumerConfig) {
		consumer, err := s.JS.CreateConsumer(t.Context(), "X", config)
		must(t, err)
		consumers[config.Durable] = consumer
	}
	take := func(name string, acknowledge bool) {
		msg, err := consumers[name].Next()
		must(t, err)
		if acknowledge {
			must(t, msg.DoubleAck(t.Context()))
		}
	}

	const older = 300 * time.Millisecond
	publish("x.old")
	create(jetstream.ConsumerConfig{Durable: "late", DeliverPolicy: jetstream.DeliverNewPolicy})
	time.Sleep(older)
	sinceNew := time.Now()
	publish("x.new")
	for _, name := range []string{"stopped", "holding", "halfway", "done"} {
		create(jetstream.ConsumerConfig{Durable: name})
	}
	create(jetstream.ConsumerConfig{Durable: "filtered", FilterSubject: "x.new"})
	create(jetstream.ConsumerConfig{Durable: "two-filters", FilterSubjects: []string{"x.new", "x.old"}})
	take("holding", false)
	take("halfway", true)
	take("done", true)
	take("done", true)
	take("late", false)

	got := gauges(t, b)
	ofNew := time.Since(sinceNew).Seconds()
	age := func(consumer string) float64 { return got["consumer_oldest_pending_age_seconds "+consumer] }
	for _, name := range []string{"stopped", "holding", "two-filters"} {
		if age(name) < older.Seconds() {
			t.Errorf("%s waits for the old record, but its age is %v", name, age(name))
		}
	}
	for _, name := range []string{"halfway", "filtered", "late"} {
		if age(name) <= 0 || age(name) > ofNew {
			t.Errorf("%s waits for the new record, but its age is %v", name, age(name))
		}
	}
	for key, want := range map[string]float64{
		"broker_up": 1, "consumer_oldest_pending_age_seconds done": 0, "stream_max_age_seconds X": 3600,
		"storage_limit_bytes": 1e6, "storage_used_bytes": got["stream_bytes X"],
	} {
		if value, ok := got[key]; !ok || value != want {
			t.Errorf("%s is %v, want %v", key, value, want)
		}
	}
}
