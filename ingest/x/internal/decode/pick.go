package decode

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/go-faster/jx"

	"github.com/feedgate/feedgate/internal/rawjson"
)

// A picker validates JSON and finds the values at fixed paths, in one pass.
type picker struct {
	// values has each path's JSON, or nil. It points into the input.
	values []jsontext.Value

	root  node
	lists []*list
	// decoder is jx's, which is quicker than jsontext's on a frame's many short tokens.
	decoder jx.Decoder
	input   []byte
}

// A node is one step of a path.
type node struct {
	name     string
	paths    []int // those that end here
	children []*node
	// list is set if the value here is read element by element.
	list *list
}

// A list is an array in whose elements a picker finds values.
type list struct {
	// found is false if the input has no array there.
	found bool
	// values has one row of width values for each element.
	values []jsontext.Value
	width  int
	root   node
}

// maxElements bounds the rows of a list, which can take far more memory than their JSON.
const maxElements = 1000

// rows yields the values of each element, in the order of the list's paths.
func (l *list) rows() iter.Seq[[]jsontext.Value] { return slices.Chunk(l.values, l.width) }

func newPicker(paths []string) *picker {
	p := &picker{values: make([]jsontext.Value, len(paths))}
	p.root.addPaths(paths)
	return p
}

// addList has the picker also find elementPaths in each element of the array at path.
func (p *picker) addList(path string, elementPaths []string) *list {
	l := &list{width: len(elementPaths)}
	l.root.addPaths(elementPaths)
	p.root.descend(path).list = l
	p.lists = append(p.lists, l)
	return l
}

func (n *node) addPaths(paths []string) {
	for i, path := range paths {
		end := n.descend(path)
		end.paths = append(end.paths, i)
	}
}

// descend returns the node at the end of path, and adds those that are missing.
func (n *node) descend(path string) *node {
	for name := range strings.SplitSeq(path, ".") {
		next := n.child([]byte(name))
		if next == nil {
			next = &node{name: name}
			n.children = append(n.children, next)
		}
		n = next
	}
	return n
}

func (n *node) child(name []byte) *node {
	for _, c := range n.children {
		if c.name == string(name) {
			return c
		}
	}
	return nil
}

// pick fills values. After an error, they are those that came before the fault.
func (p *picker) pick(input []byte) error {
	clear(p.values)
	for _, l := range p.lists {
		l.found = false
		l.values = l.values[:0]
	}
	p.input = input
	p.decoder.ResetBytes(input)
	err := p.walk(&p.root, p.values)
	if err != nil || p.decoder.Skip() != io.EOF { //nolint:errorlint // a wrapped EOF is from within a second value
		return syntaxError(input)
	}
	return nil
}

// syntaxError reads broken JSON again, because jx does not tell its offset.
func syntaxError(input []byte) error {
	d := jsontext.NewDecoder(bytes.NewBuffer(input), rawjson.Lenient)
	_ = d.SkipValue() // it stops at the fault, or before what follows the value
	return fmt.Errorf("the JSON breaks after byte %d", d.InputOffset())
}

// walk reads one value, and fills those of values whose paths lead through n, which may be nil.
func (p *picker) walk(n *node, values []jsontext.Value) error {
	d := &p.decoder
	if n == nil {
		return d.Skip()
	}
	switch {
	case n.list != nil && d.Next() == jx.Array:
		return p.walkList(n.list)
	case n.children != nil && d.Next() == jx.Object:
		return d.ObjBytes(func(_ *jx.Decoder, name []byte) error { return p.walk(n.child(name), values) })
	}
	value, err := d.Raw()
	if err != nil {
		return err
	}
	if &value[len(value)-1] == &p.input[len(p.input)-1] { // a number at the very end may have lost digits
		return nil
	}
	for _, i := range n.paths {
		values[i] = jsontext.Value(value)
	}
	return nil
}

func (p *picker) walkList(l *list) error {
	l.found = true
	return p.decoder.Arr(func(d *jx.Decoder) error {
		start := len(l.values)
		if start == maxElements*l.width {
			return d.Skip()
		}
		l.values = append(l.values, make([]jsontext.Value, l.width)...)
		return p.walk(&l.root, l.values[start:])
	})
}

// appendText appends a string's content, or a number as it is written. A lone
// surrogate becomes U+FFFD, and exact is then false.
func appendText(dst []byte, v jsontext.Value) (_ []byte, exact bool) {
	switch {
	case len(v) == 0:
	case isUnescapedString(v):
		return append(dst, v[1:len(v)-1]...), true
	case v[0] == '"':
		dst, err := jsontext.AppendUnquote(dst, v)
		return dst, err == nil
	case v.Kind() == '0':
		return append(dst, v...), true
	}
	return dst, true
}

func isUnescapedString(v jsontext.Value) bool { return v[0] == '"' && bytes.IndexByte(v, '\\') < 0 }

func text(v jsontext.Value) string {
	b, _ := appendText(nil, v)
	return string(b)
}

func present(v jsontext.Value) bool { return len(v) > 0 && v[0] != 'n' }

func trimSpace(b []byte) []byte {
	if len(b) > 0 && b[0] > ' ' && b[len(b)-1] > ' ' { // as with nearly every frame
		return b
	}
	return bytes.Trim(b, " \t\r\n")
}
