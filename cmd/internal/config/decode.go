package config

import (
	"cmp"
	"encoding"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"
)

// The YAML library parses, and this walk fills the structs from its tree. The
// library's own decoder quotes values in its errors, and knows nothing of
// ${NAME} or of the _file forms.

// decode fills v from n, the value of key.
func (f *file) decode(key string, n *yaml.Node, v reflect.Value) {
	if n = f.follow(key, n); n == nil {
		return
	}
	_, isText := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr())
	switch {
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
		f.fail(key, "has a YAML tag: quote a value that starts with !")
	case isText || v.Kind() != reflect.Struct && v.Kind() != reflect.Slice:
		f.scalar(key, n, v)
	case isNull(n):
	case v.Kind() == reflect.Struct:
		f.section(key, n, v, map[string]bool{})
	case n.Kind != yaml.SequenceNode && v.Type().Elem().Kind() == reflect.Struct:
		f.fail(key, `must be a list: start each entry with a dash, as in "- name: main"`)
	case n.Kind != yaml.SequenceNode:
		f.fail(key, "must be a list: write it as [1, 2]")
	default:
		v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
		for i, entry := range n.Content {
			f.mark(item(key, i), entry)
			f.decode(item(key, i), entry, v.Index(i))
		}
	}
}

// section fills the struct v, but for the fields that are set already: a key
// wins over the same key in a merged (<<) mapping.
func (f *file) section(section string, n *yaml.Node, v reflect.Value, set map[string]bool) {
	names, fields := fieldsOf(v)
	if n.Kind != yaml.MappingNode {
		f.mark(section, n)
		f.fail(section, `must hold "key: value" lines, not a list or a single value: the keys here are %s`, strings.Join(names, ", "))
		return
	}
	if f.open[n] {
		f.fail(section, "merges (<<) a mapping into itself: name another anchor")
		return
	}
	f.open[n] = true
	defer delete(f.open, n)
	f.afford(section, len(names)*nodeCost)

	var merged []*yaml.Node
	here := map[string]*yaml.Node{}
	for pair := range slices.Chunk(n.Content, 2) {
		k, value := pair[0], pair[1]
		if !f.afford(section, len(k.Value)) {
			return
		}
		name, fromFile := strings.CutSuffix(k.Value, "_file")
		key := child(section, name)
		field, known := fields[name]
		switch first := here[name]; {
		case k.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case k.Tag == "!!merge":
			merged = append(merged, value)
		case !known || fromFile && !isSecret(name):
			f.unknown(section, k, value, names)
		case first != nil:
			f.mark(key, k)
			f.fail(key, "is set twice, by %s on line %d and by %s here: keep one", first.Value, first.Line, k.Value)
		case set[name]:
		default:
			here[name], set[name] = k, true
			f.mark(key, k)
			if fromFile {
				f.mark(key+"_file", k)
				key += "_file"
			}
			f.decode(key, value, field)
		}
	}
	for _, m := range merged {
		if m = f.follow(section, m); m != nil {
			f.section(section, m, v, set)
		}
	}
}

// fieldsOf returns the keys of the struct v in order, and its fields by key.
func fieldsOf(v reflect.Value) (names []string, fields map[string]reflect.Value) {
	fields = map[string]reflect.Value{}
	for field, value := range v.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if name = cmp.Or(name, strings.ToLower(field.Name)); name != "-" && field.IsExported() {
			names, fields[name] = append(names, name), value
		}
	}
	return names, fields
}

var keyPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_. -]{0,31}$`)

// unknown reports the key k. It is quoted only if it looks like a key: a missing
// space or quote can turn a secret into one.
func (f *file) unknown(section string, k, value *yaml.Node, names []string) {
	spellings := slices.Clone(names)
	for _, name := range names {
		if isSecret(name) {
			spellings = append(spellings, name+"_file")
		}
	}
	shown, mend := "?", "the keys here are "+strings.Join(names, ", ")
	if strings.Contains(k.Value, noBreakSpace) {
		mend = retypeSpaces
	} else if keyPattern.MatchString(k.Value) {
		typed := strings.ToLower(k.Value)
		if guess := nearest(typed, spellings); levenshtein.ComputeDistance(typed, guess) <= 1+len(guess)/4 {
			shown, mend = k.Value, "did you mean "+guess+"?"
		} else if !isNull(value) {
			shown = k.Value
		}
	}
	f.mark(child(section, shown), k)
	f.fail(child(section, shown), "unknown key: %s", mend)
}

func nearest(typed string, words []string) string {
	return slices.MinFunc(words, func(a, b string) int {
		return levenshtein.ComputeDistance(typed, a) - levenshtein.ComputeDistance(typed, b)
	})
}

// follow returns what n stands for, or nil once the file has grown too large.
func (f *file) follow(key string, n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if !f.afford(key, len(n.Value)+len(n.Content)*nodeCost) {
		return nil
	}
	return n
}

const (
	nodeCost    = 64
	fileCost    = 8 << 10
	maxExpanded = 16 * maxFile
)

// afford bounds the walk, which aliases can make huge in a small file.
func (f *file) afford(key string, size int) bool {
	if f.spent > maxExpanded {
		return false
	}
	if f.spent += nodeCost + size; f.spent > maxExpanded {
		f.problems = nil
		f.fail(key, "the config is too large, with its aliases expanded and the files that it names: use fewer")
	}
	return f.spent <= maxExpanded
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
