package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/feedgate/feedgate/cmd/internal/overview"
	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/inspect"
	"github.com/feedgate/feedgate/schema"
)

type cursorCommand struct {
	Show    cursorShowCommand    `cmd:"" help:"Print a source's position."`
	Set     cursorSetCommand     `cmd:"" help:"Make a stopped source resume after a position."`
	Reset   cursorResetCommand   `cmd:"" help:"Make a stopped source forget its position and start anew."`
	Rebuild cursorRebuildCommand `cmd:"" help:"Make a stopped source go on from the records that its stream has."`
}

func (*cursorCommand) Help() string {
	return "A position is a forum's post id or a feed's sid. It cannot be moved while a gateway owns the source.\n\n" + examples(
		"feedgate cursor show meta",
		"feedgate cursor set meta 1500000 --config feedgate.yaml",
		"feedgate cursor reset meta",
		"feedgate cursor rebuild meta",
	)
}

type sourceArg struct {
	sourceFlags
	Name string `arg:"" help:"The source's name."`
}

// find returns what the broker or, failing that, the config knows of the source.
func (s sourceArg) find(ctx context.Context, a *app, broker *publish.Broker) (inspect.SourceInfo, error) {
	stored, err := broker.Inspect().Sources(ctx)
	if err != nil {
		return inspect.SourceInfo{}, err
	}
	all := overview.Reconcile(stored, a.configured())
	i := slices.IndexFunc(all, func(info inspect.SourceInfo) bool { return info.Name == s.Name })
	if i < 0 {
		return inspect.SourceInfo{}, fmt.Errorf("no source is named %q: `feedgate status` lists them", s.Name)
	}
	return all[i], nil
}

// origin returns the source's kind and name, and its present position.
func (s sourceArg) origin(ctx context.Context, a *app, broker *publish.Broker) (ingest.Origin, string, error) {
	info, err := s.find(ctx, a, broker)
	if err != nil {
		return ingest.Origin{}, "", err
	}
	configured, err := a.config.Source(s.Name)
	switch {
	case err == nil:
		return configured.Origin(), info.Position, nil
	case slices.Contains(schema.Kinds(), info.Kind): // a corrupt checkpoint does not name its kind
		return ingest.Origin{Kind: info.Kind, Name: s.Name}, info.Position, nil
	}
	return ingest.Origin{}, "", err
}

type cursorShowCommand struct {
	sourceArg
	JSON bool `help:"Print one line of JSON."`
}

func (*cursorShowCommand) Help() string {
	return examples("feedgate cursor show meta", "feedgate cursor show meta --json | jq -r .position")
}

func (c *cursorShowCommand) Run(ctx context.Context, a *app) error {
	return a.attach(ctx, c.sourceFlags, c.run)
}

func (c *cursorShowCommand) run(ctx context.Context, a *app, broker *publish.Broker) error {
	info, err := c.find(ctx, a, broker)
	if err != nil {
		return err
	}
	if c.JSON {
		return a.printJSON(info)
	}
	rows := [][]string{
		{"source", info.Name}, {"kind", string(info.Kind)}, {"state", string(info.State)}, {"owner", info.Owner},
		{"position", info.Position}, {"sequence", strconv.FormatUint(info.Sequence, 10)}, {"saved", overview.Ago(info.SavedAt, time.Now())},
	}
	if info.Problem != "" {
		rows = append(rows, []string{"problem", info.Problem})
	}
	_, err = fmt.Fprint(a.out, table(rows...))
	return err
}

type cursorSetCommand struct {
	sourceArg
	Position string `arg:"" help:"The post id or the sid to resume after."`
}

func (*cursorSetCommand) Help() string {
	return "The source must be in the config.\n\n" + examples(
		"feedgate cursor set meta 1500000 --config feedgate.yaml",
		"feedgate cursor set main 1798884000000-0 --config feedgate.yaml",
	)
}

func (c *cursorSetCommand) Run(ctx context.Context, a *app) error {
	return a.attachWithSources(ctx, c.sourceFlags, c.run)
}

func (c *cursorSetCommand) run(ctx context.Context, a *app, broker *publish.Broker) error {
	source, monitor, err := a.newSource(c.Name)
	if err != nil {
		return err
	}
	before, err := c.find(ctx, a, broker)
	if err != nil {
		return err
	}
	if err := broker.Seek(ctx, monitor, source, c.Position); err != nil {
		return fmt.Errorf("move %s: %w", c.Name, err)
	}
	_, err = fmt.Fprintf(a.out, "%s resumes after %q. Its position was %q.\n", c.Name, c.Position, before.Position)
	return err
}

type cursorResetCommand struct {
	sourceArg
}

func (*cursorResetCommand) Help() string {
	return "Also clears state that cannot be read. Stored records stay. The source then starts like a new one: " +
		"it skips what it has missed, and a backfill publishes the history again.\n\n" + examples("feedgate cursor reset meta")
}

func (c *cursorResetCommand) Run(ctx context.Context, a *app) error {
	return a.attach(ctx, c.sourceFlags, c.run)
}

func (c *cursorResetCommand) run(ctx context.Context, a *app, broker *publish.Broker) error {
	origin, position, err := c.origin(ctx, a, broker)
	if err != nil {
		return err
	}
	if err := broker.Reset(ctx, a.monitor(origin)); err != nil {
		return fmt.Errorf("reset %s: %w", c.Name, err)
	}
	_, err = fmt.Fprintf(a.out, "%s starts anew. Its position was %q.\n", c.Name, position)
	return err
}

type cursorRebuildCommand struct {
	sourceArg
}

func (*cursorRebuildCommand) Help() string {
	return "Refills a stream that was restored from an older backup. The source forgets its checkpoint. At its next start it reads its records " +
		"in the stream, and fetches what follows them. If a gateway has already run on the restored stream, follow this with `cursor set` " +
		"and the position of the last record before the gap.\n\n" + examples("feedgate cursor rebuild meta")
}

func (c *cursorRebuildCommand) Run(ctx context.Context, a *app) error {
	return a.attach(ctx, c.sourceFlags, c.run)
}

func (c *cursorRebuildCommand) run(ctx context.Context, a *app, broker *publish.Broker) error {
	origin, position, err := c.origin(ctx, a, broker)
	if err != nil {
		return err
	}
	if err := broker.Rebuild(ctx, a.monitor(origin)); err != nil {
		return fmt.Errorf("rebuild %s: %w", c.Name, err)
	}
	_, err = fmt.Fprintf(a.out, "%s resumes after its last record in the stream. Its position was %q.\n", c.Name, position)
	return err
}
