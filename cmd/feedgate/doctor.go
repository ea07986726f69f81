package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/embedded"
)

// examsAtOnce bounds the requests that doctor has in flight.
const examsAtOnce = 16

type doctorCommand struct {
	sourceFlags
	Timeout time.Duration `default:"1m" help:"Give up on the broker or a source after this long."`
	JSON    bool          `help:"Print one JSON document."`
}

func (*doctorCommand) Help() string {
	return "Connects for real, tries a write, and leaves nothing behind. Exits 1 if any check fails; a warning is no failure.\n\n" + examples(
		"feedgate doctor --config feedgate.yaml",
		"feedgate doctor --discourse https://meta.discourse.org",
	)
}

// An exam is the findings on the broker, or on one source.
type exam struct {
	Kind     string           `json:"kind"`
	Name     string           `json:"name,omitzero"`
	Findings []ingest.Finding `json:"findings"`

	try func(context.Context) []ingest.Finding
}

func (c *doctorCommand) Run(ctx context.Context, a *app) error {
	if err := a.load(c.sourceFlags); err != nil {
		return err
	}
	exams := []*exam{{Kind: "nats", try: a.diagnoseBroker}}
	for _, s := range a.config.Sources {
		exams = append(exams, &exam{Kind: string(s.Kind.Name), Name: s.Name(), try: func(ctx context.Context) []ingest.Finding {
			return a.diagnoseSource(ctx, s.Name())
		}})
	}
	var group errgroup.Group
	group.SetLimit(examsAtOnce)
	for _, e := range exams {
		group.Go(func() error {
			timed, cancel := context.WithTimeout(ctx, c.Timeout)
			defer cancel()
			e.Findings = e.try(timed)
			return context.Cause(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	levels := map[ingest.Level]int{}
	for _, e := range exams {
		for i, f := range e.Findings {
			f.Detail, f.Hint = a.redactor.Replace(f.Detail), a.redactor.Replace(f.Hint)
			e.Findings[i] = f
			levels[f.Level]++
		}
	}
	summary := fmt.Sprintf("%d ok, %d warned, %d failed", levels[ingest.OK], levels[ingest.Warn], levels[ingest.Fail])
	if err := c.print(a, exams, levels[ingest.Fail] == 0); err != nil {
		return err
	}
	if levels[ingest.Fail] > 0 {
		return errors.New(summary)
	}
	a.notef("%s", summary)
	return nil
}

func (c *doctorCommand) print(a *app, exams []*exam, ok bool) error {
	if c.JSON {
		return a.printJSON(struct {
			OK      bool    `json:"ok"`
			Checked []*exam `json:"checked"`
		}{ok, exams})
	}
	var out strings.Builder
	for _, e := range exams {
		var rows [][]string
		for _, f := range e.Findings {
			rows = append(rows, []string{strings.ToUpper(string(f.Level)), f.Check, f.Detail})
			if f.Hint != "" {
				rows = append(rows, []string{blank, blank, "→ " + f.Hint})
			}
		}
		fmt.Fprintln(&out, strings.TrimSpace(e.Kind+" "+e.Name))
		for line := range strings.Lines(table(rows...)) {
			out.WriteString("  " + line)
		}
		out.WriteString("\n")
	}
	_, err := fmt.Fprint(a.out, out.String())
	return err
}

func (a *app) diagnoseBroker(ctx context.Context) []ingest.Finding {
	broker, err := publish.Attach(ctx, a.config.Broker(a.quietLogger()))
	switch {
	case errors.Is(err, publish.ErrNotStarted) && len(a.config.Sources) > 0:
		return []ingest.Finding{diagnoseStart(a.config.Embedded)}
	case err != nil:
		return []ingest.Finding{{Check: "connection", Level: ingest.Fail, Detail: err.Error()}}
	}
	defer broker.Close()
	if broker.Offline() {
		return append(broker.Inspect().Diagnose(ctx), diagnoseStart(a.config.Embedded))
	}
	return broker.Inspect().Diagnose(ctx)
}

// diagnoseStart checks that the embedded server could start, and leaves nothing behind.
func diagnoseStart(e embedded.Config) ingest.Finding {
	f := ingest.Finding{Check: "embedded server", Level: ingest.Fail}
	listener, err := net.Listen("tcp", e.Listen)
	if err != nil {
		f.Detail, f.Hint = err.Error(), "stop what uses that address, or change embedded.listen"
		return f
	}
	defer listener.Close()
	if err := embedded.DataDir(e.DataDir).TryWriting(); err != nil {
		f.Detail, f.Hint = fmt.Sprintf("cannot write to %s: %v", e.DataDir, err), "set embedded.data_dir to a writable place"
		return f
	}
	f.Level, f.Detail = ingest.OK, "not running; `feedgate run` can start it on "+e.Listen
	return f
}

func (a *app) diagnoseSource(ctx context.Context, name string) []ingest.Finding {
	source, _, err := a.newSource(name)
	if err != nil {
		return []ingest.Finding{{Check: "settings", Level: ingest.Fail, Detail: err.Error()}}
	}
	return source.Diagnose(ctx)
}
