package jq

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func runner(t testing.TB, text string) *Runner {
	t.Helper()
	program, err := Compile(text)
	if err != nil {
		t.Fatal(err)
	}
	return program.NewRunner()
}

func run(t *testing.T, r *Runner, input string) ([]Output, error) {
	t.Helper()
	r.Load([]byte(input))
	value, _, err := r.Next()
	if err != nil {
		t.Fatal(err)
	}
	return r.Run(value)
}

func TestOutputs(t *testing.T) {
	t.Setenv("FEED_SECRET", "leaked")
	for _, c := range []struct{ program, input, want string }{
		{`.[]`, `[18934567890123456789012, 1.10, 1e400, -0]`, `18934567890123456789012 1.10 1e400 -0`},
		{`.id + 1, (.id | tostring)`, `{"id":9007199254740993}`, `9007199254740994 "9007199254740993"`},
		{`fromjson.id`, `"{\"id\":18934567890123456789}"`, `18934567890123456789`},
		{`.`, `["\u00e9\n\ud800",true,false,null,[],{}]`, "[\"é\\n\ufffd\",true,false,null,[],{}]"},
		{`nan, 1 / 2`, `0`, `null 0.5`},
		{`empty`, `0`, ``},
		{`1, halt, 2`, `0`, `1`},
		{`env, $ENV.FEED_SECRET`, `0`, `{} null`},
	} {
		outputs, err := run(t, runner(t, c.program), c.input)
		var got []string
		for _, output := range outputs {
			got = append(got, string(output.Value))
		}
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%s on %s gives %s, %v; want %s", c.program, c.input, got, err, c.want)
		}
	}
}

func TestOriginalIsSetApartInAFixedOrder(t *testing.T) {
	outputs, err := run(t, runner(t, `{id: 1, original: .} | ., .`), `{"c":1.0,"a":{"z":1,"y":2},"b":3}`)
	want := Output{Value: []byte(`{"id":1}`), Original: []byte(`{"a":{"y":2,"z":1},"b":3,"c":1.0}`)}
	if err != nil || !reflect.DeepEqual(outputs, []Output{want, want}) {
		t.Errorf("got %s, %v", outputs, err)
	}
}

func TestCompileRefusesMistakesAndFiles(t *testing.T) {
	for program, want := range map[string]string{
		`.tweets[] | {id,, text}`: `after ".tweets[] | {id,,"`,
		`{`:                       "unexpected EOF",
		`nosuch`:                  "function not defined",
		`import "a" as $a; $a`:    "cannot load module",
		`include "a"; .`:          "cannot load module",
		`input`:                   "not allowed",
		`input_filename`:          "function not defined",
	} {
		if _, err := Compile(program); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Compile(%s) = %v, want %q", program, err, want)
		}
	}
}

func TestRunawayProgramIsStoppedAndTheRunnerGoesOn(t *testing.T) {
	// Which limit a program meets first can depend on the machine's speed.
	for program, want := range map[string][]error{
		`def f: f; f`:                                {errTooManySteps},
		`def f: try f catch f; f`:                    {errTooManySteps, errTooMuchMemory},
		`[repeat([1])]`:                              {errTooManySteps, errTooMuchMemory},
		`"x" | def f: . + . | f; f`:                  {errTooMuchMemory},
		`repeat(1)`:                                  {errTooManyOutputs},
		`"x" * 100000 | repeat(.)`:                   {errOutputTooLarge},
		`reduce range(90) as $i ("x" * 999; [., .])`: {errOutputTooLarge},
		`reduce range(101) as $i (0; [.])`:           {errOutputTooDeep},
	} {
		r := runner(t, `if . then `+program+` else 7 end`)
		outputs, err := run(t, r, `true`)
		if outputs != nil || !slices.Contains(append(want, errTooSlow), err) {
			t.Errorf("%s gives %d outputs and %v, want one of %v", program, len(outputs), err, want)
		}
		if outputs, err := run(t, r, `false`); err != nil || len(outputs) != 1 {
			t.Errorf("after %s, the next value gives %s, %v", program, outputs, err)
		}
	}
}

func TestRunawayProgramLeavesNoMemoryBehind(t *testing.T) {
	r := runner(t, `def f: . + . | f; f`)
	runtime.GC()
	before := heapBytes()
	if _, err := run(t, r, `"x"`); err == nil || heapBytes() > before+maxMemory/2 {
		t.Errorf("after %v, the heap has grown from %d to %d bytes", err, before, heapBytes())
	}
}

func TestBudgetChargesSlowStepsButNotOnePause(t *testing.T) {
	b := newBudget()
	pause := func() error {
		b.lastSample = b.lastSample.Add(-10 * maxTime)
		return b.check()
	}
	if err := pause(); err != nil {
		t.Fatalf("one pause gives %v", err)
	}
	if err := errors.Join(pause(), pause(), pause(), pause()); !errors.Is(err, errTooSlow) {
		t.Errorf("five slow steps give %v", err)
	}
}

func TestFrameIsReadValueByValue(t *testing.T) {
	r := runner(t, `.`)
	r.Load([]byte(" {\"a\": 1}\r\n[2]3 {\"b\": [,"))
	for _, want := range []string{`{"a": 1}`, `[2]`, `3`} {
		if _, raw, err := r.Next(); err != nil || string(raw) != want {
			t.Fatalf("got %s, %v; want %s", raw, err, want)
		}
	}
	if _, raw, err := r.Next(); err == nil || errors.Is(err, io.EOF) || string(raw) != `{"b": [,` {
		t.Errorf("the broken rest gives %s, %v", raw, err)
	}
}

func FuzzParserAgreesWithUnmarshal(f *testing.F) {
	for _, seed := range []string{`{"a":[1.0,{"b":null}],"a":"\u00e9"}`, `[1,]`, `[}`, `{"a"}`, `{1:2}`, `tru`, `"\ud800"`, `]`, ` `} {
		f.Add([]byte(seed))
	}
	r := runner(f, `.`)
	f.Fuzz(func(t *testing.T, input []byte) {
		input = bytes.ToValidUTF8(input, nil)
		reference := json.NewDecoder(bytes.NewReader(input))
		reference.UseNumber()
		var want any
		wantErr := reference.Decode(&want)
		r.Load(input)
		got, _, err := r.Next()
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("%q is %v, %v; want %v, %v", input, got, err, want, wantErr)
		}
	})
}
