package jq

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/itchyny/gojq"

	"github.com/feedgate/feedgate/internal/rawjson"
)

// originalName is the member of an output that becomes its record's original.
const originalName = "original"

// maxKeptBuffer is the most memory that an encoder holds on to between runs.
const maxKeptBuffer = 256 << 10

var (
	errOutputTooLarge = fmt.Errorf("the program's outputs for one value are over %d MiB", maxOutputBytes>>20)
	errOutputTooDeep  = fmt.Errorf("an output of the program nests deeper than %d levels", rawjson.MaxDepth)
)

// An encoder writes a run's outputs as JSON. Unlike gojq.Marshal it stops at a
// limit: a value that shares its parts can be small in memory and huge as text.
type encoder struct {
	buffer []byte
	// written counts the bytes of the run's earlier outputs.
	written int
	// names is a stack of the sorted names of the objects that are open.
	names []string
}

func (e *encoder) reset() {
	if cap(e.buffer) > maxKeptBuffer {
		e.buffer = nil
		e.names = nil
	}
	e.written = 0
}

func (e *encoder) output(result any) (Output, error) {
	var output Output
	var err error
	if object, ok := result.(map[string]any); ok && object[originalName] != nil {
		// The order of its names is fixed, because a record's id can be a hash of it.
		if output.Original, err = e.encode(object[originalName], true); err != nil {
			return Output{}, err
		}
	}
	output.Value, err = e.encode(result, false)
	return output, err
}

func (e *encoder) encode(value any, sorted bool) ([]byte, error) {
	e.buffer = e.buffer[:0]
	if err := e.value(value, 1, sorted); err != nil {
		return nil, err
	}
	e.written += len(e.buffer)
	return slices.Clone(e.buffer), nil
}

func (e *encoder) value(value any, depth int, sorted bool) error {
	var err error
	switch v := value.(type) {
	case nil:
		e.buffer = append(e.buffer, "null"...)
	case string:
		e.buffer = rawjson.AppendString(e.buffer, v)
	case json.Number:
		e.buffer = append(e.buffer, v...)
	case []any:
		err = e.array(v, depth, sorted)
	case map[string]any:
		err = e.object(v, depth, sorted)
	default:
		text, _ := gojq.Marshal(v) // a boolean or a computed number cannot fail
		e.buffer = append(e.buffer, text...)
	}
	if e.written+len(e.buffer) > maxOutputBytes {
		return errOutputTooLarge
	}
	return err
}

func (e *encoder) array(items []any, depth int, sorted bool) error {
	if depth > rawjson.MaxDepth {
		return errOutputTooDeep
	}
	e.buffer = append(e.buffer, '[')
	for _, item := range items {
		e.separate('[')
		if err := e.value(item, depth+1, sorted); err != nil {
			return err
		}
	}
	e.buffer = append(e.buffer, ']')
	return nil
}

func (e *encoder) object(members map[string]any, depth int, sorted bool) error {
	if depth > rawjson.MaxDepth {
		return errOutputTooDeep
	}
	e.buffer = append(e.buffer, '{')
	var err error
	if sorted {
		err = e.sortedMembers(members, depth)
	} else {
		err = e.members(members, depth)
	}
	e.buffer = append(e.buffer, '}')
	return err
}

// members leaves out an output's own "original", which is encoded apart.
func (e *encoder) members(members map[string]any, depth int) error {
	for name, value := range members {
		if depth == 1 && name == originalName && value != nil {
			continue
		}
		if err := e.member(name, value, depth, false); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) sortedMembers(members map[string]any, depth int) error {
	start := len(e.names)
	for name := range members {
		e.names = append(e.names, name)
	}
	defer func() { e.names = slices.Delete(e.names, start, len(e.names)) }()
	slices.Sort(e.names[start:])
	for _, name := range e.names[start:] {
		if err := e.member(name, members[name], depth, true); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) member(name string, value any, depth int, sorted bool) error {
	e.separate('{')
	e.buffer = rawjson.AppendString(e.buffer, name)
	e.buffer = append(e.buffer, ':')
	return e.value(value, depth+1, sorted)
}

// separate writes a comma, unless the array or object has only just been opened.
func (e *encoder) separate(opener byte) {
	if e.buffer[len(e.buffer)-1] != opener {
		e.buffer = append(e.buffer, ',')
	}
}
