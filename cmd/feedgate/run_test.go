package main

import (
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/cmd/internal/overview"
	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/natstest"
)

func TestRunResumesAfterAStop(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	happen := func() {
		s.feed.Publish(5)
		s.forum.Post()
	}
	runOnce := func() {
		gateway := s.gateway()
		happen()
		s.stored("x.>", s.feed.Len())
		s.stored("discourse.post", len(s.forum.Visible(true)))
		gateway.stop()
	}
	runOnce()
	happen()
	runOnce()

	// With no gateway, the tools read the data directory.
	var got, want []string
	for _, r := range s.stored("x.>", 0) {
		got = append(got, r.ID)
	}
	for _, e := range s.feed.Log() {
		want = append(want, e.RecordID())
	}
	var gotPosts, wantPosts []string
	for _, r := range s.stored("discourse.>", 0) {
		gotPosts = append(gotPosts, r.Subject)
	}
	for _, p := range s.forum.Visible(true) {
		wantPosts = append(wantPosts, strconv.FormatInt(p.ID, 10))
	}
	slices.Sort(gotPosts) // live posts overtake the backfill
	slices.Sort(wantPosts)
	if got, want = append(got, gotPosts...), append(want, wantPosts...); !slices.Equal(got, want) {
		t.Errorf("stored %v\nwant   %v", got, want)
	}
	for _, args := range [][]string{{"tail"}, {"status", "--watch"}} {
		contains(t, s.start(args...).exits(0).stderr.String(), "No gateway is running")
	}
}

func TestToolsNeedNoVariableOfASource(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.gateway()
	s.publishRaw(`{"sid": "SID", `)
	tools := shell{t, map[string]string{"FEEDGATE_CONFIG": s.env["FEEDGATE_CONFIG"]}}
	tools.stored("x.feedgate.rejected", 1)
	contains(t, tools.ok("rejected", "list"), "invalid_json")
	contains(t, tools.ok("status"), "main x", "meta discourse")
	contains(t, tools.fails("cursor", "set", "main", "1-0"), "TOKEN is not set")
}

func TestRunWithNoFile(t *testing.T) {
	t.Parallel()
	forum := discoursetest.New(discoursetest.Options{Seed: 1, History: 5})
	address, listen := serve(t, forum), natstest.FreeAddr()
	gateway := shell{t: t}.start("run", "--discourse", "http://"+address, "--http", anyPort, "--listen", listen, "--data-dir", t.TempDir())
	gateway.prints("source is up")

	tools := shell{t, map[string]string{"NATS_URL": listen}}
	natstest.Eventually(t, "a starting position", func() bool {
		sources := decode[overview.Report](t, tools.ok("status", "--json")).Sources
		return len(sources) == 1 && sources[0].Position == "5"
	})
	id := forum.Post()
	name := strings.NewReplacer(".", "-", ":", "-").Replace(address)
	if r := tools.stored("discourse.post", 1)[0]; r.Source != "/discourse/"+name || r.Subject != strconv.FormatInt(id, 10) {
		t.Errorf("stored %+v", r)
	}
	contains(t, tools.start("rejected", "list").exits(0).stderr.String(), "No rejected records") // there is no stream X
	gateway.stop()
}

func TestRunSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	taken := serve(t, http.NotFoundHandler())
	contains(t, s.fails("run", "--http", taken), "address already in use", "--http")
	contains(t, s.fails("run", "--listen", taken), "address already in use", "embedded.listen")
}

func TestRunStopsWhileWaitingForTheBroker(t *testing.T) {
	t.Parallel()
	gateway := newSite(t, "nats://"+feedToken+"@"+natstest.FreeAddr()).start("run")
	gateway.prints("waiting for NATS")
	gateway.stop()
}

func TestLogsHideSecretsAndEscape(t *testing.T) {
	const secret = `a "b"/c`
	for _, format := range []string{"text", "json"} {
		var stderr output
		a := newApp(process{stderr: &stderr, lookupEnv: func(string) (string, bool) { return "", false }},
			writeConfig(t, "log: {format: %s}\nnats: {token: '%s'}", format, secret))
		if err := a.load(sourceFlags{}); err != nil {
			t.Fatal(err)
		}
		a.logger(slog.LevelInfo).With("with", secret).Info(secret, "error", errors.New("?t="+url.QueryEscape(secret)+"\u202e\u009b"), "n", 1)
		line := stderr.String()
		if strings.Count(line, "[redacted]") != 3 || strings.ContainsAny(line, "\u202e\u009b") {
			t.Errorf("logged %q", line)
		}
		if format == "json" && decode[struct{ N int }](t, line).N != 1 {
			t.Errorf("logged %q", line)
		}
	}
}

func TestBackfillEstimate(t *testing.T) {
	source := func(name string, done, total int64) status.Status {
		return status.Status{Name: name, State: status.Running, Backfill: status.Progress{Done: done, Total: total}}
	}
	seen, now := backfills{}, time.Now()
	for _, step := range []struct {
		sources []status.Status
		want    string
	}{
		{[]status.Status{source("a", 0, 0)}, ""},
		{[]status.Status{source("a", 5000, 10000)}, "backfill a  ██████████░░░░░░░░░░ 50%  estimating  5,000 of 10,000 ids"},
		{[]status.Status{source("a", 5500, 10000)}, "backfill a  ███████████░░░░░░░░░ 55%  1m30s left  5,500 of 10,000 ids"},
		{[]status.Status{source("a", 7500, 10000), source("b", 0, 5000)}, "backfill 2 forums  ██████████░░░░░░░░░░ 50%  20s left  7,500 of 15,000 ids"},
		{[]status.Status{source("a", 10000, 10000), source("b", 10, 5000)}, "backfill b  ░░░░░░░░░░░░░░░░░░░░ 0%  1h23m left  10 of 5,000 ids"},
		{[]status.Status{source("b", 5000, 5000)}, ""},
	} {
		now = now.Add(10 * time.Second)
		if got := seen.line(step.sources, now); got != step.want {
			t.Errorf("got  %q\nwant %q", got, step.want)
		}
	}
}
