package gateway_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/feedgate/feedgate/cmd/internal/config"
	"github.com/feedgate/feedgate/cmd/internal/gateway"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/internal/redact"
	"github.com/feedgate/feedgate/publish"
)

func listen(t *testing.T, c *config.Config, pprof bool) *gateway.Gateway {
	t.Helper()
	c.HTTP = "127.0.0.1:0"
	g, err := gateway.Listen(c, gateway.Options{Log: slog.New(slog.DiscardHandler), Secrets: &redact.Set{}, Version: "v1.2.3", Pprof: pprof})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	if err := g.Add(c.Sources); err != nil {
		t.Fatal(err)
	}
	return g
}

func start(t *testing.T, g *gateway.Gateway) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if _, err := g.Connect(t.Context()); err != nil {
			t.Error(err)
			return
		}
		g.Run(t.Context())
	})
}

func get(t *testing.T, g *gateway.Gateway, path string) (int, string) {
	t.Helper()
	response, err := http.Get("http://" + g.Addr() + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(body)
}

func TestProbesFollowTheBroker(t *testing.T) {
	t.Parallel()
	server := natstest.Run(t, 1, "")[0]
	server.Stop()
	g := listen(t, &config.Config{NATS: publish.Config{URL: server.URL}}, false)
	start(t, g)

	expect := func(ready, up int) {
		t.Helper()
		natstest.Eventually(t, fmt.Sprint("/readyz to answer ", ready), func() bool {
			code, _ := get(t, g, "/readyz")
			_, metrics := get(t, g, "/metrics")
			return code == ready && strings.Contains(metrics, fmt.Sprintf("answered this scrape.\n# TYPE feedgate_broker_up gauge\nfeedgate_broker_up %d\n", up))
		})
		if code, _ := get(t, g, "/healthz"); code != http.StatusOK {
			t.Errorf("/healthz answered %d", code)
		}
	}
	expect(http.StatusServiceUnavailable, 0)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	expect(http.StatusOK, 1)
	server.Kill()
	expect(http.StatusServiceUnavailable, 0)
}

func TestOneFailingSourceLeavesTheOtherRunning(t *testing.T) {
	t.Parallel()
	const token = "echoed-by-the-feed"
	serve := func(name string, options xtest.Options) (*xtest.Feed, config.Source) {
		feed := xtest.New(options)
		server := httptest.NewServer(feed)
		t.Cleanup(server.Close)
		t.Cleanup(feed.Drop)
		settings := &x.Config{Name: name, URL: "ws" + strings.TrimPrefix(server.URL, "http"), Token: token}
		return feed, config.Source{Kind: x.Kind, Settings: settings}
	}
	bad, badConfig := serve("bad", xtest.Options{Faults: xtest.Faults{Refuse: http.StatusUnauthorized}})
	good, goodConfig := serve("good", xtest.Options{CreatesOnly: true})
	g := listen(t, &config.Config{NATS: publish.Config{URL: natstest.Start(t).URL}, Sources: []config.Source{badConfig, goodConfig}}, false)
	start(t, g)

	natstest.Eventually(t, "one refusal and one socket", func() bool {
		return bad.Stats().Refused > 0 && g.Sources()[0].State == status.Failing && good.Stats().Sockets == 1
	})
	if err := good.WaitConnected(t.Context()); err != nil {
		t.Fatal(err)
	}
	good.Publish(7)
	var metrics string
	natstest.Eventually(t, "the good feed's records", func() bool {
		_, metrics = get(t, g, "/metrics")
		return strings.Contains(metrics, `feedgate_records_published_total{event_type="x.tweet.create",source="good"} 7`)
	})
	for _, want := range []string{`feedgate_build_info{version="v1.2.3"} 1`, `feedgate_source_up{source="bad"} 0`, "go_goroutines "} {
		if !strings.Contains(metrics, want) {
			t.Errorf("/metrics lacks %s", want)
		}
	}
	if problems, err := promlint.New(strings.NewReader(metrics)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint /metrics: %v, %v", problems, err)
	}

	_, body := get(t, g, "/status")
	var got gateway.Status
	if err := json.Unmarshal([]byte(body), &got); err != nil {
		t.Fatal(err)
	}
	if !got.Ready || got.Sources[0].Problem == "" || got.Sources[1].State != status.Running || strings.Contains(body, token) {
		t.Errorf("/status is %s", body)
	}
}

func TestProfilesAreOptIn(t *testing.T) {
	t.Parallel()
	for on, want := range map[bool]int{false: http.StatusNotFound, true: http.StatusOK} {
		g := listen(t, &config.Config{}, on)
		if code, _ := get(t, g, "/debug/pprof/heap"); code != want {
			t.Errorf("with pprof %t, a profile answers %d", on, code)
		}
		if code, _ := get(t, g, "/debug/pprof/cmdline"); code != http.StatusNotFound {
			t.Errorf("with pprof %t, the command line answers %d", on, code)
		}
	}
}
