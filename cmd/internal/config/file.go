package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v4"
)

const maxFile = 1 << 20

// Text copied from a web page has spaces that YAML takes for letters.
const (
	noBreakSpace = "\u00a0"
	retypeSpaces = "the line has a no-break space: type its spaces again"
)

// parseDocument returns the root of the file's one YAML document.
func parseDocument(path string, text []byte) (*yaml.Node, error) {
	var documents []yaml.Node
	if err := yaml.Load(text, &documents, yaml.WithAllDocuments()); err != nil {
		return nil, syntaxError(path, err, text)
	}
	documents = slices.DeleteFunc(documents, func(d yaml.Node) bool { return len(d.Content) == 0 || isNull(d.Content[0]) })
	switch {
	case len(documents) == 0:
		return nil, fmt.Errorf("%s: the file is empty: list a source under %s, with a name and a url", path, KindNames())
	case len(documents) > 1:
		return nil, fmt.Errorf("%s:%d: a second YAML document starts here: remove the --- line and keep one set of keys", path, documents[1].Line)
	}
	return documents[0].Content[0], nil
}

// syntaxError adds a hint to the parser's complaint. The line is never shown,
// since it may hold a secret.
func syntaxError(path string, err error, text []byte) error {
	e, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
	}
	number := max(e.Mark.Line, 1)
	if e.Stage == yaml.ScannerStage && e.ContextMark.Line > 0 && !strings.Contains(e.Message, "tab") {
		number = e.ContextMark.Line // where the unfinished key or quote began
	}
	var line []byte
	if lines := bytes.Split(text, []byte("\n")); number <= len(lines) {
		line = lines[number-1]
	}
	cause := e.Message
	hint := "check the indentation, put a space after each colon, and quote a value that has : # or a leading symbol"
	switch {
	case e.Stage == yaml.ReaderStage:
		return fmt.Errorf("%s: not readable as text (%s): save the file as UTF-8", path, cause)
	case e.Stage == yaml.ComposerStage: // its message quotes the value
		cause = "an alias names no anchor"
		hint = "quote a value that starts with *"
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
		cause = "the line is indented with a tab"
		hint = "indent with spaces"
	case bytes.HasPrefix(line, []byte("```")):
		cause = "a Markdown fence"
		hint = "remove the ``` lines"
	case bytes.Contains(text, []byte(noBreakSpace)): // the parser notices only on a later line
		before, _, _ := bytes.Cut(text, []byte(noBreakSpace))
		number = bytes.Count(before, []byte("\n")) + 1
		hint = retypeSpaces
	case strings.Contains(e.ContextMsg, "flow") && bytes.Contains(line, []byte("${")):
		hint = `inside [ ] or { }, write "${NAME}" in quotes`
	}
	return fmt.Errorf("%s:%d: not valid YAML (%s): %s", path, number, cause, hint)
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
