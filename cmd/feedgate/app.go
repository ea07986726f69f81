package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/feedgate/feedgate/cmd/internal/config"
	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/status"
	"github.com/feedgate/feedgate/internal/redact"
	"github.com/feedgate/feedgate/schema"
)

// An app is what the commands share: the config, and output that hides secrets
// and escapes control characters.
type app struct {
	process
	out, console *terminal.Console // stdout and stderr, escaped
	input        config.Input
	redactor     *redact.Set
	config       *config.Config // set by load
}

func newApp(p process, file string) *app {
	getenv := func(name string) string {
		value, _ := p.lookupEnv(name)
		return value
	}
	return &app{
		process: p, out: terminal.NewConsole(p.stdout), console: terminal.NewConsole(p.stderr),
		input:    config.Input{File: file, LookupEnv: p.lookupEnv, Defaults: getenv},
		redactor: &redact.Set{},
	}
}

// sourceFlags name sources without a config file.
type sourceFlags struct {
	Discourse []string `placeholder:"URL" sep:"none" help:"Add a public forum, named after its URL. Repeatable."`
	X         []string `name:"x" placeholder:"URL" sep:"none" help:"Add an X feed, named after its URL. Repeatable."`
}

// load reads the config.
func (a *app) load(flags sourceFlags) (err error) {
	a.input.URLs = map[schema.Kind][]string{schema.KindDiscourse: flags.Discourse, schema.KindX: flags.X}
	a.input.UserAgent = "feedgate/" + buildVersion() + " (+https://github.com/feedgate/feedgate)"
	a.config, err = config.Load(a.input)
	if err != nil {
		return err
	}
	a.redactor.Add(a.config.Secrets()...)
	return nil
}

// loadSources is load for a command that has nothing to do without a source.
func (a *app) loadSources(flags sourceFlags) error {
	if err := a.load(flags); err != nil {
		return err
	}
	return requireSources(a.config)
}

func requireSources(c *config.Config) error {
	switch {
	case len(c.Sources) > 0:
		return nil
	case c.File != "":
		return fmt.Errorf("%s: no sources: list one under %s, with a name and a url", c.File, config.KindNames())
	}
	return errors.New("no sources: give --discourse URL, --x URL or --config FILE, or try `feedgate demo`")
}

// configured returns the sources of the config, or nil if there is no config.
func (a *app) configured() []ingest.Origin {
	if a.config.File == "" && len(a.config.Sources) == 0 {
		return nil
	}
	origins := []ingest.Origin{}
	for _, s := range a.config.Sources {
		origins = append(origins, s.Origin())
	}
	return origins
}

// newSource makes the configured source with this name, for a tool.
func (a *app) newSource(name string) (ingest.Source, *ingest.Monitor, error) {
	configured, err := a.config.Source(name)
	if err != nil {
		return nil, nil, err
	}
	monitor := a.monitor(configured.Origin())
	source, err := configured.New(monitor)
	return source, monitor, err
}

// monitor is for a source that a tool uses once, with nothing to scrape it.
func (a *app) monitor(origin ingest.Origin) *ingest.Monitor {
	return ingest.NewMonitor(origin, status.NewMetrics(nil), a.quietLogger())
}

func (a *app) report(err error) { a.notef("feedgate: %v", err) }

// notef tells the person something on stderr, where it stays out of a pipe.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.console, a.redactor.Replace(fmt.Sprintf(format, args...)))
}

// exact is stdout for an upstream's own bytes: escaped on a terminal, and
// untouched in a pipe or a file.
func (a *app) exact() io.Writer {
	if terminal.Is(a.stdout) {
		return a.out
	}
	return a.stdout
}

// printJSON prints v on one line.
func (a *app) printJSON(v any) error {
	encoder := json.NewEncoder(a.out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// maxCell keeps what an upstream said from filling the screen.
const maxCell = 600

// blank is a cell that shows nothing, where an empty one shows a dash.
const blank = " "

// table aligns rows in columns.
func table(rows ...[]string) string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = terminal.Line(cmp.Or(cell, "-"), maxCell)
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // a Builder does not fail
	return out.String()
}

// untilStopped makes a success of the end of ctx, for a command that runs
// until it is told to stop.
func untilStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
