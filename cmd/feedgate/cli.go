package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/feedgate/feedgate/cmd/internal/config"
)

// The exit codes, beside 0.
const (
	exitFailure = 1
	exitUsage   = 2
)

type commands struct {
	Config      string           `short:"c" placeholder:"FILE" help:"The config file (default: $$FEEDGATE_CONFIG)."`
	ShowVersion kong.VersionFlag `name:"version" hidden:""`

	Run      runCommand      `cmd:"" help:"Run the gateway."`
	Demo     demoCommand     `cmd:"" help:"Run the gateway on a simulated forum and feed."`
	Check    checkCommand    `cmd:"" help:"Validate the config, offline."`
	Doctor   doctorCommand   `cmd:"" help:"Try the broker and each source, and say what is wrong."`
	Status   statusCommand   `cmd:"" help:"Show each source's state and each consumer's backlog."`
	Tail     tailCommand     `cmd:"" help:"Follow stored records."`
	Cursor   cursorCommand   `cmd:"" help:"Read or move a source's position."`
	Capture  captureCommand  `cmd:"" help:"Print a feed's raw frames."`
	Rejected rejectedCommand `cmd:"" help:"Inspect or retry input that could not become a record."`
	Refetch  refetchCommand  `cmd:"" help:"Read forum posts again now."`
	Erase    eraseCommand    `cmd:"" help:"Erase a post or an author for good."`
	Version  versionCommand  `cmd:"" help:"Print the version."`
}

// durations makes a flag read a duration as the config file does.
var durations = kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(func(c *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := c.Scan.PopValueInto("duration", &text); err != nil {
		return err
	}
	d, err := config.ParseDuration(text)
	if err == nil && d <= 0 {
		return errors.New("is not above zero: write it as 30s or 1h, with no minus")
	}
	target.SetInt(int64(d))
	return err
}))

func description() string {
	return "Writes Discourse posts and X events, once and in order, to NATS JetStream.\n\n" + examples(
		"feedgate demo",
		"feedgate run --discourse https://meta.discourse.org",
		"feedgate tail --since 1h",
	)
}

func examples(lines ...string) string { return "Examples:\n\n\t" + strings.Join(lines, "\n\t") }

// process is what a command takes from the operating system.
type process struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	lookupEnv      func(string) (string, bool)
}

// run runs one command, and returns its exit code.
func run(ctx context.Context, args []string, p process) int {
	var cli commands
	answered := false // by --help or --version
	parser := kong.Must(&cli,
		kong.Name("feedgate"), kong.Description(description()), kong.Vars{"version": thisBuild().String()},
		kong.Writers(p.stdout, p.stderr), kong.Exit(func(int) { answered = true }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 100}),
		kong.BindFor(ctx), durations,
	)
	if len(args) == 0 {
		args = []string{"--help"}
	} else if args[0] == "help" {
		args = append(args[1:len(args):len(args)], "--help")
	}
	command, err := parser.Parse(args)
	if answered {
		return 0
	}
	a := newApp(p, cli.Config)
	if err != nil {
		a.redactor.Add(credentialed(args)...)
		a.report(fmt.Errorf("%w\n%s", err, usageHint(err)))
		return exitUsage
	}
	if err := command.Run(a); err != nil {
		a.report(err)
		return exitFailure
	}
	return 0
}

func usageHint(err error) string {
	command := "feedgate"
	if e, ok := errors.AsType[*kong.ParseError](err); ok && e.Context != nil && e.Context.Selected() != nil {
		command = e.Context.Selected().FullPath()
	}
	return fmt.Sprintf("Run `%s --help` for usage and examples.", command)
}

// credentialed returns the arguments that are URLs with room for a credential,
// since the parser quotes an argument that it did not expect.
func credentialed(args []string) (urls []string) {
	for _, arg := range args {
		if u, err := url.Parse(arg); strings.Contains(arg, "://") && (err != nil || u.User != nil || u.RawQuery != "") {
			urls = append(urls, arg)
		}
	}
	return urls
}
