package jq

import "github.com/itchyny/gojq"

// gojq builds its stacks afresh for each execution, which takes a fifth of the
// time of an ordinary run. So one execution serves many values: the program is
// compiled as `values | (program, end)`. The spaces in these names keep a
// program from calling them.
const (
	valuesFunction = "_next values"
	endFunction    = "_end of outputs"
)

// endOfOutputs is the result that follows the program's outputs for a value.
type endOfOutputs struct{}

// compileLoop compiles a program for use in an [execution].
func compileLoop(program *gojq.Query) (*gojq.Code, error) {
	call := func(name string) *gojq.Query {
		return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: name}}}
	}
	inBrackets := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeQuery, Query: program}}
	body := &gojq.Query{Left: inBrackets, Op: gojq.OpComma, Right: call(endFunction)}
	loop := &gojq.Query{Imports: program.Imports, Left: call(valuesFunction), Op: gojq.OpPipe, Right: body}
	return gojq.Compile(loop,
		gojq.WithIterFunction(valuesFunction, 0, 0, func(input any, _ []any) gojq.Iter { return input.(*currentValue) }),
		gojq.WithFunction(endFunction, 0, 0, func(any, []any) any { return endOfOutputs{} }),
	)
}

// currentValue is the loop's input. It never ends: the loop is only resumed once there is a new value.
type currentValue struct{ value any }

// Next implements [gojq.Iter].
func (c *currentValue) Next() (any, bool) { return c.value, true }

// An execution runs a program on one value after another, until the program fails or halts.
type execution struct {
	input   currentValue
	budget  budget
	results gojq.Iter
}

func newExecution(loop *gojq.Code) *execution {
	e := new(execution)
	e.results = loop.RunWithContext(&e.budget, &e.input)
	return e
}

// begin starts on a value. The outputs of the one before must have been read to their end.
func (e *execution) begin(value any) {
	e.input.value = value
	e.budget = newBudget()
}

// next returns the value's next output. After an error, the execution is over.
func (e *execution) next() (output any, more bool, err error) {
	result, _ := e.results.Next() // the loop has no last result
	switch result := result.(type) {
	case endOfOutputs:
		return nil, false, nil
	case error:
		return nil, false, result
	}
	return result, true, nil
}
