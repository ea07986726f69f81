package publish

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/embedded"
	"github.com/feedgate/feedgate/publish/inspect"
)

func TestOpenNamesTheCauseAndTheMend(t *testing.T) {
	t.Parallel()
	existing := func(c jetstream.StreamConfig) func(jetstream.JetStream) error {
		return func(js jetstream.JetStream) error { _, err := js.CreateStream(t.Context(), c); return err }
	}
	for name, tc := range map[string]struct {
		server  string
		config  Config
		prepare func(jetstream.JetStream) error
		want    string
	}{
		"bad password": {server: "authorization {user: u, password: p}", config: Config{User: "u", Password: "hunter2"}, want: "nats.password"},
		"no JetStream": {server: "accounts {A {users: [{user: u, password: p}]}}", config: Config{User: "u", Password: "p"}, want: "-js"},
		"no permission": {
			server: `authorization {users: [{user: u, password: p, permissions: {publish: {deny: "$JS.API.STREAM.CREATE.*"}}}]}`,
			config: Config{User: "u", Password: "p"}, want: "$JS.API.STREAM.CREATE.DISCOURSE",
		},
		"no creds file": {config: Config{Creds: "missing.creds"}, want: "missing.creds"},
		"no cluster":    {config: Config{Replicas: 3}, want: "nats.replicas"},
		"subjects taken": {
			prepare: existing(jetstream.StreamConfig{Name: "OTHER", Subjects: []string{"x.a"}}), want: "nats.prefix",
		},
		"no max_bytes": {server: requiresMaxBytes, config: Config{User: "u", Password: "p"}, want: "set nats.max_bytes"},
		"window over the limit": {
			server: `jetstream {limits {duplicate_window: "1m"}}`, config: Config{DuplicateWindow: time.Hour}, want: "server limit of 1m",
		},
		"work queue": {
			prepare: existing(jetstream.StreamConfig{Name: "X", Subjects: []string{"x.>"}, Retention: jetstream.WorkQueuePolicy}),
			want:    "limits retention",
		},
		"leases never end": {
			prepare: func(js jetstream.JetStream) error {
				_, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: leaseBucket})
				return err
			},
			want: "--ttl",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tc.config.URL = natstest.Run(t, 1, tc.server)[0].URL
			if tc.prepare != nil {
				must(t, tc.prepare(natstest.Connect(t, tc.config.URL)))
			}
			_, err := Open(t.Context(), Options{NATS: tc.config})
			wantError(t, err, tc.want)
		})
	}
}

func TestOpenWaitsForTheBroker(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	s.Kill()
	_, err := Attach(t.Context(), Options{NATS: Config{URL: "nats://u:hunter2@" + s.Addr}})
	if wantError(t, err, s.URL, "nats.url"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the error shows the password: %v", err)
	}
	var group errgroup.Group
	group.Go(s.Start)
	b := open(t, Config{URL: s.URL})
	must(t, group.Wait())

	connOf(t, b).NATS.Close() // as nats.go does on an error that it does not know
	once(t, b, "a", func(c *counter) { must(t, c.add(1)) })
	wantStored(t, b, "a", count(1, 1))
}

func TestContextOfTheNATSCLI(t *testing.T) {
	t.Parallel()
	url := natstest.Run(t, 1, "authorization {token: s3cret}")[0].URL
	path := filepath.Join(t.TempDir(), "prod.json")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `{"url":%q,"token":"s3cret"}`, url), 0o600))
	env := map[string]string{"NATS_CONTEXT": path}
	if b := open(t, Config{}.WithEnv(func(key string) string { return env[key] })); !b.Ready() || b.embedded != nil {
		t.Error("did not connect through the context")
	}
}

func TestEmbeddedServer(t *testing.T) {
	t.Parallel()
	opts := Options{NATS: Config{Token: "s3cret"}, Embedded: embedded.Config{Listen: natstest.FreeAddr(), DataDir: t.TempDir()}, Lease: time.Hour}
	if _, err := Attach(t.Context(), opts); !errors.Is(err, ErrNotStarted) {
		t.Errorf("attached to nothing: %v", err)
	}
	b, err := Open(t.Context(), opts)
	must(t, err)
	crashed := b.Store(monitor("a")).(*store)
	must(t, try(t.Context(), crashed, func(_ context.Context, c *counter) error { return c.add(3) }))
	crashed.lease.Stop()
	if _, err := nats.Connect(b.URL()); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("connected without the token: %v", err)
	}
	second := opts
	second.Embedded.Listen = natstest.FreeAddr()
	_, err = Open(t.Context(), second)
	wantError(t, err, "in use by another feedgate")

	for _, offline := range []bool{false, true} {
		tool, err := Attach(t.Context(), opts)
		must(t, err)
		wantStored(t, tool, "a", count(1, 3))
		if tool.Offline() != offline {
			t.Errorf("Offline is %v", tool.Offline())
		}
		tool.Close()
		if !offline {
			b.Close()
		}
	}

	b, err = Open(t.Context(), opts)
	must(t, err)
	defer b.Close()
	once(t, b, "a", func(c *counter) { must(t, c.add(1)) }) // and does not wait for the old lease
	wantStored(t, b, "a", count(1, 4))
}

func TestToolKeepsToItsOwnDataDirectory(t *testing.T) {
	t.Parallel()
	mine := Options{Embedded: embedded.Config{Listen: natstest.FreeAddr(), DataDir: t.TempDir()}}
	theirs := mine
	theirs.Embedded.DataDir = t.TempDir()
	b, err := Open(t.Context(), mine)
	must(t, err)
	b.Close()
	b, err = Open(t.Context(), theirs)
	must(t, err)
	reset := func(opts Options) error {
		tool, err := Attach(t.Context(), opts)
		if err != nil {
			return err
		}
		defer tool.Close()
		return tool.Reset(t.Context(), monitor("a"))
	}
	must(t, reset(theirs))
	wantError(t, reset(mine), "does not use the data directory")
	b.Close()
	must(t, reset(mine))

	if os.Chown(filepath.Join(mine.Embedded.DataDir, "lock"), os.Geteuid()+1, -1) == nil { // only root can
		wantError(t, reset(mine), "belongs to another user")
	}
}

func TestEmbeddedServerRefuses(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	for listen, want := range map[string]string{taken.Addr().String(): "embedded.listen", "0.0.0.0:0": "needs a credential", ":0": "needs a credential"} {
		_, err := Open(t.Context(), Options{Embedded: embedded.Config{Listen: listen, DataDir: t.TempDir()}})
		wantError(t, err, want)
	}
}

func TestToolsSeeSourcesStreamsAndRecords(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	_, err := s.JS.CreateConsumer(t.Context(), "X", jetstream.ConsumerConfig{Durable: "search"})
	must(t, err)
	once(t, b, "old", func(c *counter) { must(t, errors.Join(c.add(100), c.save())) })
	once(t, b, "live", func(*counter) {
		sources, err := b.Inspect().Sources(t.Context())
		must(t, err)
		if len(sources) != 2 || sources[0].Owner == "" || sources[1].Owner != "" || sources[1].Position != "100" {
			t.Errorf("sources: %+v", sources)
		}
	})
	streams, err := b.Inspect().Streams(t.Context())
	must(t, err)
	if x := streams[1]; x.Messages != 100 || !slices.Equal(x.Consumers, []inspect.ConsumerInfo{{Name: "search", Pending: 100}}) {
		t.Errorf("stream: %+v", x)
	}
	for subject, want := range map[string]int{"": 100, "*.n": 100, "x.other": 0, "discourse.>": 0} {
		got := 0
		must(t, b.Inspect().Read(t.Context(), inspect.Query{Subject: subject}, func(inspect.Message) error { got++; return nil }))
		if got != want {
			t.Errorf("read %d records on %q, want %d", got, subject, want)
		}
	}
	wantError(t, b.Inspect().Read(t.Context(), inspect.Query{Subject: "tweets"}, nil), "try x.>")
}

func TestDiagnoseFindsAMissingPermissionAndSendsNoRecord(t *testing.T) {
	t.Parallel()
	url := natstest.Run(t, 1, `authorization {users: [{user: all, password: p},
		{user: some, password: p, permissions: {publish: {deny: "$KV.feedgate_leases.>"}}}]}`)[0].URL
	js := natstest.Connect(t, url, nats.UserInfo("all", "p"))
	seen, err := js.Conn().SubscribeSync("x.>")
	must(t, errors.Join(err, js.Conn().Flush()))
	for user, want := range map[string]bool{"all": false, "some": true} {
		findings := open(t, Config{URL: url, User: user, Password: "p"}).Inspect().Diagnose(t.Context())
		if slices.ContainsFunc(findings, func(f ingest.Finding) bool { return f.Level == ingest.Fail }) != want {
			t.Errorf("%s: %+v", user, findings)
		}
	}
	must(t, js.Conn().Flush())
	if n, _, _ := seen.Pending(); n != 0 || streamX(t, js).CachedInfo().State.Msgs != 0 {
		t.Errorf("a subscriber got %d messages, or the stream did", n)
	}
}
