package jq

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/feedgate/feedgate/internal/rawjson"
)

// A parser turns JSON into the values that gojq takes. It keeps numbers as they
// are written, and cuts strings from one copy of the frame, where Unmarshal
// would allocate each.
type parser struct {
	frame   []byte
	text    string // the same as frame
	scanner rawjson.Scanner
}

func (p *parser) reset(frame []byte) {
	p.frame = frame
	p.text = string(frame)
	p.scanner.Reset(frame)
}

func (p *parser) next() (value any, raw []byte, err error) {
	s := &p.scanner
	s.Peek()
	if s.Exhausted() {
		return nil, nil, io.EOF
	}
	start := s.Offset()
	value = p.value()
	if err := s.Err(); err != nil {
		return nil, p.frame[start:], err
	}
	return value, p.frame[start:s.Offset()], nil
}

func (p *parser) value() any {
	switch p.scanner.Peek() {
	case '{':
		return p.object()
	case '[':
		return p.array()
	case '"':
		return p.string()
	case 't', 'f':
		return p.literal() == "true"
	case 'n':
		p.literal()
		return nil
	default:
		return json.Number(p.literal())
	}
}

func (p *parser) object() map[string]any {
	s := &p.scanner
	object := map[string]any{}
	for more := s.Open(); more; more = s.More('}') {
		name := p.name()
		object[name] = p.value()
	}
	return object
}

func (p *parser) array() []any {
	s := &p.scanner
	array := []any{}
	for more := s.Open(); more; more = s.More(']') {
		array = append(array, p.value())
	}
	return array
}

func (p *parser) name() string {
	p.scanner.Peek()
	start := p.scanner.Offset() + len(`"`)
	name := p.scanner.Name()
	if end := start + len(name); end < len(p.text) && p.text[start:end] == string(name) {
		return p.text[start:end]
	}
	return string(name) // it had escapes
}

func (p *parser) string() string {
	quoted := p.literal()
	if quoted != "" && strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	unquoted, _ := jsontext.AppendUnquote(nil, quoted) // a lone surrogate becomes U+FFFD
	return string(unquoted)
}

// literal returns the next value as it is written, or nothing if it is broken.
func (p *parser) literal() string {
	length := len(p.scanner.Value())
	end := p.scanner.Offset()
	return p.text[end-length : end]
}
