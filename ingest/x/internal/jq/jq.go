// Package jq runs a user's jq program on a feed's JSON, within limits.
//
// A program sees only its input: it has no environment, files or modules.
// Numbers that it does not compute with keep every digit.
package jq

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/itchyny/gojq"
)

const (
	// MaxOutputs is the most outputs that a program may give for one value.
	MaxOutputs = 10_000
	// maxOutputBytes bounds their size together, as JSON.
	maxOutputBytes = 16 << 20
)

var errTooManyOutputs = fmt.Errorf("the program gave more than %d outputs for one value", MaxOutputs)

// A Program is compiled jq. It is safe for concurrent use.
type Program struct {
	code *gojq.Code
}

// Compile checks a program's text. The error says where a mistake is.
func Compile(text string) (*Program, error) {
	query, err := gojq.Parse(text)
	if syntax, ok := errors.AsType[*gojq.ParseError](err); ok {
		return nil, fmt.Errorf("%w, after %q", err, text[max(syntax.Offset-30, 0):syntax.Offset])
	}
	if err != nil {
		return nil, err
	}
	code, err := gojq.Compile(query)
	if err != nil {
		return nil, err
	}
	return &Program{code: code}, nil
}

// An Output is one result of a program, as JSON.
type Output struct {
	// Value is the result without its member "original".
	Value []byte
	// Original is that member, or nil if it is absent or null.
	Original []byte
}

// A Runner runs a program on one value at a time, and reuses its memory.
type Runner struct {
	program *Program
	parser  parser
	encoder encoder
}

// NewRunner returns a Runner for one goroutine.
func (p *Program) NewRunner() *Runner { return &Runner{program: p} }

// Load begins to read a frame, which holds any number of JSON values.
func (r *Runner) Load(frame []byte) { r.parser.reset(frame) }

// Next returns the frame's next value, and its bytes. After the last it returns
// [io.EOF]. With any other error, the bytes are the rest of the frame.
func (r *Runner) Next() (value any, raw []byte, err error) { return r.parser.next() }

// Run returns all of the program's outputs for a value from [Runner.Next], or
// none and an error.
func (r *Runner) Run(value any) ([]Output, error) {
	limits := newBudget()
	outputs, err := r.run(limits, value)
	if limits.Err() != nil {
		// Left as garbage, the run's memory would raise the next run's allowance.
		runtime.GC()
	}
	return outputs, err
}

func (r *Runner) run(limits *budget, value any) ([]Output, error) {
	var outputs []Output
	r.encoder.reset()
	results := r.program.code.RunWithContext(limits, value)
	for {
		result, more := results.Next()
		if !more || isHalt(result) {
			return outputs, nil
		}
		if err, failed := result.(error); failed {
			return nil, err
		}
		if len(outputs) == MaxOutputs {
			return nil, errTooManyOutputs
		}
		output, err := r.encoder.output(result)
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, output)
	}
}

// isHalt reports whether the program called halt, which ends it without an error.
func isHalt(result any) bool {
	halt, ok := result.(*gojq.HaltError)
	return ok && halt.Value() == nil
}
