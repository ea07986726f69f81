package main

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/internal/natstest"
)

func TestDemoShowsEverythingAndLeavesNothing(t *testing.T) {
	t.Parallel()
	production := natstest.Start(t)
	dataDir, tmp := t.TempDir(), t.TempDir()
	file := writeConfig(t, "nats: {url: %q}", production.URL)
	address := natstest.FreeAddr()
	demo := shell{t, map[string]string{
		"NATS_URL": production.URL, "FEEDGATE_CONFIG": file, "FEEDGATE_DATA_DIR": dataDir, "FEEDGATE_HTTP": address, "TMPDIR": tmp,
	}}.start("demo", "--listen", anyPort)
	demo.prints("discourse.post ", "(backfill)", "x.tweet.", "discourse.post.edited", "discourse.post.removed",
		"discourse.post.restored", "x.feedgate.rejected", "x.feedgate.gap")

	for _, series := range []string{
		"duplicates_total", "rejected_total", "gaps_total", "control_frames_total", "rate_limit_wait_seconds_total",
		"backfill_progress_ratio", "event_delay_seconds_count", "stream_bytes", "consumer_pending_messages",
	} {
		aboveZero := regexp.MustCompile(`(?m)^feedgate_` + series + `\{.*\} .*[1-9]`)
		natstest.Eventually(t, series+" to rise", func() bool {
			response, err := http.Get("http://" + address + "/metrics")
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			metrics, _ := io.ReadAll(response.Body)
			return aboveZero.Match(metrics)
		})
	}
	demo.stop()

	if account, err := production.JS.AccountInfo(t.Context()); err != nil || account.Streams > 0 {
		t.Errorf("the server in NATS_URL has %+v, %v", account, err)
	}
	for _, dir := range []string{dataDir, tmp} {
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("%s holds %v, %v", dir, left, err)
		}
	}
}

func TestDemoOnAConfiguredBroker(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL
	s := newSite(t, url)
	s.gateway().stop()
	const config = "http: %s\nnats: {url: %q, prefix: %q}"
	contains(t, s.fails("demo", "--config", writeConfig(t, config, anyPort, url, "")), "holds the real source main", "nats.prefix")

	file := writeConfig(t, config, anyPort, url, "demo")
	for _, suffix := range []string{"", "-3"} {
		demo := s.start("demo", "--json", "--config", file)
		demo.prints("sub 'demo.x.>'", `"/discourse/demo-forum`+suffix+`"`, `"/x/demo-feed`+suffix+`"`)
		demo.stop()
	}
	if stored := s.ok("tail", "--all", "--no-follow"); strings.Contains(stored, "demo-") {
		t.Errorf("the real streams hold:\n%s", stored)
	}
}
