package config

import (
	"crypto/sha256"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A decoder fills structs from a YAML tree. The YAML library's own decoder
// quotes values in its errors, and knows nothing of ${NAME} or of the _file forms.
type decoder struct {
	report *report
	env    environment
	// inside holds the mappings that the walk has entered and not left.
	inside map[*yaml.Node]bool
	// spent is the size of the config so far, with its aliases expanded.
	spent int
	// entries decodes the sources. It is the decoder itself, unless their faults are to be ignored.
	entries *decoder
	// files are those that the present source has named so far.
	files filesRead
}

func newDecoder(report *report, env environment) *decoder {
	d := &decoder{report: report, env: env, inside: map[*yaml.Node]bool{}}
	d.entries = d
	return d
}

// decode fills f from node, the value of key.
func (d *decoder) decode(key string, node *yaml.Node, f field) {
	node = d.resolveAlias(key, node)
	if node == nil {
		return
	}
	if node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str" {
		d.report.fail(key, "has a YAML tag: quote a value that starts with !")
		return
	}
	if f.addEntry != nil {
		d.sourceList(key, node, f.addEntry)
		return
	}
	if f.value.Kind() == reflect.Pointer {
		if isNull(node) {
			return
		}
		f.value.Set(reflect.New(f.value.Type().Elem()))
		f.value = f.value.Elem()
	}
	list, takesList := listField(f.value)
	kind := f.value.Kind()
	switch {
	case takesList && node.Kind == yaml.SequenceNode:
		d.list(key, node, field{value: list})
	case readsText(f.value) || kind != reflect.Struct && kind != reflect.Slice:
		d.scalar(key, node, f)
	case isNull(node): // a section or a list with nothing in it
	case kind == reflect.Struct:
		d.section(key, node, fieldsOf(f.value), map[string]bool{})
	default:
		d.list(key, node, f)
	}
}

func (d *decoder) sourceList(key string, node *yaml.Node, addEntry func(int) *Source) {
	if isNull(node) {
		return
	}
	if node.Kind != yaml.SequenceNode {
		d.report.fail(key, `must be a list: start each entry with a dash, as in "- name: main"`)
		return
	}
	for i, entry := range node.Content {
		d.report.mark(item(key, i), entry)
		d.entries.source(addEntry(i), entry)
	}
}

// source fills s from its entry in the file.
func (d *decoder) source(s *Source, entry *yaml.Node) {
	d.files = filesRead{}
	d.decode(s.key, entry, field{value: reflect.ValueOf(s.Settings).Elem()})
	s.entry = entry
	s.env = d.env
	s.files = d.files
}

func (d *decoder) list(key string, node *yaml.Node, f field) {
	if node.Kind != yaml.SequenceNode {
		example := "[1, 2]"
		if f.value.Type().Elem().Kind() == reflect.String {
			example = "['one', 'two']"
		}
		d.report.fail(key, "must be a list: write it as %s", example)
		return
	}
	f.value.Set(reflect.MakeSlice(f.value.Type(), len(node.Content), len(node.Content)))
	for i, entry := range node.Content {
		d.report.mark(item(key, i), entry)
		d.decode(item(key, i), entry, field{value: f.value.Index(i), tag: f.tag})
	}
}

// section fills the fields from a mapping. It skips those named in filled,
// because a key wins over the same key in a merged (<<) mapping.
func (d *decoder) section(section string, node *yaml.Node, fields []field, filled map[string]bool) {
	if node.Kind != yaml.MappingNode {
		d.report.mark(section, node)
		d.report.fail(section, `must hold "key: value" lines, not a list or a single value: %s`, listKeys(fields))
		return
	}
	if d.inside[node] {
		d.report.fail(section, "merges (<<) a mapping into itself: name another anchor")
		return
	}
	d.inside[node] = true
	defer delete(d.inside, node)
	d.spend(section, len(fields)*nodeCost)

	var merged []*yaml.Node
	written := map[string]*yaml.Node{} // the keys of this very mapping
	for pair := range slices.Chunk(node.Content, 2) {
		keyNode, value := pair[0], pair[1]
		if !d.spend(section, len(keyNode.Value)) {
			return
		}
		f, known := findField(fields, keyNode.Value)
		key := child(section, f.name)
		earlier := written[f.name]
		switch {
		case keyNode.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case keyNode.Tag == "!!merge":
			merged = append(merged, value)
		case !known:
			shown, hint := explainUnknown(keyNode.Value, value, fields)
			d.report.mark(child(section, shown), keyNode)
			d.report.fail(child(section, shown), "unknown key: %s", hint)
		case earlier != nil:
			d.report.mark(key, keyNode)
			d.report.fail(key, "is set twice, by %s on line %d and by %s here: keep one", earlier.Value, earlier.Line, keyNode.Value)
		case !filled[f.name]:
			written[f.name] = keyNode
			filled[f.name] = true
			// Validate names the plain key, and a file that cannot be read names the _file form.
			spelled := child(section, keyNode.Value)
			d.report.mark(key, keyNode)
			d.report.mark(spelled, keyNode)
			d.decode(spelled, value, f)
		}
	}
	for _, mapping := range merged {
		mapping = d.resolveAlias(section, mapping)
		if mapping != nil {
			d.section(section, mapping, fields, filled)
		}
	}
}

// scalar fills f from a single value.
func (d *decoder) scalar(key string, node *yaml.Node, f field) {
	if node.Kind != yaml.ScalarNode {
		d.report.fail(key, "takes one value, not a list or a mapping: quote a value that starts with [ or {")
		return
	}
	if err := d.setScalar(key, node, f); err != nil {
		d.report.fail(key, "%v", err)
	}
}

func (d *decoder) setScalar(key string, node *yaml.Node, f field) error {
	text, err := d.env.text(node, f)
	if err != nil {
		return err
	}
	inList := strings.HasSuffix(key, "]")
	if isNull(node) && !inList {
		return nil // a key with no value keeps its default
	}
	cost := len(text)
	if text != "" && (f.tag == tagFile || f.tag == tagCertificates) {
		size, err := d.env.fileSize(text)
		if err != nil {
			return err
		}
		cost += fileCost + int(min(size, maxExpanded))
	}
	if !d.spend(key, cost) {
		return nil // spend has reported it
	}
	if text != "" && f.tag == tagCertificates {
		if err := checkCertificates(text); err != nil {
			return err
		}
		certificates, err := os.ReadFile(text)
		if err != nil {
			return d.env.unreadable(err)
		}
		d.files.certificates = sha256.Sum256(append(certificates, d.files.certificates[:]...))
	}
	if f.fromFile {
		d.files.secret = true
	}
	return parse(text, f.value, f.tag)
}

// resolveAlias returns what node stands for, or nil once the config has grown too large.
func (d *decoder) resolveAlias(key string, node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if !d.spend(key, len(node.Value)+len(node.Content)*nodeCost) {
		return nil
	}
	return node
}

// Aliases can make a small file stand for a huge config, so each step of the
// walk has a cost, in rough bytes, and their sum has a limit.
const (
	nodeCost    = 64
	fileCost    = 8 << 10
	maxExpanded = 16 * maxFile
)

// spend adds to the config's size, and reports whether it is still within the limit.
func (d *decoder) spend(key string, size int) bool {
	if d.spent > maxExpanded {
		return false
	}
	d.spent += nodeCost + size
	if d.spent > maxExpanded {
		d.report.problems = nil
		d.report.fail(key, "the config is too large, with its aliases expanded and the files that it names: use fewer")
		return false
	}
	return true
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
