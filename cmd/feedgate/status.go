package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/feedgate/feedgate/cmd/internal/overview"
	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish"
)

const (
	watchInterval = time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

type statusCommand struct {
	sourceFlags
	Watch bool `short:"w" help:"Refresh every second."`
	JSON  bool `help:"Print one line of JSON; with --watch, one for each refresh."`
}

func (*statusCommand) Help() string {
	return "Asks the broker, so it covers every replica.\n\n" + examples(
		"feedgate status --watch",
		`feedgate status --json | jq '.sources[] | select(.state != "running")'`,
	)
}

func (c *statusCommand) Run(ctx context.Context, a *app) error {
	return a.attach(ctx, c.sourceFlags, c.run)
}

func (c *statusCommand) run(ctx context.Context, a *app, broker *publish.Broker) error {
	if !c.Watch || broker.Offline() { // nothing can change offline
		a.noteOffline(broker)
		return c.show(ctx, a, broker)
	}
	for {
		if err := untilStopped(ctx, c.show(ctx, a, broker)); err != nil {
			c.clear(a) // the last table is no longer true
			a.report(err)
		}
		if retry.Sleep(ctx, watchInterval) != nil {
			return nil
		}
	}
}

func (c *statusCommand) show(ctx context.Context, a *app, broker *publish.Broker) error {
	report, err := overview.Read(ctx, broker, a.configured())
	if err != nil {
		return err
	}
	if c.JSON {
		return a.printJSON(report)
	}
	c.clear(a)
	_, err = fmt.Fprint(a.out, sourceTable(report, time.Now()), "\n", streamTables(report))
	return err
}

func (c *statusCommand) clear(a *app) {
	if c.Watch && !c.JSON && terminal.Is(a.stdout) {
		fmt.Fprint(a.stdout, clearScreen)
	}
}

func sourceTable(r overview.Report, now time.Time) string {
	if len(r.Sources) == 0 {
		return "No source has run on " + r.Broker + ".\n"
	}
	rows := [][]string{{"SOURCE", "KIND", "STATE", "OWNER", "POSITION", "LAST CONTACT", "LAST RECORD", "BACKFILL"}}
	var notes []string
	var statuses []status.Status
	for _, s := range r.Sources {
		statuses = append(statuses, s.Status)
		backfill := ""
		if s.Backfill.Total > 0 {
			backfill = bar(s.Backfill, 10)
		}
		rows = append(rows, []string{
			s.Name, string(s.Kind), string(s.State), s.Owner, terminal.Line(s.Position, 40),
			overview.Ago(s.LastContact, now), overview.Ago(s.LastRecord, now), backfill,
		})
		if s.Problem != "" {
			notes = append(notes, terminal.Line(s.Name+": "+s.Problem, maxCell)+"\n")
		}
	}
	for _, count := range overview.CountStates(statuses) {
		if hint := overview.Hint(count.State); hint != "" {
			notes = append(notes, fmt.Sprintf("%s: %s\n", count.State, hint))
		}
	}
	if len(notes) == 0 {
		return table(rows...)
	}
	return table(rows...) + "\n" + strings.Join(notes, "")
}

func streamTables(r overview.Report) string {
	streams := [][]string{{"STREAM", "RECORDS", "SIZE", "LIMIT"}}
	consumers := [][]string{{"CONSUMER", "STREAM", "BACKLOG", "UNACKNOWLEDGED"}}
	for _, s := range r.Streams {
		streams = append(streams, []string{s.Name, humanize.Comma(int64(s.Messages)), humanize.IBytes(s.Bytes), sizeLimit(s.MaxBytes)})
		for _, c := range s.Consumers {
			consumers = append(consumers, []string{c.Name, s.Name, humanize.Comma(int64(c.Pending)), humanize.Comma(int64(c.AckPending))})
		}
	}
	if len(r.Streams) == 0 {
		return "No streams yet: `feedgate run` creates them.\n"
	}
	streams = append(streams, []string{"all storage", blank, humanize.IBytes(uint64(r.Storage.Used)), sizeLimit(r.Storage.Limit)})
	if len(consumers) == 1 {
		return table(streams...)
	}
	return table(streams...) + "\n" + table(consumers...)
}

func sizeLimit(bytes int64) string {
	if bytes <= 0 {
		return ""
	}
	return humanize.IBytes(uint64(bytes))
}
