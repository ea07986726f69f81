package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/retry"
)

// drawBackfills keeps a progress bar below the log while any backfill runs.
func drawBackfills(ctx context.Context, console *terminal.Console, sources func() []status.Status) {
	defer console.SetFooter("")
	seen := backfills{}
	for retry.Sleep(ctx, 500*time.Millisecond) == nil {
		console.SetFooter(seen.line(sources(), time.Now()))
	}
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
			left = max(left, time.Duration(float64(now.Sub(first.at))*float64(p.Total-p.Done)/float64(p.Done-first.done)))
		}
		names = append(names, s.Name)
		sum.Done, sum.Total = sum.Done+p.Done, sum.Total+p.Total
	}
	if len(names) == 0 {
		return ""
	}
	what, estimate := names[0], "estimating"
	if len(names) > 1 {
		what = fmt.Sprintf("%d forums", len(names))
	}
	if left > 0 {
		estimate = span(left) + " left"
	}
	return fmt.Sprintf("backfill %s  %s  %s  %s of %s ids", what, bar(sum, 20), estimate, humanize.Comma(sum.Done), humanize.Comma(sum.Total))
}

func bar(p status.Progress, width int) string {
	share := min(max(float64(p.Done)/float64(p.Total), 0), 1)
	full := int(share * float64(width))
	return fmt.Sprintf("%s%s %d%%", strings.Repeat("█", full), strings.Repeat("░", width-full), int(share*100))
}

// span writes d in its two largest units.
func span(d time.Duration) string {
	switch s := int64(max(d, 0).Round(time.Second).Seconds()); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh%02dm", s/3600, s%3600/60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s%86400/3600)
	}
}
