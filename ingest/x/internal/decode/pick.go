package decode

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/feedgate/feedgate/internal/rawjson"
)

var (
	errNotObject = errors.New("the value is not a JSON object")
	errTrailing  = errors.New("more follows the JSON value")
)

// A picker validates JSON and finds the values at fixed paths, in one pass.
type picker struct {
	// values has each path's JSON, or nil. It points into the input.
	values []jsontext.Value

	root    node
	decoder jsontext.Decoder
	input   bytes.Buffer
	name    []byte
}

// A node is one step of a path.
type node struct {
	name     string
	paths    []int // those that end here
	children []*node
}

func newPicker(paths []string) *picker {
	p := &picker{values: make([]jsontext.Value, len(paths))}
	for i, path := range paths {
		n := &p.root
		for name := range strings.SplitSeq(path, ".") {
			next := n.child([]byte(name))
			if next == nil {
				next = &node{name: name}
				n.children = append(n.children, next)
			}
			n = next
		}
		n.paths = append(n.paths, i)
	}
	return p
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
	p.input = *bytes.NewBuffer(input) // the decoder reads a Buffer in place
	p.decoder.Reset(&p.input, rawjson.Lenient)
	object := p.decoder.PeekKind() == '{'
	if err := p.walk(&p.root); err != nil {
		return err
	}
	if len(trimSpace(input[p.decoder.InputOffset():])) > 0 {
		return errTrailing
	}
	if !object {
		return errNotObject
	}
	return nil
}

func (p *picker) walk(n *node) error {
	d := &p.decoder
	if n == nil || n.children == nil || d.PeekKind() != '{' {
		value, err := d.ReadValue()
		// A number at the input's very end may have lost digits.
		if err == nil && n != nil && len(d.UnreadBuffer()) > 0 {
			for _, i := range n.paths {
				p.values[i] = value
			}
		}
		return err
	}
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	for d.PeekKind() == '"' {
		quoted, err := d.ReadValue()
		if err != nil {
			return err
		}
		name := quoted[1 : len(quoted)-1]
		if slices.Contains(name, '\\') { // quicker than IndexByte on so few bytes
			p.name, _ = jsontext.AppendUnquote(p.name[:0], quoted) // a lone surrogate matches no path
			name = p.name
		}
		if err := p.walk(n.child(name)); err != nil {
			return err
		}
	}
	_, err := d.ReadToken()
	return err
}

// appendText appends a string's content, or a number as it is written. A lone
// surrogate becomes U+FFFD, and exact is then false.
func appendText(dst []byte, v jsontext.Value) (_ []byte, exact bool) {
	switch v.Kind() {
	case '0':
		return append(dst, v...), true
	case '"':
		if bytes.IndexByte(v, '\\') < 0 {
			return append(dst, v[1:len(v)-1]...), true
		}
		dst, err := jsontext.AppendUnquote(dst, v)
		return dst, err == nil
	}
	return dst, true
}

func text(v jsontext.Value) string {
	b, _ := appendText(nil, v)
	return string(b)
}

func present(v jsontext.Value) bool { return v != nil && v.Kind() != 'n' }

func trimSpace(b []byte) []byte { return bytes.Trim(b, " \t\r\n") }
