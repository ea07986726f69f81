package jq

import (
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/itchyny/gojq"
	"pgregory.net/rapid"
)

// programs use each way in which jq backtracks, unwinds or changes a value.
var programs = []string{
	`.`, `empty`, `.[]`, `.a.b`, `.[]?, 1`, `.a // .b // empty`, `try error catch .`, `(.a?, error("late"))`,
	`first(.[]?)`, `[limit(2; repeat(.))]`, `label $out | .[]? | ., break $out`, `1, halt, 2`, `.a | halt_error`,
	`reduce .[]? as $v ([]; . + [$v])`, `foreach .[]? as $v (0; . + 1)`, `[paths]`, `.a.b = 1`, `.[] |= [.]`, `del(.a)`,
	`. + {c: 1}`, `. as [$a] ?// {$a} | $a`, `def f: if type == "object" then .a | f end; f`, `{original: ., id: .a?}`, `[..]`,
}

var frames = []string{
	`{}`, `[]`, `null`, `7`, `"text"`, `{"a":{"b":2},"b":[{}]}`, `{"b":false}`, `{"a":{"a":{"a":1}}}`, `[{"a":1},{"b":2},3]`,
	`[` + strings.Repeat(`{"a":1},`, 2*maxKeptObjects) + `{}]`,
}

// runAfresh is what gojq gives for a frame when nothing is reused.
func runAfresh(t *rapid.T, program, frame string) (outputs []any, failed bool) {
	query, err := gojq.Parse(program)
	if err != nil {
		t.Fatal(err)
	}
	results := query.Run(unmarshal(t, []byte(frame)))
	for {
		result, more := results.Next()
		if !more {
			return outputs, false
		}
		if err, isError := result.(error); isError {
			if isHalt(err) {
				return outputs, false
			}
			return nil, true
		}
		outputs = append(outputs, result)
	}
}

func unmarshal(t *rapid.T, text []byte) (value any) {
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func TestEarlierValuesLeaveNoTraceInARunner(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		for _, program := range programs {
			r := runner(t, program)
			for _, frame := range rapid.SliceOfN(rapid.SampledFrom(frames), 2, 6).Draw(rt, "frames") {
				want, wantFailure := runAfresh(rt, program, frame)
				outputs, err := run(t, r, frame)
				var got []any
				for _, output := range outputs {
					value := unmarshal(rt, output.Value)
					if output.Original != nil {
						value.(map[string]any)[originalName] = unmarshal(rt, output.Original)
					}
					got = append(got, value)
				}
				if (err != nil) != wantFailure || gojq.Compare(got, want) != 0 {
					rt.Fatalf("%s on %s gives %v, %v; want %v, and failure: %t", program, frame, got, err, want, wantFailure)
				}
			}
		}
	})
}

func TestRunnerDoesNotGrowWithTheValuesThatItHasSeen(t *testing.T) {
	const values, allowed = 20_000, 100 << 10
	r := runner(t, `def f($x): first(.[] | select(. == $x)); (try error catch .a) as $a | label $out | f($a), (.a |= 2), break $out`)
	runtime.GC()
	before := heapBytes()
	for range values {
		if outputs, err := run(t, r, `{"a":1}`); err != nil || len(outputs) != 2 {
			t.Fatalf("got %s, %v", outputs, err)
		}
	}
	runtime.GC()
	if after := heapBytes(); after > before+allowed {
		t.Errorf("the heap has grown from %d to %d bytes", before, after)
	}
	runtime.KeepAlive(r)
}

// A greedyNeighbour is a value that takes memory while a program iterates over
// it, as another goroutine might. It does so once, after the run's first sample.
type greedyNeighbour struct {
	runner *Runner
	taken  []byte
	// blamed is the execution that was under way then.
	blamed *execution
}

func (n *greedyNeighbour) Next() (any, bool) {
	current := n.runner.execution
	if n.taken == nil && current.budget.isLong() {
		n.taken = make([]byte, 2*maxMemory)
		n.blamed = current
	}
	return nil, n.taken == nil || current == n.blamed
}

func TestRunIsNotBlamedForMemoryThatAnotherGoroutineTook(t *testing.T) {
	r := runner(t, `(.[] | empty), 7`)
	neighbour := &greedyNeighbour{runner: r}
	runtime.GC()
	outputs, err := r.Run(neighbour)
	if first := neighbour.blamed.budget.Err(); !errors.Is(first, errTooMuchMemory) {
		t.Fatalf("the first try ended with %v", first)
	}
	if err != nil || len(outputs) != 1 {
		t.Errorf("got %s, %v", outputs, err)
	}
}
