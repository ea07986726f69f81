package main

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/feedgate/feedgate/cmd/internal/gateway"
	"github.com/feedgate/feedgate/cmd/internal/overview"
	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/retry"
)

const redrawInterval = time.Second

// drawLiveLines keeps a line of counts below the log, and a progress bar while any backfill runs.
func drawLiveLines(ctx context.Context, console *terminal.Console, g *gateway.Gateway) {
	defer console.SetFooter("")
	counts := recordCounts{}
	seen := backfills{}
	for {
		sources := g.Sources()
		now := time.Now()
		lines := fmt.Sprintf("%s · http://%s/\n%s", counts.line(sources, now), g.Addr(), seen.line(sources, now))
		console.SetFooter(strings.TrimSpace(lines))
		if retry.Sleep(ctx, redrawInterval) != nil {
			return
		}
	}
}

// recordCounts remembers the last count of stored records, to give their rate.
type recordCounts struct {
	stored int64
	at     time.Time
}

// line says how many sources are in each state, and what they have stored since the start.
func (c *recordCounts) line(sources []status.Status, now time.Time) string {
	var states []string
	for _, count := range overview.CountStates(sources) {
		states = append(states, count.String())
	}
	var stored int64
	for _, s := range sources {
		stored += s.Records
	}
	// A reload that removes a source takes its records out of the sum.
	perSecond := float64(max(stored-c.stored, 0)) / now.Sub(c.at).Seconds()
	*c = recordCounts{stored: stored, at: now}
	return fmt.Sprintf("%s · %s stored, %s/s", strings.Join(states, ", "), humanize.Comma(stored), humanize.Comma(int64(math.Round(perSecond))))
}

// backfills remembers where each backfill was first seen. A resumed one starts
// far along, which says nothing of its speed.
type backfills map[string]sighting

type sighting struct {
	done int64
	at   time.Time
}

// line sums the unfinished backfills. They run side by side, so the slowest
// gives the estimate.
func (b backfills) line(sources []status.Status, now time.Time) string {
	var (
		names []string
		sum   status.Progress
		left  time.Duration
	)
	for _, s := range sources {
		p := s.Backfill
		if p.Done >= p.Total || s.State == status.Standby || s.State == status.Stopped {
			delete(b, s.Name)
			continue
		}
		if first, ok := b[s.Name]; !ok || p.Done < first.done {
			b[s.Name] = sighting{p.Done, now}
		} else if p.Done > first.done {
			timePerID := float64(now.Sub(first.at)) / float64(p.Done-first.done)
			left = max(left, time.Duration(timePerID*float64(p.Total-p.Done)))
		}
		names = append(names, s.Name)
		sum.Done += p.Done
		sum.Total += p.Total
	}
	if len(names) == 0 {
		return ""
	}
	what := names[0]
	if len(names) > 1 {
		what = fmt.Sprintf("%d forums", len(names))
	}
	estimate := "estimating"
	if left > 0 {
		estimate = overview.Span(left) + " left"
	}
	return fmt.Sprintf("backfill %s  %s  %s  %s of %s ids", what, bar(sum, 20), estimate, humanize.Comma(sum.Done), humanize.Comma(sum.Total))
}

func bar(p status.Progress, width int) string {
	share := min(max(float64(p.Done)/float64(p.Total), 0), 1)
	full := int(share * float64(width))
	return fmt.Sprintf("%s%s %d%%", strings.Repeat("█", full), strings.Repeat("░", width-full), int(share*100))
}
