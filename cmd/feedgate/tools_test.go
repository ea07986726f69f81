package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/cmd/internal/overview"
	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/ingest/x/xtest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/inspect"
	"github.com/feedgate/feedgate/schema"
)

func TestStatus(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	s := newSite(t, server.URL)
	contains(t, s.ok("status"), "main x not started", "meta discourse not started", "No streams yet")

	gateway := s.gateway()
	s.feed.Publish(1200)
	s.stored("x.>", 1200)
	if _, err := server.JS.CreateConsumer(t.Context(), "X", jetstream.ConsumerConfig{Durable: "indexer"}); err != nil {
		t.Fatal(err)
	}
	watch := s.start("status", "--watch")
	watch.prints("running", "100%", s.feed.Log()[1199].SID)
	watch.stop()
	contains(t, s.ok("status"), "X 1,200", "indexer X 1,200 0")

	gateway.stop()
	renamed := writeConfig(t, "x: [{name: main, url: 'wss://a'}, {name: new, url: 'wss://a'}]")
	want := map[string]status.Phase{"main": overview.NoOwner, "meta": overview.Unclaimed, "new": overview.NotStarted}
	if got := s.states("--config", renamed); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	contains(t, shell{t, map[string]string{"NATS_URL": server.URL}}.ok("status"), "main x no owner", "meta discourse no owner")
}

func TestTail(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	s := newSite(t, server.URL)
	s.gateway()
	s.feed.Publish(1)
	s.stored("x.>", 1)

	people, scripts := s.start("tail", "x.>"), s.start("tail", "x.>", "--json")
	people.prints("Waiting")
	scripts.prints("Waiting")
	if _, err := server.JS.Publish(t.Context(), "x.stray", []byte("not JSON")); err != nil {
		t.Fatal(err)
	}
	const text = "red\x1b[31m\u009b\u202e\nline"
	s.publishRaw("{\r\n\t\"id\": \"odd\", \"sid\": \"SID\", \"type\": \"tweet.create\",\n\"data\": {\"text\": \"red\\u001b[31m\u009b\u202e\\nline\"}}")
	people.prints(`red\u001b[31m\u009b\u202e line`, "Skipped message 2 of stream X")
	scripts.prints("odd:create", "Skipped message 2 of stream X")

	for _, j := range []*job{people, scripts} {
		j.stop()
		if out := j.stdout.String(); strings.Count(out, "\n") != 1 || strings.ContainsAny(out, "\r\t\x1b\u009b\u202e") {
			t.Errorf("want one harmless line from %s", j)
		}
	}
	if got := decode[schema.XEvent](t, scripts.stdout.String()).Data.Text; got != text {
		t.Errorf("the text is %q", got)
	}
	for since, want := range map[string]int{"1h": 2, "7d": 2, "1ns": 0} {
		if got := s.ok("tail", "x.tweet.*", "--since", since, "--no-follow"); strings.Count(got, "\n") != want {
			t.Errorf("--since %s printed:\n%s", since, got)
		}
	}
	contains(t, s.fails("tail", "posts"), "try x.> or discourse.post")
}

func TestCursor(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	s := newSite(t, server.URL)
	position := func(name string) string {
		return decode[inspect.SourceInfo](t, s.ok("cursor", "show", name, "--json")).Position
	}
	gateway := s.gateway()
	s.feed.Publish(1)
	s.stored("x.>", 1)
	contains(t, s.fails("cursor", "set", "main", "1"), "stop every gateway")
	contains(t, s.fails("cursor", "reset", "main"), "stop every gateway")
	gateway.stop()

	s.feed.Publish(4)
	log := s.feed.Log()
	contains(t, s.ok("cursor", "show", "main"), "state no owner", "position "+log[0].SID)
	contains(t, s.ok("cursor", "set", "main", log[3].SID), log[3].SID, log[0].SID)
	gateway = s.gateway()
	if got := s.stored("x.>", 2); len(got) != 2 || got[1].ID != log[4].RecordID() {
		t.Errorf("after the move, the stream holds %+v", got)
	}
	gateway.stop()

	contains(t, s.fails("cursor", "set", "meta", "yesterday"), "move meta")
	contains(t, s.fails("cursor", "set", "mian", "1"), `the nearest name is "main"`)
	contains(t, s.fails("cursor", "reset", "mian"), "`feedgate status` lists them")
	if s.ok("cursor", "set", "meta", "7"); position("meta") != "7" {
		t.Errorf("meta is at %q", position("meta"))
	}

	// A checkpoint names its kind, so a reset needs no config, unless it is corrupt.
	bare := shell{t, map[string]string{"NATS_URL": server.URL}}
	bare.ok("cursor", "reset", "meta")
	if _, err := server.JS.Publish(t.Context(), "$KV.feedgate_cursors.main", []byte("{")); err != nil {
		t.Fatal(err)
	}
	contains(t, s.ok("cursor", "show", "main"), "problem cannot use the checkpoint")
	contains(t, bare.fails("cursor", "reset", "main"), "--config")
	if s.ok("cursor", "reset", "main"); position("main")+position("meta") != "" {
		t.Errorf("after the resets:\n%s", s.ok("status"))
	}
}

func TestCapture(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	capture := s.start("capture", "main", "-n", "2")
	if err := s.feed.WaitConnected(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.feed.Publish(3)
	if got, want := capture.exits(0).stdout.String(), fmt.Sprintf("%s\n%s\n", s.feed.Frame(0), s.feed.Frame(1)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	contains(t, s.fails("capture", "meta"), "meta is a discourse source")
	s.feed.SetFaults(xtest.Faults{Refuse: http.StatusUnauthorized})
	contains(t, s.fails("capture", "main"), "401")
}

func TestRejected(t *testing.T) {
	t.Parallel()
	s := newSite(t, natstest.Start(t).URL)
	s.gateway()
	contains(t, s.start("rejected", "list").exits(0).stderr.String(), "No rejected records")
	s.feed.Publish(1)
	inputs := []string{
		s.publishRaw("{\"sid\":\"SID\",\"id\":\"a\",\x1b[2J\xff"),
		s.publishRaw(`{"sid":"SID","id":"b","type":"tweet.create","pad":"` + strings.Repeat("a", 2<<20) + `"}`),
	}
	s.stored("x.feedgate.rejected", 2)

	contains(t, s.ok("rejected", "list", "--since", "1h"), "x:2", "x:3", "main too_large 2.0 MiB")
	lines := strings.Split(strings.TrimSpace(s.ok("rejected", "list", "--json")), "\n")
	for i, input := range inputs {
		r := decode[rejection](t, lines[i])
		for _, ref := range []string{r.Ref, fmt.Sprint(r.Sequence)} {
			if got := s.ok("rejected", "show", ref); got != input {
				t.Errorf("%s: got %.100q, want %.100q", ref, got, input)
			}
		}
	}
	for _, ref := range []string{"x:1", "x:99", "discourse:2", "latest"} {
		contains(t, s.fails("rejected", "show", ref), "give a REF")
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	s := newSite(t, server.URL)
	busy := make(chan struct{})
	go func() {
		defer close(busy)
		s.feed.Run(t.Context(), 200)
	}()
	t.Cleanup(func() { <-busy })
	contains(t, s.ok("doctor"), "nats OK server nats-server 2.", "discourse meta OK", "x main OK")

	failures := func() (failed []string) {
		report := decode[struct{ Checked []exam }](t, s.start("doctor", "--json").exits(exitFailure).stdout.String())
		for _, e := range report.Checked {
			if len(e.Findings) == 0 {
				t.Errorf("%s was not checked", e.Kind)
			}
			if slices.ContainsFunc(e.Findings, func(f ingest.Finding) bool { return f.Level == ingest.Fail }) {
				failed = append(failed, e.Kind)
			}
		}
		return failed
	}
	server.Stop()
	if got := failures(); !slices.Equal(got, []string{"nats"}) {
		t.Errorf("with the broker down, %v failed", got)
	}
	s.feed.SetFaults(xtest.Faults{Refuse: http.StatusUnauthorized})
	s.forum.Inject(discoursetest.RevokedKey, discoursetest.Always)
	if got := failures(); len(got) != 3 || s.feed.Stats().Refused == 0 || s.forum.Fired(discoursetest.RevokedKey) == 0 {
		t.Errorf("with everything broken, %v failed", got)
	}
}

func TestDoctorBeforeTheFirstRun(t *testing.T) {
	t.Parallel()
	forum, dir := serve(t, discoursetest.New(discoursetest.Options{History: 5})), t.TempDir()
	doctor := func(code int, listen, dataDir string) string {
		file := writeConfig(t, "embedded: {listen: %q, data_dir: %q}", listen, dataDir)
		return shell{t: t}.start("doctor", "--config", file, "--discourse", "http://"+forum).exits(code).stdout.String()
	}
	contains(t, doctor(0, anyPort, dir+"/not/yet"), "OK embedded server not running")
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("doctor left %v, %v", left, err)
	}
	contains(t, doctor(exitFailure, forum, dir), "address already in use", "embedded.listen")
	contains(t, doctor(exitFailure, anyPort, writeConfig(t, "")+"/data"), "not a directory", "embedded.data_dir")
}

func TestAGatewayStartsWhileAToolsReaderIsPaused(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	gateway := s.gateway()
	s.feed.Publish(500)
	s.stored("x.>", 500)
	gateway.stop()

	pager, stdout := io.Pipe()
	var stderr output
	code := make(chan int, 1)
	go func() {
		defer stdout.Close()
		code <- run(t.Context(), []string{"tail", "--json"}, process{stdout: stdout, stderr: &stderr, lookupEnv: s.lookupEnv})
	}()
	if _, err := pager.Read(make([]byte, 1)); err != nil {
		t.Fatal(err, &stderr)
	}
	s.gateway()
	if _, err := io.Copy(io.Discard, pager); err != nil || <-code != exitFailure {
		t.Errorf("tail was cut short, and did not fail: %v", err)
	}
	contains(t, stderr.String(), errClaimed.Error())
}
