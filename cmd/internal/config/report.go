package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/redact"
)

const maxProblems = 20

// A report collects what is wrong with a config, each problem with the place
// where its key was set.
type report struct {
	path     string
	places   map[string]string // from "x[0].url" to "feedgate.yaml:7", or to a flag
	problems []error
	redactor *strings.Replacer // hides the secrets, once they are known
}

func newReport(path string) *report {
	return &report{path: path, places: map[string]string{"": path}, redactor: redact.New()}
}

// mark notes that key is at node's line.
func (r *report) mark(key string, node *yaml.Node) {
	r.places[key] = fmt.Sprintf("%s:%d", r.path, node.Line)
}

// place says where key was set or, if it was not, where the section that lacks it is.
func (r *report) place(key string) string {
	for {
		if place, ok := r.places[key]; ok {
			return place
		}
		key = key[:max(strings.LastIndexAny(key, ".["), 0)]
	}
}

// fail adds a problem with key.
func (r *report) fail(key, format string, args ...any) {
	if len(r.problems) >= maxProblems {
		return
	}
	parts := []string{r.place(key), key, fmt.Sprintf(format, args...)}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	r.problems = append(r.problems, errors.New(strings.Join(parts, ": ")))
}

// check adds the error, if any, of the section's Validate.
func (r *report) check(section string, err error) {
	if bad, ok := errors.AsType[*ingest.KeyError](err); ok {
		r.fail(child(section, bad.Key), "%s", r.redactor.Replace(bad.Problem))
	} else if err != nil {
		r.fail(section, "%s", r.redactor.Replace(err.Error()))
	}
}

func (r *report) err() error { return errors.Join(r.problems...) }

// child is the key of a section's member, as in "nats.url".
func child(section, name string) string { return strings.TrimPrefix(section+"."+name, ".") }

// item is the key of a list's entry, as in "x[0]".
func item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }
