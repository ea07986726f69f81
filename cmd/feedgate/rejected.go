package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/feedgate/feedgate/cmd/internal/terminal"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/publish/inspect"
	"github.com/feedgate/feedgate/schema"
)

// maxListed bounds the table, which is held in memory to be aligned.
const maxListed = 1000

type rejectedCommand struct {
	List  rejectedListCommand  `cmd:"" help:"List the rejected records."`
	Show  rejectedShowCommand  `cmd:"" help:"Print the input that a rejected record kept."`
	Retry rejectedRetryCommand `cmd:"" help:"Convert a feed's rejected input again."`
}

func (*rejectedCommand) Help() string {
	return examples("feedgate rejected list --since 24h", "feedgate rejected show x:1042 > frame.bin", "feedgate rejected retry main")
}

type rejectedListCommand struct {
	Since time.Duration `placeholder:"24h" help:"List only those stored within this time."`
	JSON  bool          `help:"Print all of them, one line of JSON each."`
}

func (*rejectedListCommand) Help() string {
	return examples("feedgate rejected list", "feedgate rejected list --json | jq -r .reason | sort | uniq -c")
}

// A rejection is a rejected record without its bytes.
type rejection struct {
	// Ref is what `rejected show` takes: the kind and the stream sequence.
	Ref      string    `json:"ref"`
	Sequence uint64    `json:"sequence"`
	Stored   time.Time `json:"stored"`
	Source   string    `json:"source"`
	ID       string    `json:"id"`
	schema.RejectedData
}

func (c *rejectedListCommand) Run(ctx context.Context, a *app) error {
	return a.attach(ctx, sourceFlags{}, c.run)
}

func (c *rejectedListCommand) run(ctx context.Context, a *app, broker *publish.Broker) error {
	if c.JSON {
		return c.each(ctx, a, broker, func(r rejection) error { return a.printJSON(r) })
	}

	var newest []rejection
	total := 0
	trim := func() {
		slices.SortStableFunc(newest, func(a, b rejection) int { return a.Stored.Compare(b.Stored) })
		newest = slices.Delete(newest, 0, max(len(newest)-maxListed, 0))
	}
	err := c.each(ctx, a, broker, func(r rejection) error {
		newest = append(newest, r)
		total++
		if len(newest) == 2*maxListed {
			trim()
		}
		return nil
	})
	if err != nil {
		return err
	}
	trim()
	if total == 0 {
		a.notef("No rejected records.")
		return nil
	}
	rows := [][]string{{"REF", "STORED", "SOURCE", "REASON", "SIZE", "POSITION", "DETAIL"}}
	for _, r := range newest {
		rows = append(rows, []string{
			r.Ref, r.Stored.Local().Format(time.DateTime), path.Base(r.Source), string(r.Reason),
			humanize.IBytes(uint64(r.Size)), terminal.Line(r.Position, 40), terminal.Line(r.Detail, 100),
		})
	}
	_, err = fmt.Fprint(a.out, table(rows...))
	if total > len(newest) {
		a.notef("These are the newest %d of %d. With --json, all are listed.", len(newest), total)
	}
	return err
}

func (c *rejectedListCommand) each(ctx context.Context, a *app, broker *publish.Broker, visit func(rejection) error) error {
	missingStreams := 0 // a deployment has none for a kind of source that it does not use
	for _, kind := range schema.Kinds() {
		query := inspect.Query{Subject: kind.RejectedType()}
		if c.Since != 0 {
			query.Since = time.Now().Add(-c.Since)
		}
		err := broker.Inspect().Read(ctx, query, func(m inspect.Message) error {
			r := decodeRejected(m)
			if r == nil {
				a.noteForeign(m)
				return nil
			}
			r.Data.Bytes = nil
			return visit(rejection{fmt.Sprintf("%s:%d", kind, m.Sequence), m.Sequence, m.Stored, r.Source, r.ID, r.Data})
		})
		if errors.Is(err, inspect.ErrNoStream) {
			missingStreams++
			if missingStreams < len(schema.Kinds()) {
				continue
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// decodeRejected returns nil for any other message.
func decodeRejected(m inspect.Message) *schema.Rejected {
	record, _ := schema.Decode(m.Body)
	r, _ := record.(*schema.Rejected)
	return r
}

type rejectedShowCommand struct {
	Ref string `arg:"" help:"A REF from the list, such as x:1042."`
}

func (*rejectedShowCommand) Help() string {
	return "A pipe or a file gets the exact bytes. On a terminal, control characters are escaped.\n\n" + examples(
		"feedgate rejected show x:1042",
		"feedgate rejected show x:1042 > frame.bin",
	)
}

func (c *rejectedShowCommand) Run(ctx context.Context, a *app) error {
	return a.attach(ctx, sourceFlags{}, c.run)
}

func (c *rejectedShowCommand) run(ctx context.Context, a *app, broker *publish.Broker) error {
	r, err := c.find(ctx, broker)
	if err != nil {
		return fmt.Errorf("%w: give a REF from `feedgate rejected list`, such as x:1042", err)
	}
	input := r.Data.Bytes
	if r.Data.Object != "" {
		if input, err = broker.Inspect().Attachment(ctx, r.Data.Object); err != nil {
			return err
		}
	}
	if terminal.Is(a.stdout) {
		input = append(input, '\n')
	}
	_, err = a.exact().Write(input)
	if r.Data.Truncated {
		a.notef("Only the start was kept: the input had %s bytes.", humanize.Comma(r.Data.Size))
	}
	return err
}

// find takes "kind:sequence", or a sequence that only one stream has a rejected record at.
func (c *rejectedShowCommand) find(ctx context.Context, broker *publish.Broker) (found *schema.Rejected, err error) {
	for _, kind := range schema.Kinds() {
		sequence, notRef := strconv.ParseUint(strings.TrimPrefix(c.Ref, string(kind)+":"), 10, 64)
		if notRef != nil {
			continue
		}
		var m inspect.Message
		m, err = broker.Inspect().Get(ctx, kind, sequence)
		if r := decodeRejected(m); r != nil && found != nil {
			return nil, fmt.Errorf("both streams have a rejected record at %d", sequence)
		} else if r != nil {
			found = r
		}
	}
	if found == nil {
		return nil, cmp.Or(err, fmt.Errorf("%q is not a rejected record", c.Ref))
	}
	return found, nil
}
