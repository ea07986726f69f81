//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
)

// reload sends SIGHUP, and waits for the log line that ends with want.
func (g *gateway) reload(want string) {
	g.t.Helper()
	before := strings.Count(g.output(), want)
	g.signal(syscall.SIGHUP)
	eventually(g.t, "the gateway logs "+want, func() bool { return strings.Count(g.output(), want) > before })
}

func (g *gateway) wantMetrics(lines ...string) {
	g.t.Helper()
	_, metrics := g.get("/metrics")
	for _, line := range lines {
		if !strings.Contains(metrics, "\nfeedgate_"+line+"\n") {
			g.t.Errorf("/metrics lacks %s", line)
		}
	}
}

func TestReloadUnderLoad(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	kept := newFeed(t, "kept", xtest.Options{})
	changed := newFeed(t, "changed", xtest.Options{})
	removed := newFeed(t, "removed", xtest.Options{})
	added := newForum(t, "added", discoursetest.Options{})
	c := b.config(kept, changed, removed)
	g := startGateway(t, c)
	begin(b, kept, changed, removed)
	standby := startGateway(t, b.config(changed, removed))
	eventually(t, "the second replica stands by", func() bool { return strings.Count(standby.output(), "standing by") >= 2 })
	stopLoad := every(t, 5*time.Millisecond, func() { produce(3, kept, changed, removed) })

	c.sources = []source{kept, changed, added}
	g.configure(c)
	g.reload(`added=added changed="" removed=removed unchanged=2`)
	added.begin(b)
	standby.awaitState(removed, status.Running)
	if _, metrics := g.get("/metrics"); strings.Contains(metrics, `source="removed"`) {
		t.Error("the removed source still has series")
	}

	const changes = 3
	for i := range changes {
		changed.keys = []string{fmt.Sprintf("idle_timeout: %dm", i+2)}
		added.keys = []string{fmt.Sprint("requests_per_minute: ", 6001+i)}
		added.produce(5)
		g.configure(c)
		g.reload(`added="" changed=added,changed removed="" unchanged=1`)
		g.awaitState(changed, status.Running)
	}
	g.wantMetrics(`config_reloads_total{result="applied"} 4`, "config_restart_required 0")

	must(t, os.WriteFile(filepath.Join(g.dir, "feedgate.yaml"), []byte("x: [{name: kept, ulr: x}]"), 0o600))
	g.reload(`reload failed; the old config still runs" error="feedgate.yaml:1: x[0].ulr: unknown key`)
	g.wantMetrics(`config_reloads_total{result="failed"} 1`, "config_last_reload_successful 0")

	c.nats = append(c.nats, "prefix: other")
	g.configure(c)
	g.reload(`until feedgate is restarted" keys=nats.prefix`)
	g.wantMetrics("config_last_reload_successful 1", "config_restart_required 1")

	stopLoad()
	verify(b, kept, changed, removed, added)
	if dials := g.metric("upstream_requests_total", kept); dials != 1 {
		t.Errorf("the unchanged feed was dialled %v times", dials)
	}
	if dials := g.metric("upstream_requests_total", changed); dials < 1+changes {
		t.Errorf("the changed feed was dialled only %v times", dials)
	}
	if standby.metric("upstream_requests_total", changed) != 0 {
		t.Error("the replica with the old settings took the changed source over")
	}
	g.stop()
}

// keyedFeed puts a feed behind a key that can be replaced. It echoes a key that it refuses.
func keyedFeed(t *testing.T, key *atomic.Value, keys ...string) *feed {
	f := newFeed(t, "main", xtest.Options{}, keys...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if given := r.Header.Get("Authorization"); given != fmt.Sprint("Bearer ", key.Load()) {
			http.Error(w, "unknown key in "+given, http.StatusUnauthorized)
			return
		}
		f.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	t.Cleanup(f.Drop)
	f.url = "ws://" + server.Listener.Addr().String() + "/v1/stream"
	return f
}

func TestARefusedSecretIsReadAgain(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	var key atomic.Value
	key.Store("rotated-key-1")
	f := keyedFeed(t, &key, "token_file: token")
	g := newGateway(t, b.config(f))
	writeKey := func(key string) { must(t, os.WriteFile(filepath.Join(g.dir, "token"), []byte(key), 0o600)) }
	awaitRefusal := func() {
		eventually(t, "the key is refused", func() bool { return strings.Contains(g.status(f).Problem, "401") })
	}
	writeKey("rotated-key-1")
	g.start()
	f.begin(b)

	key.Store("rotated-key-3")
	f.Drop()
	f.produce(20)
	awaitRefusal()
	writeKey("rotated-key-2") // a wrong one, which the feed echoes
	g.process().Await(t, `(?s)starts again with it.*401`)
	awaitRefusal()
	_, page := g.get("/")
	_, statusJSON := g.get("/status")

	writeKey("rotated-key-3")
	verify(b, f)
	if shown := g.output() + page + statusJSON; strings.Contains(shown, "rotated-key") {
		t.Errorf("a key is in:\n%s", shown)
	}
}

func TestAForumsRefusedKeyIsReadAgain(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	f := newForum(t, "meta", discoursetest.Options{APIKey: "the-right-key"}, "api_key_file: key", "api_username: bot")
	g := newGateway(t, b.config(f))
	keyFile := filepath.Join(g.dir, "key")
	must(t, os.WriteFile(keyFile, []byte("a-revoked-key"), 0o600))
	g.start()
	g.awaitState(f, status.Failing)
	must(t, os.WriteFile(keyFile, []byte("the-right-key"), 0o600))
	f.begin(b)
	verify(b, f)
}
