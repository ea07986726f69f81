package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/publish"
	"github.com/feedgate/feedgate/schema"
)

type eraseCommand struct {
	sourceArg
	Post   string `xor:"target" placeholder:"ID" help:"The post to erase: a record's data.post_id."`
	Author string `xor:"target" placeholder:"ID" help:"The author to erase: a record's data.author.id, or @handle for a feed's records that have no id."`
	DryRun bool   `help:"Count what would be erased, and change nothing."`
	Yes    bool   `help:"Do not ask."`
	JSON   bool   `help:"Print the counts as one line of JSON."`
}

func (*eraseCommand) Help() string {
	return "Overwrites the records and the rejected input, stores a delete record for each post, and never publishes that post or " +
		"author again. It cannot be undone. If it is interrupted, run it again. Reposts go too. Other people's quotes and replies stay.\n\n" + examples(
		"feedgate erase meta --author 42 --dry-run",
		"feedgate erase main --post 1798884000000000001 --yes --json",
	)
}

func (c *eraseCommand) Validate() error {
	if c.Post == "" && c.Author == "" {
		return errors.New("say what to erase, with --post ID or --author ID")
	}
	return nil
}

// An eraseReport is what `erase` prints with --json.
type eraseReport struct {
	Source string `json:"source"`
	DryRun bool   `json:"dry_run"`
	publish.EraseCounts
}

func (c *eraseCommand) Run(ctx context.Context, a *app) error {
	if strings.HasPrefix(c.Author, "@") {
		c.Author = strings.ToLower(c.Author)
	}
	return a.attach(ctx, c.sourceFlags, c.run)
}

func (c *eraseCommand) run(ctx context.Context, a *app, broker *publish.Broker) error {
	info, err := c.find(ctx, a, broker)
	if err != nil {
		return err
	}
	if err := c.checkID(info.Kind); err != nil {
		return err
	}
	progress := newEraseProgress(a)
	defer progress.clear()
	monitor := a.monitor(ingest.Origin{Kind: info.Kind, Name: c.Name})
	erasure, err := broker.FindErasure(ctx, monitor, publish.EraseTarget{PostID: c.Post, AuthorID: c.Author}, progress.show)
	if err != nil {
		return fmt.Errorf("search %s: %w", c.Name, err)
	}
	progress.clear()
	c.warn(a, info.Kind, erasure)
	if c.DryRun {
		return c.report(a, "Would erase", erasure.Counts())
	}
	if !c.Yes {
		if err := c.confirm(ctx, a, erasure.Counts()); err != nil {
			return err
		}
	}

	stopExplaining := c.explainWaits(ctx, a, broker)
	defer stopExplaining()
	if err := erasure.Run(ctx); err != nil {
		return fmt.Errorf("erase %s of %s: %w\nThe erasure is not complete: the same command goes on where this one ended", c.target(), c.Name, err)
	}
	progress.clear()
	return c.report(a, "Erased", erasure.Counts())
}

var forumID = regexp.MustCompile(`^-?[1-9][0-9]*$`) // a forum's system users have negative ids

// checkID refuses what can match no record, since the erasure would succeed and remove nothing.
func (c *eraseCommand) checkID(kind schema.Kind) error {
	if kind == schema.KindDiscourse && !forumID.MatchString(c.Post+c.Author) {
		return fmt.Errorf("%s is no forum's id: give the number in a record's data.post_id or data.author.id", c.target())
	}
	return nil
}

// warn says when the findings suggest that the erasure will miss something, or covers more than was asked.
func (c *eraseCommand) warn(a *app, kind schema.Kind, erasure *publish.Erasure) {
	if left := erasure.Leftovers(); left > 0 {
		a.notef("The counts include %s that an unfinished erasure left, which this one completes.", english.Plural(left, "record", ""))
	}
	n := erasure.Counts()
	switch {
	case n.Records+n.Rejected+n.Objects == 0:
		a.notef("No stored record matches %s. Unless it is erased already, check the id against data.post_id or data.author.id in `feedgate tail --json`.", c.target())
	case kind == schema.KindX && c.Author != "" && n.Rejected > 0:
		a.notef("Rejected frames name this author. Other frames of the same posts may not, and would stay. "+
			"To find those too, correct the mapping and run `feedgate rejected retry %s` before you erase.", c.Name)
	}
}

func (c *eraseCommand) target() string {
	if c.Post != "" {
		return fmt.Sprintf("post %q", c.Post)
	}
	return fmt.Sprintf("author %q", c.Author)
}

func (c *eraseCommand) describe(n publish.EraseCounts) string {
	return fmt.Sprintf("%s of %s: %s of %s, %s and %s, with %s for subscribers", c.target(), c.Name,
		english.Plural(n.Records, "record", ""), english.Plural(n.Posts, "post", ""), english.Plural(n.Rejected, "rejected record", ""),
		english.Plural(n.Objects, "stored input", ""), english.Plural(n.Notices, "delete record", ""))
}

func (c *eraseCommand) report(a *app, verb string, counts publish.EraseCounts) error {
	if c.JSON {
		return a.printJSON(eraseReport{Source: c.Name, DryRun: c.DryRun, EraseCounts: counts})
	}
	_, err := fmt.Fprintf(a.out, "%s %s.\n", verb, c.describe(counts))
	return err
}

// confirm returns nil only if the person answers yes.
func (c *eraseCommand) confirm(ctx context.Context, a *app, counts publish.EraseCounts) error {
	a.notef("This erases %s.\nNothing more of it will be published, and this cannot be undone. Go on? [y/N]", c.describe(counts))
	answers := make(chan string, 1)
	go func() { // a read of stdin cannot be cancelled, so after a signal this ends with the process
		line, _ := bufio.NewReader(a.stdin).ReadString('\n') // the end of the input means no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was erased: answer y, or give --yes")
}
