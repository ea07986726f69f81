package jq

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"io"
	"strings"

	"github.com/feedgate/feedgate/internal/rawjson"
)

// A parser turns JSON into the values that gojq takes. It keeps numbers as they
// are written, and cuts strings from one copy of the frame, where Unmarshal
// would allocate each. Its values are valid until the next frame.
type parser struct {
	frame   []byte
	text    string // the same as frame
	input   bytes.Buffer
	decoder jsontext.Decoder
	objects objectPool
}

func (p *parser) reset(frame []byte) {
	p.objects.reclaim()
	p.frame = frame
	p.text = string(frame)
	p.input = *bytes.NewBuffer(frame) // the decoder reads a Buffer in place
	p.decoder.Reset(&p.input, rawjson.Lenient)
}

func (p *parser) next() (value any, raw []byte, err error) {
	rest := bytes.TrimLeft(p.frame[p.decoder.InputOffset():], " \t\r\n")
	if len(rest) == 0 {
		return nil, nil, io.EOF
	}
	value, err = p.value()
	if err != nil {
		return nil, rest, err
	}
	return value, p.frame[len(p.frame)-len(rest) : p.decoder.InputOffset()], nil
}

func (p *parser) value() (any, error) {
	switch p.decoder.PeekKind() {
	case '{':
		return p.object()
	case '[':
		return p.array()
	case '"':
		return p.string()
	case '0':
		literal, err := p.literal()
		return json.Number(literal), err
	case 'n':
		_, err := p.literal()
		return nil, err
	default:
		literal, err := p.literal()
		return literal == "true", err
	}
}

func (p *parser) object() (map[string]any, error) {
	if _, err := p.decoder.ReadToken(); err != nil {
		return nil, err
	}
	object := p.objects.take()
	for p.decoder.PeekKind() == '"' {
		name, err := p.string()
		if err != nil {
			return nil, err
		}
		if object[name], err = p.value(); err != nil {
			return nil, err
		}
	}
	_, err := p.decoder.ReadToken()
	return object, err
}

func (p *parser) array() ([]any, error) {
	if _, err := p.decoder.ReadToken(); err != nil {
		return nil, err
	}
	array := []any{}
	for p.decoder.PeekKind() != ']' {
		item, err := p.value()
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	_, err := p.decoder.ReadToken()
	return array, err
}

func (p *parser) string() (string, error) {
	quoted, err := p.literal()
	if err != nil {
		return "", err
	}
	if strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], nil
	}
	unquoted, _ := jsontext.AppendUnquote(nil, quoted) // a lone surrogate becomes U+FFFD
	return string(unquoted), nil
}

// literal returns the next value as it is written.
func (p *parser) literal() (string, error) {
	value, err := p.decoder.ReadValue()
	end := int(p.decoder.InputOffset())
	return p.text[end-len(value) : end], err
}
