package config

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"
)

// A field is a key that a section accepts, and where its value goes.
type field struct {
	name  string
	value reflect.Value
	tag   valueTag
	// fromFile is true when the file used the key's _file form.
	fromFile bool
	// addEntry is set, in place of value, for a list of sources. It adds a source
	// and returns it to be filled in.
	addEntry func(index int) *Source
}

// fieldsOf returns the fields of the struct v, in order.
func fieldsOf(v reflect.Value) []field {
	var fields []field
	for member, value := range v.Fields() {
		name, _, _ := strings.Cut(member.Tag.Get("yaml"), ",")
		name = cmp.Or(name, strings.ToLower(member.Name))
		if name != "-" && member.IsExported() {
			fields = append(fields, field{name: name, value: value, tag: valueTag(member.Tag.Get("config"))})
		}
	}
	return fields
}

// findField returns the field that a key names, in its plain or its _file form.
func findField(fields []field, key string) (field, bool) {
	name, fromFile := strings.CutSuffix(key, "_file")
	for _, f := range fields {
		if f.name == name && (!fromFile || f.tag.isSecret()) {
			f.fromFile = fromFile
			return f, true
		}
	}
	return field{}, false
}

// listField returns the member of the struct v that takes a list, if it has one.
func listField(v reflect.Value) (reflect.Value, bool) {
	if v.Kind() == reflect.Struct {
		for member, value := range v.Fields() {
			if valueTag(member.Tag.Get("config")) == tagList {
				return value, true
			}
		}
	}
	return reflect.Value{}, false
}

func listKeys(fields []field) string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return "the keys here are " + strings.Join(names, ", ")
}

var keyPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_. -]{0,31}$`)

// explainUnknown returns how to show a key that no field has, and a hint. The key
// is shown only if it looks like one: a missing space or quote can turn a secret
// into a key.
func explainUnknown(key string, value *yaml.Node, fields []field) (shown, hint string) {
	if strings.Contains(key, noBreakSpace) {
		return "?", retypeSpaces
	}
	if !keyPattern.MatchString(key) {
		return "?", listKeys(fields)
	}
	var spellings []string
	for _, f := range fields {
		spellings = append(spellings, f.name)
		if f.tag.isSecret() {
			spellings = append(spellings, f.name+"_file")
		}
	}
	typed := strings.ToLower(key)
	guess := nearest(typed, spellings)
	switch {
	case levenshtein.ComputeDistance(typed, guess) <= 1+len(guess)/4:
		return key, "did you mean " + guess + "?"
	case isNull(value):
		return "?", listKeys(fields)
	}
	return key, listKeys(fields)
}

func nearest(typed string, words []string) string {
	return slices.MinFunc(words, func(a, b string) int {
		return levenshtein.ComputeDistance(typed, a) - levenshtein.ComputeDistance(typed, b)
	})
}
