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

func TestPickerAcceptsExactlyValidJSON(t *testing.T) {
	const sample = ` {"a":[{"b":0},-1.50e+3,true,null,{},[ ]], "b" : {"\ud83d\n\u00e9":false,"a":"é \"\/\uD83d"},"c":{"d":[1,"e"]}} `
	p := newPicker([]string{"b.a"})
	p.addList("a", []string{"b"})
	check := func(input string) {
		if err := p.pick([]byte(input)); (err == nil) != json.Valid([]byte(input)) {
			t.Errorf("pick(%q) = %v", input, err)
		}
	}
	for i := range len(sample) {
		check(sample[:i] + sample[i+1:])
		check(sample + sample[:i])
		for c := range 256 {
			check(sample[:i] + string([]byte{byte(c)}) + sample[i+1:])
		}
	}
}
