package rawjson

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func checkScanner(t *testing.T, input []byte) {
	t.Helper()
	var s Scanner
	s.Reset(input)
	value := s.Value()
	s.End()
	valid := json.Valid(input)
	if (s.Err() == nil) != valid || valid && !bytes.Equal(value, bytes.TrimSpace(input)) {
		t.Fatalf("%.200q gives %.200q, %v; encoding/json says valid = %t", input, value, s.Err(), valid)
	}
}

func checkAppendString(t *testing.T, text string) {
	t.Helper()
	want, _ := jsontext.AppendQuote([]byte("["), text)
	if got := AppendString([]byte("["), text); !bytes.Equal(got, want) {
		t.Fatalf("%q is written as %s, want %s", text, got, want)
	}
}

const sample = ` {"a":[0,-1.50e+3,2E-1,true,false,null,{},[ ]], "\u00e9\n" : "a longer text, é \"\\\/\b\f\r\t\uD83d"} `

func TestScannerAgreesOnEachChangedByte(t *testing.T) {
	for i := range len(sample) {
		checkScanner(t, []byte(sample[:i]))
		checkScanner(t, []byte(sample[:i]+sample[i+1:]))
		for c := range 256 {
			input := []byte(sample)
			input[i] = byte(c)
			checkScanner(t, input)
		}
	}
}

func TestScannerBoundsItsDepth(t *testing.T) {
	for _, depth := range []int{maxScanDepth, maxScanDepth + 1} {
		checkScanner(t, []byte(strings.Repeat("[", depth)+strings.Repeat("]", depth)))
	}
}

func TestAppendStringAgreesOnEachByteInEachPlace(t *testing.T) {
	for i := range 20 {
		for c := range 256 {
			text := []byte("twenty plain letters")
			text[i] = byte(c)
			checkAppendString(t, string(text))
		}
	}
}

func FuzzAgreesWithLibraries(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, input []byte) {
		checkScanner(t, input)
		checkAppendString(t, string(input))
	})
}
