//go:build unix

package main

import (
	"fmt"
	"io"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/launch"
	"github.com/feedgate/feedgate/internal/natstest"
)

func TestCountsLine(t *testing.T) {
	sources := func(records int64) []status.Status {
		return []status.Status{{State: status.Running, Records: records}, {State: status.Failing}, {State: status.Running, Records: 1000}}
	}
	var counts recordCounts
	now := time.Now()
	for _, step := range []struct {
		sources []status.Status
		want    string
	}{
		{sources(0), "1 failing, 2 running · 1,000 stored, 0/s"},
		{sources(5000), "1 failing, 2 running · 6,000 stored, 2,500/s"},
		{sources(5000)[1:], "1 failing, 1 running · 1,000 stored, 0/s"},
	} {
		now = now.Add(2 * time.Second)
		if got := counts.line(step.sources, now); got != step.want {
			t.Errorf("got  %q\nwant %q", got, step.want)
		}
	}
}

func TestRunShowsALiveLineOnATerminal(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	display, device, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	var screen output
	var copying sync.WaitGroup
	defer copying.Wait()
	defer display.Close()
	copying.Go(func() { _, _ = io.Copy(&screen, display) }) // it ends with an error when the terminal closes

	cmd := s.command("run")
	cmd.Stderr = device
	gateway := launch.Run(t, cmd)
	defer gateway.Stop()
	device.Close()
	if err := s.feed.WaitConnected(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.feed.Publish(100)
	want := fmt.Sprintf(`2 running · %d stored, \d+/s · http://127\.0\.0\.1:\d+/`, 100+len(s.forum.Visible(true)))
	natstest.Eventually(t, want, func() bool { return regexp.MustCompile(want).MatchString(screen.String()) })
}
