package main

import (
	"cmp"
	"context"
	"runtime/debug"
	"time"

	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/inspect"
)

type tailCommand struct {
	Subject string        `arg:"" optional:"" help:"A subject or a type, with wildcards and without the prefix (default: all)."`
	Since   time.Duration `xor:"start" placeholder:"1h" help:"Start with the records stored this long ago."`
	All     bool          `xor:"start" help:"Start with the first stored record."`
	Follow  bool          `default:"true" negatable:"" help:"Wait for new records. With --no-follow, stop at the end."`
	JSON    bool          `help:"Print each whole record on one line."`
}

func (*tailCommand) Help() string {
	return "Starts from now, unless told otherwise. It moves no consumer.\n\n" + examples(
		"feedgate tail",
		"feedgate tail discourse.post --since 1h",
		"feedgate tail 'x.>' --all --no-follow --json > x.jsonl",
	)
}

func (c *tailCommand) Run(ctx context.Context, a *app) error {
	// Records pass through a small heap so fast that, by default, collecting takes a fifth of the time.
	debug.SetGCPercent(400)
	return untilStopped(ctx, a.attach(ctx, sourceFlags{}, c.run))
}

func (c *tailCommand) run(ctx context.Context, a *app, broker *publish.Broker) error {
	start := time.Now()
	a.noteOffline(broker)
	query := inspect.Query{Subject: c.Subject, Follow: c.Follow && !broker.Offline()}
	switch {
	case c.Since > 0:
		query.Since = start.Add(-c.Since)
	case query.Follow && !c.All:
		query.Since = start
		a.notef("Waiting for new records. For earlier ones, add --since 1h or --all.")
	}
	return a.printRecords(ctx, broker, query, c.JSON)
}

func (a *app) printRecords(ctx context.Context, broker *publish.Broker, query inspect.Query, asJSON bool) error {
	format := newSummarizer().appendLine
	if asJSON {
		format = appendJSONLine
	}
	out := terminal.NewBuffer(a.stdout)
	var line []byte
	err := broker.Inspect().Read(ctx, query, func(m inspect.Message) (err error) {
		line, err = format(line[:0], m)
		if err != nil {
			a.noteForeign(m)
			return nil
		}
		_, err = out.Write(line)
		return err
	})
	return cmp.Or(out.Flush(), err)
}

func (a *app) noteForeign(m inspect.Message) {
	a.notef("Skipped message %d of stream %s, which is not a feedgate record.", m.Sequence, m.Stream)
}
