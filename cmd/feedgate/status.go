package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/feedgate/feedgate/cmd/internal/config"
	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/retry"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/inspect"
)

// The states of a source that has no owner.
const (
	// notStarted: it is in the config, and has no checkpoint.
	notStarted status.Phase = "not started"
	// noOwner: no gateway runs it, and it is in the config, if there is one.
	noOwner status.Phase = "no owner"
	// unclaimed: it has a checkpoint, and is not in the config.
	unclaimed status.Phase = "unclaimed"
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

type statusReport struct {
	Broker  string               `json:"broker"`
	Sources []inspect.SourceInfo `json:"sources"`
	Streams []inspect.StreamInfo `json:"streams"`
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
	sources, err := broker.Inspect().Sources(ctx)
	if err != nil {
		return err
	}
	streams, err := broker.Inspect().Streams(ctx)
	if err != nil {
		return err
	}
	report := statusReport{broker.URL(), reconcile(sources, a.config), append([]inspect.StreamInfo{}, streams...)}
	if c.JSON {
		return a.printJSON(report)
	}
	c.clear(a)
	_, err = fmt.Fprint(a.out, report.sourceTable(time.Now()), "\n", report.streamTables())
	return err
}

func (c *statusCommand) clear(a *app) {
	if c.Watch && !c.JSON && terminal.Is(a.stdout) {
		fmt.Fprint(a.stdout, clearScreen)
	}
}

// reconcile adds the configured sources that the broker has never seen, and
// gives a state to those with no owner.
func reconcile(stored []inspect.SourceInfo, c *config.Config) []inspect.SourceInfo {
	missing := map[string]ingest.Origin{}
	for _, s := range c.Sources {
		missing[s.Name()] = s.Origin()
	}
	noConfig := c.File == "" && len(missing) == 0
	all := []inspect.SourceInfo{}
	for _, s := range stored {
		switch _, claimed := missing[s.Name]; {
		case s.Owner != "":
		case claimed || noConfig:
			s.State = noOwner
		default:
			s.State = unclaimed
		}
		delete(missing, s.Name)
		all = append(all, s)
	}
	for _, s := range missing {
		all = append(all, inspect.SourceInfo{Status: status.Status{Name: s.Name, Kind: s.Kind, State: notStarted}})
	}
	slices.SortFunc(all, func(a, b inspect.SourceInfo) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (r statusReport) sourceTable(now time.Time) string {
	if len(r.Sources) == 0 {
		return "No source has run on " + r.Broker + ".\n"
	}
	rows := [][]string{{"SOURCE", "KIND", "STATE", "OWNER", "POSITION", "LAST CONTACT", "LAST RECORD", "BACKFILL"}}
	var notes []string
	for _, s := range r.Sources {
		backfill := ""
		if s.Backfill.Total > 0 {
			backfill = bar(s.Backfill, 10)
		}
		rows = append(rows, []string{
			s.Name, string(s.Kind), string(s.State), s.Owner, terminal.Line(s.Position, 40),
			ago(s.LastContact, now), ago(s.LastRecord, now), backfill,
		})
		if s.Problem != "" {
			notes = append(notes, terminal.Line(s.Name+": "+s.Problem, maxCell)+"\n")
		}
	}
	if slices.ContainsFunc(r.Sources, func(s inspect.SourceInfo) bool { return s.State == unclaimed }) {
		notes = append(notes, "unclaimed: a checkpoint with no owner, and no source of that name in this config\n")
	}
	if len(notes) == 0 {
		return table(rows...)
	}
	return table(rows...) + "\n" + strings.Join(notes, "")
}

func (r statusReport) streamTables() string {
	streams := [][]string{{"STREAM", "RECORDS", "SIZE", "LIMIT"}}
	consumers := [][]string{{"CONSUMER", "STREAM", "BACKLOG", "UNACKNOWLEDGED"}}
	for _, s := range r.Streams {
		limit := ""
		if s.MaxBytes > 0 {
			limit = humanize.IBytes(uint64(s.MaxBytes))
		}
		streams = append(streams, []string{s.Name, humanize.Comma(int64(s.Messages)), humanize.IBytes(s.Bytes), limit})
		for _, c := range s.Consumers {
			consumers = append(consumers, []string{c.Name, s.Name, humanize.Comma(int64(c.Pending)), humanize.Comma(int64(c.AckPending))})
		}
	}
	switch {
	case len(streams) == 1:
		return "No streams yet: `feedgate run` creates them.\n"
	case len(consumers) == 1:
		return table(streams...)
	}
	return table(streams...) + "\n" + table(consumers...)
}

func ago(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return span(now.Sub(t)) + " ago"
}
