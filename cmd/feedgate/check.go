package main

import (
	"cmp"
	"fmt"
	"path/filepath"
)

type checkCommand struct {
	sourceFlags
}

func (*checkCommand) Help() string {
	return "Reads the file, its variables and its secret files as `run` would, and connects to nothing. " +
		"To try the broker and the sources, use `feedgate doctor`.\n\n" + examples("feedgate check --config feedgate.yaml")
}

func (c *checkCommand) Run(a *app) error {
	if err := a.loadSources(c.sourceFlags); err != nil {
		return err
	}
	broker := "context " + a.config.NATS.Context
	switch nats := a.config.NATS; {
	case nats.UsesEmbedded():
		dir, err := filepath.Abs(a.config.Embedded.DataDir)
		if err != nil {
			return err
		}
		broker = fmt.Sprintf("embedded on %s, with its data in %s", a.config.Embedded.Listen, dir)
	case nats.URL != "":
		broker = a.redactor.Replace(nats.URL)
	}
	rows := [][]string{{"nats", broker}, {"http", a.config.HTTP}}
	for _, s := range a.config.Sources {
		rows = append(rows, []string{string(s.Kind.Name), s.Name()})
	}
	_, err := fmt.Fprintf(a.out, "%s is valid.\n\n%s", cmp.Or(a.config.File, "The config"), table(rows...))
	return err
}
