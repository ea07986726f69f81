package config

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/feedgate/feedgate/internal/redact"
)

// Changes lead from one list of sources to another.
type Changes struct {
	// Added and Changed have the new settings.
	Added, Changed, Removed []Source
}

// CompareSources matches sources by name, so their order does not matter.
func CompareSources(before, after []Source) (Changes, error) {
	unmatched := make(map[string]Source, len(before))
	for _, s := range before {
		unmatched[s.Name()] = s
	}
	var changes Changes
	for _, s := range after {
		old, known := unmatched[s.Name()]
		delete(unmatched, s.Name())
		switch {
		case !known:
			changes.Added = append(changes.Added, s)
		case old.Kind.Name != s.Kind.Name:
			return Changes{}, fmt.Errorf("source %s moved from %s to %s, where its position means nothing: give it a new name",
				s.Name(), old.Kind.Name, s.Kind.Name)
		case !old.Equal(s):
			changes.Changed = append(changes.Changed, s)
		}
	}
	for _, s := range before {
		if _, removed := unmatched[s.Name()]; removed {
			changes.Removed = append(changes.Removed, s)
		}
	}
	return changes, nil
}

// Equal reports whether two sources of one kind have the same settings, secrets
// and certificates.
func (s Source) Equal(other Source) bool {
	return s.files.certificates == other.files.certificates && len(differingKeys(s.Settings, other.Settings)) == 0
}

// RereadSecrets returns the source with what its _file keys name now. It does
// not read the config file, which may hold edits that nobody has asked to apply.
func (s Source) RereadSecrets() (Source, error) {
	if !s.files.secret {
		return s, nil
	}
	report := newReport("")
	s.Settings = s.Kind.NewConfig(s.basics)
	newDecoder(report, s.env).source(&s, s.entry)
	if report.err() == nil {
		report.redactor = redact.New(s.Settings.Secrets()...)
		report.check(s.key, s.Settings.Validate())
	}
	return s, report.err()
}

// RestartKeys lists the keys that next changes, and that a running gateway
// cannot apply: all but the sources and log.level.
func (c *Config) RestartKeys(next *Config) []string {
	return slices.DeleteFunc(differingKeys(c, next), func(key string) bool { return key == "log.level" })
}

// differingKeys compares the keys of two pointers to structs of one type.
func differingKeys(a, b any) []string {
	return appendDiffering(nil, "", reflect.ValueOf(a).Elem(), reflect.ValueOf(b).Elem())
}

func appendDiffering(keys []string, key string, a, b reflect.Value) []string {
	if a.Kind() != reflect.Struct || readsText(a) {
		if !reflect.DeepEqual(a.Interface(), b.Interface()) {
			keys = append(keys, key)
		}
		return keys
	}
	others := fieldsOf(b)
	for i, f := range fieldsOf(a) {
		keys = appendDiffering(keys, child(key, f.name), f.value, others[i].value)
	}
	return keys
}
