package schema_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/feedgate/feedgate/schema"
	"github.com/feedgate/feedgate/schema/schematest"
)

type definition struct {
	Ref         string `json:"$ref"`
	Const       string
	Enum        []string
	Required    []string
	AllOf       []definition
	Properties  map[string]definition
	Definitions map[string]definition
}

func definitions(t *testing.T) map[string]definition {
	var root definition
	if err := json.Unmarshal([]byte(schema.JSONSchema), &root); err != nil {
		t.Fatal(err)
	}
	return root.Definitions
}

// The property tests compare the values; this compares the names, and which
// are always there.
func TestJSONSchemaHasTheFieldsOfTheGoTypes(t *testing.T) {
	defs := definitions(t)
	var describe func(name string) map[string]bool
	describe = func(name string) map[string]bool {
		required := map[string]bool{}
		for key, property := range defs[name].Properties {
			if property.Const == "" { // constants have no Go field
				required[key] = slices.Contains(defs[name].Required, key)
			}
		}
		for _, base := range defs[name].AllOf {
			maps.Copy(required, describe(path.Base(base.Ref)))
		}
		return required
	}

	types := []reflect.Type{
		reflect.TypeFor[schema.Post](), reflect.TypeFor[schema.XEvent](), reflect.TypeFor[schema.Gap](), reflect.TypeFor[schema.Rejected](),
	}
	for i := 0; i < len(types); i++ {
		want := map[string]bool{}
		for _, field := range reflect.VisibleFields(types[i]) {
			held := field.Type
			if held.Kind() == reflect.Slice {
				held = held.Elem()
			}
			if held.Kind() == reflect.Struct && held.PkgPath() == types[i].PkgPath() && !slices.Contains(types, held) {
				types = append(types, held)
			}
			if !field.Anonymous {
				key, option, _ := strings.Cut(field.Tag.Get("json"), ",")
				want[key] = option != "omitzero"
			}
		}
		if got := describe(types[i].Name()); !maps.Equal(got, want) {
			t.Errorf("%s: the schema has (name:required)\n%v\nand the Go type has\n%v", types[i].Name(), got, want)
		}
	}
	if len(types) != len(defs) {
		t.Errorf("the schema defines %v, and Go has %v", slices.Sorted(maps.Keys(defs)), types)
	}
}

func TestJSONSchemaHasTheConstants(t *testing.T) {
	defs := definitions(t)
	for _, c := range []struct {
		definition, property string
		want                 any
	}{
		{"Post", "type", postTypes},
		{"Ref", "kind", schema.RefKinds()},
		{"GapData", "reason", schema.GapReasons()},
		{"RejectedData", "reason", schema.RejectReasons()},
	} {
		if got := defs[c.definition].Properties[c.property].Enum; fmt.Sprint(got) != fmt.Sprint(c.want) {
			t.Errorf("%s.%s is one of %v, want %v", c.definition, c.property, got, c.want)
		}
	}
}

func TestAsyncAPIGivesEachSubjectItsGoType(t *testing.T) {
	type reference struct {
		Ref string `yaml:"$ref"`
	}
	var doc struct {
		ContentType string `yaml:"defaultContentType"`
		Channels    map[string]struct {
			Address  string
			Messages map[string]reference
		}
		Operations map[string]struct{ Channel reference }
		Components struct {
			Messages map[string]struct {
				Payload  reference
				Examples []struct{ Payload map[string]any }
			}
		}
	}
	if err := yaml.Unmarshal([]byte(schema.AsyncAPI), &doc); err != nil {
		t.Fatal(err)
	}
	if doc.ContentType != schema.ContentType {
		t.Errorf("the content type is %q", doc.ContentType)
	}

	got := map[string]string{}
	for _, operation := range doc.Operations {
		channel := doc.Channels[path.Base(operation.Channel.Ref)]
		for _, message := range channel.Messages {
			got[channel.Address] = doc.Components.Messages[path.Base(message.Ref)].Payload.Ref
		}
	}
	subjects := append([]string{"x.{type}"}, postTypes...)
	for _, kind := range schema.Kinds() {
		subjects = append(subjects, kind.GapType(), kind.RejectedType())
	}
	want := map[string]string{}
	for _, subject := range subjects {
		want[subject] = definitionOf(t, fmt.Appendf(nil, `{"source":"/","id":"1","type":%q}`, subject))
		key := "{category}"
		if strings.Contains(subject, ".feedgate.") {
			key = ""
		} else if strings.HasPrefix(subject, "x.") {
			key = "{target}"
		}
		want[schema.KeyedSubject(subject, "{source}", key)] = want[subject]
	}
	if !maps.Equal(got, want) {
		t.Errorf("the operations send\n%v\nwant\n%v", got, want)
	}

	for name, message := range doc.Components.Messages {
		body, err := json.Marshal(message.Examples[0].Payload)
		if err == nil {
			err = schematest.Validate(body)
		}
		if err != nil || definitionOf(t, body) != message.Payload.Ref {
			t.Errorf("the example of %s is not a valid %s: %v", name, message.Payload.Ref, err)
		}
	}
}

func definitionOf(t *testing.T, body []byte) string {
	record, err := schema.Decode(body)
	if err != nil {
		t.Fatal(err)
	}
	return "record.schema.json#/definitions/" + reflect.TypeOf(record).Elem().Name()
}
