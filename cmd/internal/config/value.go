package config

import (
	"encoding"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v4"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/feedgate/feedgate/ingest"
)

const maxSecret = 64 << 10

// isSecret reports whether the key has a _file form. A URL can hold a credential.
func isSecret(name string) bool {
	return slices.Contains([]string{"api_key", "user_api_key", "token", "password", "url"}, name)
}

// scalar sets v from the single value n.
func (f *file) scalar(key string, n *yaml.Node, v reflect.Value) {
	if n.Kind != yaml.ScalarNode {
		f.fail(key, "takes one value, not a list or a mapping: quote a value that starts with [ or {")
		return
	}
	text, err := f.text(key, n)
	switch {
	case err != nil:
	case text == "" && isNull(n) && !strings.HasSuffix(key, "]"): // a key with no value keeps its default
	case f.afford(key, len(text)):
		err = parse(key, text, v)
	}
	if err != nil {
		f.fail(key, "%v", err)
	}
}

// These would pass for a secret, and fail only at the upstream.
var (
	curlyQuoted  = regexp.MustCompile(`^[“”„‘’]`)
	bareVariable = regexp.MustCompile(`^\$[A-Z_][A-Z0-9_]*$`)
)

// text returns the value of key: expanded, and with a path resolved or a secret read.
func (f *file) text(key string, n *yaml.Node) (text string, err error) {
	switch unquoted := n.Style == 0; {
	case isNull(n):
	case unquoted && curlyQuoted.MatchString(n.Value):
		return "", errors.New("is in curly quotes: type straight ones, or none")
	case unquoted && bareVariable.MatchString(n.Value):
		return "", errors.New("looks like a variable without its braces: write ${NAME}, or quote a value that starts with $")
	default:
		if text, err = f.expand(n.Value); err != nil {
			return "", err
		}
	}
	name := key[strings.LastIndex(key, ".")+1:]
	switch secret, fromFile := strings.CutSuffix(name, "_file"); {
	case name == "url" && text == n.Value && text == "": // written empty on purpose, or reported as missing
		return "", nil
	case isSecret(secret):
		return f.secret(text, fromFile)
	case text == "":
		return "", nil
	case name == "data_dir":
		return f.resolve(text), nil
	case slices.Contains([]string{"ca", "cert", "key", "creds", "nkey"}, name):
		return f.credentialFile(key, f.resolve(text))
	}
	return text, nil
}

var reference = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?`)

// expand replaces each ${NAME}, once. It runs on parsed values, so what a
// variable holds is never read as YAML.
func (f *file) expand(s string) (expanded string, err error) {
	size := 0
	expanded = reference.ReplaceAllStringFunc(s, func(ref string) string {
		if ref == "$${" {
			return "${"
		}
		name := strings.Trim(ref, "${}")
		value, ok := f.lookupEnv(name)
		switch size += len(value); {
		case err != nil:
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

// secret refuses an empty secret, which would quietly mean anonymous access.
func (f *file) secret(text string, fromFile bool) (string, error) {
	if fromFile && text != "" {
		content, err := readFile(f.resolve(text), maxSecret)
		if err == nil {
			content, _, err = transform.Bytes(textunicode.BOMOverride(transform.Nop), content)
		}
		if err != nil {
			return "", f.unreadable(err)
		}
		text = string(content)
	}
	switch text = strings.TrimSpace(text); {
	case text == "":
		return "", errors.New("is empty: fill it in, or remove the key")
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", errors.New("holds a line break or a control character: give the value alone, on one line")
	}
	return text, nil
}

func (f *file) credentialFile(key, path string) (string, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return "", f.unreadable(err)
	case !info.Mode().IsRegular():
		return "", errors.New("names a directory or a device: give the path of the file itself")
	case f.afford(key, fileCost+int(min(info.Size(), maxExpanded))) && strings.HasSuffix(key, ".ca"):
		_, err := ingest.TLSConfig(path)
		if e, ok := errors.AsType[*ingest.KeyError](err); ok {
			return "", errors.New(e.Problem)
		}
	}
	return path, nil
}

// unreadable leaves the path out, as people put the secret itself there.
func (f *file) unreadable(err error) error {
	e, ok := errors.AsType[*fs.PathError](err)
	if !ok {
		return err
	}
	dir, _ := filepath.Abs(f.dir)
	return fmt.Errorf("cannot read the file that it names (%w): give a path, absolute or from %s", e.Err, dir)
}

// parse sets v from text. Its errors quote nothing but a number, since a
// variable or a slip of the indentation can put a secret anywhere.
func parse(key, text string, v reflect.Value) (err error) {
	if v.Kind() == reflect.String {
		v.SetString(text)
		return nil
	}
	if text = strings.TrimSpace(text); key == "nats.max_bytes" {
		return parseSize(text, v)
	}
	switch target := v.Addr().Interface().(type) {
	case *time.Duration:
		*target, err = ParseDuration(text)
		return err
	case *slog.Level:
		if target.UnmarshalText([]byte(text)) != nil {
			return errors.New("is not a level: use debug, info, warn or error")
		}
	case encoding.TextUnmarshaler:
		if err := target.UnmarshalText([]byte(text)); err != nil {
			return errors.New(strings.ReplaceAll(err.Error(), strconv.Quote(text), "the value"))
		}
	case *int, *int64:
		n, err := strconv.ParseInt(text, 10, v.Type().Bits())
		if err != nil {
			return errors.New("is not a whole number: write digits only, with no unit or separator")
		}
		v.SetInt(n)
	case *float64:
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return errors.New("is not a number: write it as 30 or 0.5, with no unit or separator")
		}
		*target = n
	default:
		return fmt.Errorf("is a %s, which the loader cannot read: please report this bug", v.Type())
	}
	return nil
}

var bareNumber = regexp.MustCompile(`^[0-9]{1,7}(\.[0-9]{1,3})?$`)

// ParseDuration reads Go's durations, and Prometheus's, which have days and weeks.
func ParseDuration(text string) (time.Duration, error) {
	if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	if d, err := model.ParseDuration(text); err == nil {
		return time.Duration(d), nil
	}
	if bareNumber.MatchString(text) {
		return 0, fmt.Errorf("%s has no unit: write %[1]ss, %[1]sm or %[1]sh", text)
	}
	return 0, errors.New("is not a duration: write it as 30s, 10m, 1h30m or 7d")
}

// A comma is refused, since it is a decimal point to some and a separator to others.
var sizePattern = regexp.MustCompile(`^[0-9]+(\.[0-9]+)? ?([kKMGT]i?B)?$`)

func parseSize(text string, v reflect.Value) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64 || !sizePattern.MatchString(text) {
		return errors.New("is not a size: write it in bytes, or as 500MB or 20GiB; 0 is no limit")
	}
	v.SetInt(int64(size))
	return nil
}
