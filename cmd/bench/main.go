// Command bench measures the feedgate binary against real nats-server processes
// and simulated upstreams, beside Bento and a bare publisher. Every run checks
// that all records arrived. It reads /proc, so it needs Linux.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/feedgate/feedgate/internal/launch"
)

// bench holds what all measurements share.
type bench struct {
	Feedgate string `help:"The binary to measure. By default it is built from this checkout." type:"existingfile"`
	Bento    string `help:"A Bento binary with the io, nats and pure components, to compare with." type:"existingfile"`
	Rounds   int    `help:"Runs of each measurement; the median is printed." default:"5"`
	Profile  string `help:"Write a CPU profile of feedgate's first two seconds of load to this file." type:"path"`

	Burst    burst    `cmd:"" default:"withargs" help:"Throughput, CPU and memory in a burst, then latency."`
	Provider provider `cmd:"" help:"A burst through a built-in profile."`
	Share    share    `cmd:"" help:"Two deployments that write to one stream."`
	Catchup  catchup  `cmd:"" help:"Recover a backlog through the feed's replay limit."`
	Backfill backfill `cmd:"" help:"Backfill a forum that has no rate limit."`
	Idle     idle     `cmd:"" help:"CPU and memory with many quiet forums."`
	Fleet    fleet    `cmd:"" help:"Memory with many forums and feeds, and their return after a broker restart."`
	Large    large    `cmd:"" help:"Start-up, recovery and the tools on a large stream."`
	Tools    tools    `cmd:"" help:"The other commands, a reload and webhooks, at a chosen size."`

	dir string
}

func main() {
	var b bench
	command := kong.Parse(&b, kong.Description("Measure feedgate."))
	command.FatalIfErrorf(b.run(command))
}

func (b *bench) run(command *kong.Context) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.dir, err = os.MkdirTemp("", "feedgate-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.Feedgate == "" {
		if b.Feedgate, err = launch.Build(b.dir, launch.FeedgatePackage); err != nil {
			return err
		}
	}
	command.BindTo(ctx, (*context.Context)(nil))
	return command.Run(b)
}
