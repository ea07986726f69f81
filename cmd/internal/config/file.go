package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v4"

	"github.com/feedgate/feedgate/ingest"
)

const (
	maxFile     = 1 << 20
	maxProblems = 20
)

// Text copied from a web page has spaces that YAML takes for letters.
const (
	noBreakSpace = "\u00a0"
	retypeSpaces = "the line has a no-break space: type its spaces again"
)

// A file is the config file while it is read: where each key is, and what is wrong.
type file struct {
	path      string
	dir       string // of relative paths
	lookupEnv func(string) (string, bool)
	places    map[string]string // from "x[0].url" to "feedgate.yaml:7", or to a flag
	problems  []error
	redactor  *strings.Replacer   // set once the secrets are known
	open      map[*yaml.Node]bool // the mappings that the walk is inside
	spent     int                 // see afford
}

func newFile(path string, lookupEnv func(string) (string, bool)) *file {
	f := &file{path: path, lookupEnv: lookupEnv, places: map[string]string{"": path}, open: map[*yaml.Node]bool{}}
	// A pipe is in no directory, and /dev/stdin is not in the one that it names.
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/") {
		f.dir = filepath.Dir(path)
	}
	return f
}

func (f *file) read(c *Config) error {
	text, err := readFile(f.path, maxFile)
	if err != nil {
		return fmt.Errorf("read the config file: %w", err)
	}
	return f.parse(text, c)
}

func (f *file) parse(text []byte, c *Config) error {
	var documents []yaml.Node
	if err := yaml.Load(text, &documents, yaml.WithAllDocuments()); err != nil {
		return f.syntaxError(err, text)
	}
	documents = slices.DeleteFunc(documents, func(d yaml.Node) bool { return len(d.Content) == 0 || isNull(d.Content[0]) })
	switch {
	case len(documents) == 0:
		return fmt.Errorf("%s: the file is empty: list a source under discourse or x, with a name and a url", f.path)
	case len(documents) > 1:
		return fmt.Errorf("%s:%d: a second YAML document starts here: remove the --- line and keep one set of keys", f.path, documents[1].Line)
	}
	f.decode("", documents[0].Content[0], reflect.ValueOf(c).Elem())
	return f.err()
}

// syntaxError adds a mend to the parser's complaint. The line is never shown,
// since it may hold a secret.
func (f *file) syntaxError(err error, text []byte) error {
	e, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	number := max(e.Mark.Line, 1)
	if e.Stage == yaml.ScannerStage && e.ContextMark.Line > 0 && !strings.Contains(e.Message, "tab") {
		number = e.ContextMark.Line // where the unfinished key or quote began
	}
	var line []byte
	if lines := bytes.Split(text, []byte("\n")); number <= len(lines) {
		line = lines[number-1]
	}
	cause, mend := e.Message, "check the indentation, put a space after each colon, and quote a value that has : # or a leading symbol"
	switch {
	case e.Stage == yaml.ReaderStage:
		return fmt.Errorf("%s: not readable as text (%s): save the file as UTF-8", f.path, cause)
	case e.Stage == yaml.ComposerStage: // its message quotes the value
		cause, mend = "an alias names no anchor", "quote a value that starts with *"
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
		cause, mend = "the line is indented with a tab", "indent with spaces"
	case bytes.HasPrefix(line, []byte("```")):
		cause, mend = "a Markdown fence", "remove the ``` lines"
	case bytes.Contains(text, []byte(noBreakSpace)): // the parser notices only on a later line
		before, _, _ := bytes.Cut(text, []byte(noBreakSpace))
		number, mend = bytes.Count(before, []byte("\n"))+1, retypeSpaces
	case strings.Contains(e.ContextMsg, "flow") && bytes.Contains(line, []byte("${")):
		mend = `inside [ ] or { }, write "${NAME}" in quotes`
	}
	return fmt.Errorf("%s:%d: not valid YAML (%s): %s", f.path, number, cause, mend)
}

// mark notes that key is at n.
func (f *file) mark(key string, n *yaml.Node) { f.places[key] = fmt.Sprintf("%s:%d", f.path, n.Line) }

// place says where key was set or, if it was not, the section that lacks it.
func (f *file) place(key string) string {
	for {
		if place, ok := f.places[key]; ok {
			return place
		}
		key = key[:max(strings.LastIndexAny(key, ".["), 0)]
	}
}

func (f *file) fail(key, format string, args ...any) {
	if len(f.problems) < maxProblems {
		parts := slices.DeleteFunc([]string{f.place(key), key, fmt.Sprintf(format, args...)}, func(s string) bool { return s == "" })
		f.problems = append(f.problems, errors.New(strings.Join(parts, ": ")))
	}
}

// check reports the error, if any, of the section's Validate.
func (f *file) check(section string, err error) {
	if e, ok := errors.AsType[*ingest.KeyError](err); ok {
		f.fail(child(section, e.Key), "%s", f.redactor.Replace(e.Problem))
	} else if err != nil {
		f.fail(section, "%s", f.redactor.Replace(err.Error()))
	}
}

func (f *file) err() error { return errors.Join(f.problems...) }

func child(section, name string) string { return strings.TrimPrefix(section+"."+name, ".") }

func item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }

// resolve makes a path start from the config file's directory, so that every
// command finds the same data wherever it is run.
func (f *file) resolve(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, ok := f.lookupEnv("HOME"); ok {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.dir, path)
}

func readFile(path string, limit int) ([]byte, error) {
	r, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	text, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(text) > limit {
		return nil, fmt.Errorf("%s is over %s: check that it is the right file", path, humanize.IBytes(uint64(limit)))
	}
	return text, err
}
