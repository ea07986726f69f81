package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/feedgate/feedgate/cmd/internal/overview"
	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/publish"
)

// eraseProgress shows how far an erasure has come: as a bar on a terminal, and
// as a line now and then in a log.
type eraseProgress struct {
	app        *app
	onTerminal bool
	interval   time.Duration

	// first is the present stage's first report, which came at began.
	first   publish.EraseProgress
	began   time.Time
	shownAt time.Time
}

func newEraseProgress(a *app) *eraseProgress {
	p := &eraseProgress{app: a, onTerminal: terminal.Is(a.stderr), interval: 2 * time.Second, shownAt: time.Now()}
	if p.onTerminal {
		p.interval = 100 * time.Millisecond
	}
	return p
}

func (p *eraseProgress) show(at publish.EraseProgress) {
	now := time.Now()
	if at.Stage != p.first.Stage || at.Total != p.first.Total {
		p.first = at
		p.began = now
	}
	if now.Sub(p.shownAt) < p.interval {
		return
	}
	p.shownAt = now
	line := fmt.Sprintf("%s  %s  %s of %s", at.Stage, bar(status.Progress{Done: int64(at.Done), Total: int64(at.Total)}, 20),
		humanize.Comma(int64(at.Done)), humanize.Comma(int64(at.Total)))
	if at.Done > p.first.Done {
		perMessage := now.Sub(p.began) / time.Duration(at.Done-p.first.Done)
		line += "  " + overview.Span(perMessage*time.Duration(at.Total-at.Done)) + " left"
	}
	if p.onTerminal {
		p.app.console.SetFooter(line)
	} else {
		p.app.notef("%s", line)
	}
}

func (p *eraseProgress) clear() { p.app.console.SetFooter("") }
