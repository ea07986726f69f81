package decode

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

// jsonValues draws names that the paths use, and strings that look like structure.
func jsonValues(depth int) *rapid.Generator[any] {
	scalars := rapid.SampledFrom([]any{nil, true, -1.5, "", `"`, `\`, `\"`, "}],{[:", "é\n"})
	if depth == 0 {
		return scalars
	}
	names := rapid.SampledFrom([]string{"a", "b", "<", `a"`, `\`, ""})
	inner := jsonValues(depth - 1)
	return rapid.OneOf(scalars, rapid.SliceOfN(inner, 0, 3).AsAny(), rapid.MapOfN(names, inner, 0, 5).AsAny(), rapid.MapOfN(names, inner, 3, 5).AsAny())
}

func TestPickerAgreesWithUnmarshal(t *testing.T) {
	p := newPicker([]string{"a", "b.a", "b.<.b"})
	at := func(value any, names ...string) any {
		for _, name := range names {
			object, _ := value.(map[string]any)
			value = object[name]
		}
		return value
	}
	check := func(t *rapid.T, value any, mayBeCut bool) {
		for i, want := range []any{at(value, "a"), at(value, "b", "a"), at(value, "b", "<", "b")} {
			var got any
			if p.values[i] == nil && (mayBeCut || want == nil) {
				continue
			}
			if err := json.Unmarshal(p.values[i], &got); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("path %d has %s, want %v", i, []byte(p.values[i]), want)
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		value := jsonValues(3).Draw(t, "value")
		input, _ := json.Marshal(value) // it escapes "<"
		if rapid.Bool().Draw(t, "indent") {
			input, _ = json.MarshalIndent(value, " ", "\t")
			input = bytes.ReplaceAll(input, []byte(",\n"), []byte(" ,\r\n"))
		}
		if err := p.pick(input); err != nil {
			t.Fatal(err)
		}
		check(t, value, false)

		for end := range input {
			if err := p.pick(input[:end]); (err == nil) != json.Valid(input[:end]) {
				t.Fatalf("pick(%s) = %v", input[:end], err)
			}
			check(t, value, true)
		}
	})
}
