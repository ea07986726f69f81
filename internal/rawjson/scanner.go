package rawjson

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// maxScanDepth bounds the stack that a value can take. It is encoding/json's limit.
const maxScanDepth = 10_000

// A Scanner checks JSON in memory while its caller walks through it. It accepts
// what [Lenient] does, at a fraction of a jsontext.Decoder's cost per token, which
// is most of the work in a feed's frame.
//
// After a fault every call finds nothing, so Err needs checking only at the end:
//
//	for more := s.Open(); more; more = s.More('}') {
//		name := s.Name()
//		value := s.Value()
//	}
type Scanner struct {
	data   []byte
	offset int
	depth  int
	broken bool
	// escaped is true if the last string had an escape.
	escaped bool
	name    []byte
}

// Reset begins to read data.
func (s *Scanner) Reset(data []byte) { *s = Scanner{data: data, name: s.name} }

// Offset is the number of bytes read.
func (s *Scanner) Offset() int { return s.offset }

// Err says where the JSON is broken, if it is.
func (s *Scanner) Err() error {
	if s.broken {
		return fmt.Errorf("the JSON breaks after byte %d", s.offset)
	}
	return nil
}

// Peek skips white space, and returns the next byte, or 0 at the end.
func (s *Scanner) Peek() byte {
	for ; s.offset < len(s.data); s.offset++ {
		if c := s.data[s.offset]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// Exhausted reports whether there is not a byte left to read.
func (s *Scanner) Exhausted() bool { return s.offset == len(s.data) }

// End makes it a fault if anything but white space is left.
func (s *Scanner) End() {
	s.Peek()
	if !s.Exhausted() {
		s.fail()
	}
}

// Open enters the object or array that Peek has found, and reports whether it has any content.
func (s *Scanner) Open() bool {
	closer := byte('}')
	if s.data[s.offset] == '[' {
		closer = ']'
	}
	s.offset++
	if s.depth == maxScanDepth {
		s.fail()
		return false
	}
	if s.Peek() == closer {
		s.offset++
		return false
	}
	s.depth++
	return true
}

// More reads the comma or the closer after a member or an element, and reports whether another follows.
func (s *Scanner) More(closer byte) bool {
	switch s.Peek() {
	case ',':
		s.offset++
		return true
	case closer:
		s.offset++
		s.depth--
	default:
		s.fail()
	}
	return false
}

// Name reads a member's name and its colon. The result has no quotes or
// escapes, and is valid until the next call.
func (s *Scanner) Name() []byte {
	if s.Peek() != '"' {
		s.fail()
		return nil
	}
	start := s.offset
	s.skipString()
	quoted := s.data[start:s.offset]
	if s.Peek() != ':' {
		s.fail()
		return nil
	}
	s.offset++
	if s.escaped {
		s.name, _ = jsontext.AppendUnquote(s.name[:0], quoted) // a lone surrogate becomes U+FFFD
		return s.name
	}
	return quoted[1 : len(quoted)-1]
}

// Value reads a whole value, and returns it as it is written, or nil if it is broken.
func (s *Scanner) Value() []byte {
	first := s.Peek()
	start := s.offset
	switch first {
	case '"':
		s.skipString()
	case '{':
		for more := s.Open(); more; more = s.More('}') {
			s.Name()
			s.Value()
		}
	case '[':
		for more := s.Open(); more; more = s.More(']') {
			s.Value()
		}
	case 't':
		s.skipWord("true")
	case 'f':
		s.skipWord("false")
	case 'n':
		s.skipWord("null")
	default:
		s.skipNumber()
	}
	if s.broken {
		return nil
	}
	return s.data[start:s.offset]
}

func (s *Scanner) skipString() {
	s.escaped = false
	for i := s.offset + 1; ; {
		i = nextSpecial(s.data, i)
		if i < len(s.data) && s.data[i] == '"' {
			s.offset = i + 1
			return
		}
		length := escapeLength(s.data[i:])
		if length == 0 {
			s.offset = i
			s.fail()
			return
		}
		s.escaped = true
		i += length
	}
}

func (s *Scanner) skipWord(word string) {
	if !bytes.HasPrefix(s.data[s.offset:], []byte(word)) {
		s.fail()
		return
	}
	s.offset += len(word)
}

func (s *Scanner) skipNumber() {
	s.skip('-')
	if !s.skip('0') {
		s.skipDigits()
	}
	if s.skip('.') {
		s.skipDigits()
	}
	if s.skip('e') || s.skip('E') {
		if !s.skip('+') {
			s.skip('-')
		}
		s.skipDigits()
	}
}

// skipDigits needs at least one.
func (s *Scanner) skipDigits() {
	end := s.offset
	for end < len(s.data) && '0' <= s.data[end] && s.data[end] <= '9' {
		end++
	}
	if end == s.offset {
		s.fail()
	}
	s.offset = end
}

// skip reads c if it is the very next byte.
func (s *Scanner) skip(c byte) bool {
	found := s.offset < len(s.data) && s.data[s.offset] == c
	if found {
		s.offset++
	}
	return found
}

// fail cuts off the rest of the data, which ends every loop.
func (s *Scanner) fail() {
	s.broken = true
	s.data = s.data[:s.offset]
}
