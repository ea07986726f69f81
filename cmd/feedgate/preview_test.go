package main

import (
	"context"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/feedgate/feedgate/ingest/x/xtest/vendors"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/schema/schematest"
)

func wantRecords(t *testing.T, out string, count int) {
	t.Helper()
	if got := strings.Count(out, "\n"); got != count {
		t.Errorf("%d lines, want %d:\n%s", got, count, out)
	}
	for line := range strings.Lines(out) {
		if err := schematest.Validate([]byte(line)); err != nil {
			t.Error(err)
		}
	}
}

func TestCheckFrames(t *testing.T) {
	t.Parallel()
	config := writeConfig(t, `
x:
  - name: main
    url: ws://127.0.0.1:1
    jq: 'if .items then .items[] | {id, op, type: "tweet.create", data: {id, text: .body}} else . end'
`)
	check := func(frames string) *job {
		file := filepath.Join(t.TempDir(), "frames.jsonl")
		if err := os.WriteFile(file, []byte(frames), 0o600); err != nil {
			t.Fatal(err)
		}
		return shell{t: t}.start("check", "--config", config, "--frames", file, "main")
	}

	good := check(`{"type":"hello"}

{
  "items": [{"id": 1, "body": "Fog"}, {"id": 2, "op": "update", "body": "Mist"}]
}
{"items":[{"id":1}]}`).exits(0)
	wantRecords(t, good.stdout.String(), 2)
	contains(t, good.stdout.String(), `"id":"1:create"`, `"op":"update","first":true`, `"text":"Mist"`)
	contains(t, good.stderr.String(), "frame 4: dropped as a repeat: 1:create", "frames: 4, events: 2, repeats: 1, control: 2, rejected: 0")

	bad := check("{\"items\":\n{\"items\":7}\n{\"posts\":[]}\n").exits(exitFailure)
	wantRecords(t, bad.stdout.String(), 3)
	contains(t, bad.stderr.String(), "frame 1: rejected as invalid_json", "frame 2: rejected as jq_error", "frame 3: rejected as not_an_event")

	shell{t: t}.start("check", "--config", config, "main").exits(exitUsage)
}

func TestCaptureRecords(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	capture := s.start("capture", "main", "--records", "-n", "2")
	if err := s.feed.WaitConnected(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.feed.Publish(3)
	out := capture.exits(0).stdout.String()
	wantRecords(t, out, 2)
	contains(t, out, s.feed.Log()[0].RecordID(), s.feed.Log()[1].RecordID())
}

// Here a profile goes through the config file and a real socket.
func TestCaptureRecordsOfEachProvider(t *testing.T) {
	t.Parallel()
	for provider, scheme := range map[string]string{
		"x-filtered-stream": "http", "x-activity": "http", "twitterapi.io": "ws", "tweetstream": "ws", "1322": "ws",
	} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			mock, err := vendors.New(vendors.Options{Provider: provider, Token: feedToken})
			if err != nil {
				t.Fatal(err)
			}
			server := httptest.NewServer(mock)
			defer server.Close()
			defer mock.Drop()
			config := writeConfig(t, "x: [{name: main, provider: %s, token: %s, url: '%s://%s'}]", provider, feedToken, scheme, server.Listener.Addr())

			capture := shell{t: t}.start("capture", "main", "--records", "--config", config)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			for mock.Stats().Connections == 0 {
				if retry.Sleep(ctx, 10*time.Millisecond) != nil {
					t.Fatalf("no connection from %s", capture)
				}
			}
			post := vendors.SamplePosts(1, 1)[0]
			mock.Publish(post)
			capture.prints(`"id":"` + post.ID + `:create"`)
			capture.stop()
			contains(t, capture.stderr.String(), "rejected: 0")
		})
	}
}
