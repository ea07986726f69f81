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
	// maxKeptFrame is the largest frame that an execution's stacks may go on pointing into.
	maxKeptFrame = 64 << 10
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
	code, err := compileLoop(query)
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
	// execution is nil before the first value, and after one that ended it.
	execution *execution
}

// NewRunner returns a Runner for one goroutine.
func (p *Program) NewRunner() *Runner { return &Runner{program: p} }

// Load begins to read a frame, which holds any number of JSON values.
// The values of the frame before become invalid.
func (r *Runner) Load(frame []byte) {
	if len(r.parser.frame) > maxKeptFrame {
		r.execution = nil
	}
	r.parser.reset(frame)
}

// Next returns the frame's next value, and its bytes. After the last it returns
// [io.EOF]. With any other error, the bytes are the rest of the frame.
func (r *Runner) Next() (value any, raw []byte, err error) { return r.parser.next() }

// Run returns all of the program's outputs for a value from [Runner.Next], or
// none and an error.
func (r *Runner) Run(value any) ([]Output, error) {
	outputs, err := r.runOnce(value)
	if errors.Is(err, errTooMuchMemory) {
		// The limit is on the whole heap, so another goroutine may have been the cause.
		return r.runOnce(value)
	}
	return outputs, err
}

func (r *Runner) runOnce(value any) ([]Output, error) {
	if r.execution == nil {
		r.execution = newExecution(r.program.code)
	}
	r.execution.begin(value)
	outputs, err := r.readOutputs()

	spent := r.execution.budget
	if err != nil || spent.isLong() { // a long run may have left large stacks
		r.execution = nil
	}
	if spent.Err() != nil {
		// Left as garbage, the run's memory would raise the next run's allowance.
		runtime.GC()
	}
	if err != nil && !isHalt(err) {
		return nil, err
	}
	return outputs, nil
}

// readOutputs returns an error together with the outputs that came before it.
func (r *Runner) readOutputs() ([]Output, error) {
	var outputs []Output
	r.encoder.reset()
	for {
		result, more, err := r.execution.next()
		if !more {
			return outputs, err
		}
		if len(outputs) == MaxOutputs {
			return outputs, errTooManyOutputs
		}
		output, err := r.encoder.output(result)
		if err != nil {
			return outputs, err
		}
		outputs = append(outputs, output)
	}
}

// isHalt reports whether the program called halt, which ends it without an error.
func isHalt(err error) bool {
	halt, ok := errors.AsType[*gojq.HaltError](err)
	return ok && halt.Value() == nil
}
