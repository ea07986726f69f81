package discoursetest

import "strings"

// A Flaw spoils how one post is served.
type Flaw uint8

// The flaws.
const (
	Sound Flaw = iota
	InvalidUTF8
	InvalidJSON
	// TooDeep has a field nested 20,000 deep.
	TooDeep
	NoID
	// Huge has a field of 2 MB.
	Huge
	// OddTypes repeats known fields with other types, as a plugin might. It is valid JSON.
	OddTypes
	// LoneSurrogate has half of a surrogate pair in a field. It is valid JSON.
	LoneSurrogate
	// Giant has a field of 20 MiB.
	Giant
	// Unrenderable makes every reply that would hold the post a 500.
	Unrenderable
)

var flawedFields = map[Flaw]func() string{
	InvalidUTF8:   func() string { return `,"signature":"caf` + "\xe9" + `"` },
	InvalidJSON:   func() string { return `,"rating":NaN` },
	TooDeep:       func() string { return `,"tree":` + strings.Repeat("[", 20000) + strings.Repeat("]", 20000) },
	Huge:          func() string { return `,"blob":"` + strings.Repeat("x", 2<<20) + `"` },
	Giant:         func() string { return `,"blob":"` + strings.Repeat("x", 20<<20) + `"` },
	OddTypes:      func() string { return `,"name":{"first":"A"},"post_number":[1],"topic_title":7` },
	LoneSurrogate: func() string { return `,"signature":"\ud83d"` },
}

// Spoil changes how a post is served. [Sound] mends it.
func (f *Forum) Spoil(id int64, flaw Flaw) { f.change(id, "", func(r *row) { r.flaw = flaw }) }
