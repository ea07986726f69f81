package config

import (
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/schema"
)

func TestTheListHasEveryKindOfTheSchema(t *testing.T) {
	var names []schema.Kind
	for _, kind := range kinds {
		names = append(names, kind.Name)
	}
	if !slices.Equal(names, schema.Kinds()) {
		t.Errorf("the config has the kinds %v, and the schema has %v", names, schema.Kinds())
	}
}

// mailbox is the config of a kind that the loader has never heard of.
type mailbox struct {
	Name    string  `yaml:"name"`
	PIN     string  `yaml:"pin" config:"secret"`
	Spool   string  `yaml:"spool" config:"path"`
	Quota   int64   `yaml:"quota" config:"size"`
	Unread  bool    `yaml:"unread"`
	Limit   *int    `yaml:"limit"`
	Folders folders `yaml:"folders"`
}

func (m mailbox) SourceName() string { return m.Name }
func (m mailbox) Validate() error    { return nil }
func (m mailbox) Secrets() []string  { return []string{m.PIN} }

type folders struct {
	All bool
	IDs []int64 `config:"list"`
}

func (f *folders) UnmarshalText(text []byte) error {
	f.All = string(text) == "all"
	return nil
}

func TestANewKindNeedsOnlyItsPlaceInTheList(t *testing.T) {
	released := kinds
	t.Cleanup(func() { kinds = released })
	kinds = append(slices.Clone(kinds), ingest.Kind{Name: "mail", NewConfig: func(ingest.Basics) ingest.Config { return &mailbox{} }})

	dir := t.TempDir()
	write(t, dir, "pin.txt", "1234\n")
	got := mustLoad(t, env{}.input(write(t, dir, "f.yaml", `
mail:
  - {name: a, pin_file: pin.txt, spool: new, quota: 2kB, unread: True, limit: 0, folders: [4, 9]}
  - {name: b, unread: false, limit: , folders: all}
`)))
	want := []ingest.Config{
		&mailbox{Name: "a", PIN: "1234", Spool: filepath.Join(dir, "new"), Quota: 2000, Unread: true, Limit: new(0), Folders: folders{IDs: []int64{4, 9}}},
		&mailbox{Name: "b", Folders: folders{All: true}},
	}
	if !reflect.DeepEqual(settings(got), want) {
		t.Errorf("got %+v and %+v", got.Sources[0].Settings, got.Sources[1].Settings)
	}

	_, err := Load(env{}.input(write(t, dir, "f.yaml", "mail: [{name: a, unread: maybe}]")))
	if err == nil || !matches(err.Error(), "*mail[0].unread: is neither true nor false") {
		t.Errorf("got %v", err)
	}
}
