package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/feedgate/feedgate/ingest"
)

const maxSecret = 64 << 10

// A valueTag is a field's `config` tag. [ingest.Config] describes each.
type valueTag string

const (
	tagSecret       valueTag = "secret"
	tagURL          valueTag = "url"
	tagPath         valueTag = "path"
	tagFile         valueTag = "file"
	tagCertificates valueTag = "certificates"
	tagSize         valueTag = "size"
	tagList         valueTag = "list"
)

// isSecret reports whether the key also has a _file form.
func (t valueTag) isSecret() bool { return t == tagSecret || t == tagURL }

// An environment is what a value in the file can refer to: variables and other files.
type environment struct {
	dir       string // where relative paths start
	lookupEnv func(string) (string, bool)
}

func newEnvironment(configPath string, lookupEnv func(string) (string, bool)) environment {
	e := environment{lookupEnv: lookupEnv}
	// A pipe is in no directory, and /dev/stdin is not in the one that it names.
	info, err := os.Stat(configPath)
	if err == nil && info.Mode().IsRegular() && !strings.HasPrefix(configPath, "/dev/") {
		e.dir = filepath.Dir(configPath)
	}
	return e
}

// These would pass for a secret, and fail only at the upstream.
var (
	curlyQuoted  = regexp.MustCompile(`^[“”„‘’]`)
	bareVariable = regexp.MustCompile(`^\$[A-Z_][A-Z0-9_]*$`)
)

// text returns what a single value stands for: its variables are expanded, a
// path is resolved, and a secret is read from its file.
func (e environment) text(node *yaml.Node, f field) (string, error) {
	text, err := e.expandNode(node)
	if err != nil {
		return "", err
	}
	switch {
	case f.fromFile:
		return e.secretInFile(text)
	case f.tag == tagURL && node.Value == "": // left empty on purpose, or reported later as missing
		return "", nil
	case f.tag.isSecret():
		return cleanSecret(text)
	case text != "" && (f.tag == tagPath || f.tag == tagFile || f.tag == tagCertificates):
		return e.resolve(text), nil
	}
	return text, nil
}

func (e environment) expandNode(node *yaml.Node) (string, error) {
	unquoted := node.Style == 0
	switch {
	case isNull(node):
		return "", nil
	case unquoted && curlyQuoted.MatchString(node.Value):
		return "", errors.New("is in curly quotes: type straight ones, or none")
	case unquoted && bareVariable.MatchString(node.Value):
		return "", errors.New("looks like a variable without its braces: write ${NAME}, or quote a value that starts with $")
	}
	return e.expand(node.Value)
}

var reference = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?`)

// expand replaces each ${NAME}, once. It runs on parsed values, so what a
// variable holds is never read as YAML.
func (e environment) expand(s string) (expanded string, err error) {
	size := 0
	expanded = reference.ReplaceAllStringFunc(s, func(ref string) string {
		if ref == "$${" {
			return "${"
		}
		name := strings.Trim(ref, "${}")
		value, ok := e.lookupEnv(name)
		size += len(value)
		switch {
		case err != nil: // keep the first error
		case name == "":
			err = errors.New("has a ${ that is not ${NAME}: a name has only letters, digits and _, and a literal ${ is written $${")
		case !ok:
			err = fmt.Errorf("the environment variable %s is not set: export it, or write $${ for a literal ${", name)
		case size > maxFile:
			err = errors.New("is too long once its variables are expanded: check what they hold")
		default:
			return value
		}
		return ""
	})
	return expanded, err
}

// resolve makes a path start from the config file's directory, so that every
// command finds the same data wherever it is run.
func (e environment) resolve(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, ok := e.lookupEnv("HOME"); ok {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(e.dir, path)
}

var errEmptySecret = errors.New("is empty: fill it in, or remove the key")

func (e environment) secretInFile(path string) (string, error) {
	if path == "" {
		return "", errEmptySecret
	}
	content, err := readFile(e.resolve(path), maxSecret)
	if err != nil {
		return "", e.unreadable(err)
	}
	content, _, err = transform.Bytes(textunicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return "", err
	}
	return cleanSecret(string(content))
}

// cleanSecret refuses an empty secret, which would quietly mean anonymous access.
func cleanSecret(text string) (string, error) {
	text = strings.TrimSpace(text)
	switch {
	case text == "":
		return "", errEmptySecret
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", errors.New("holds a line break or a control character: give the value alone, on one line")
	}
	return text, nil
}

// fileSize returns the size of a file that a value names.
func (e environment) fileSize(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, e.unreadable(err)
	}
	if !info.Mode().IsRegular() {
		return 0, errors.New("names a directory or a device: give the path of the file itself")
	}
	return info.Size(), nil
}

func checkCertificates(path string) error {
	_, err := ingest.TLSConfig(path)
	if bad, ok := errors.AsType[*ingest.KeyError](err); ok {
		return errors.New(bad.Problem)
	}
	return err
}

// unreadable leaves the path out, as people put the secret itself there.
func (e environment) unreadable(err error) error {
	pathErr, ok := errors.AsType[*fs.PathError](err)
	if !ok {
		return err
	}
	dir, _ := filepath.Abs(e.dir)
	return fmt.Errorf("cannot read the file that it names (%w): give a path, absolute or from %s", pathErr.Err, dir)
}
