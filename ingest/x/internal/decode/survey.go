package decode

import (
	"fmt"
	"strings"
)

// A Survey holds a field map against sample frames, to tell a user whether it fits.
type Survey struct {
	// Frames counts the samples that were not control frames, and Events those that were events.
	Frames, Events int
	// ErrorReport is the last error that the feed reported.
	ErrorReport string
	// NoCursor is set by the caller for a feed that cannot resume, and so needs no sid.
	NoCursor bool

	decoder *Decoder
	found   [numFields]bool
}

// NewSurvey returns a survey of what d makes of frames.
func NewSurvey(d *Decoder) *Survey { return &Survey{decoder: d} }

// Add decodes one sample.
func (s *Survey) Add(f Frame) {
	for _, item := range s.decoder.Decode(f) {
		if item.ErrorReport != nil {
			s.ErrorReport = string(item.ErrorReport)
		}
		if item.Class == Control {
			continue
		}
		s.Frames++
		if item.Class == Event {
			s.Events++
		}
		for i, v := range s.decoder.picker.values {
			s.found[i] = s.found[i] || present(v) && isScalar(v)
		}
	}
}

// MissingRequired lists the fields that every feed needs and that no sample had.
func (s *Survey) MissingRequired() string {
	if s.NoCursor {
		return s.missing(fieldID, fieldType)
	}
	return s.missing(fieldID, fieldSID, fieldType)
}

// MissingUsual lists the fields that most feeds have and that no sample had.
func (s *Survey) MissingUsual() string {
	return s.missing(fieldTime, fieldPostID, fieldText, fieldAuthorID, fieldAuthorHandle)
}

func (s *Survey) missing(fields ...int) string {
	paths := s.decoder.opts.Fields.paths()
	var names []string
	for _, f := range fields {
		if !s.found[f] {
			names = append(names, fmt.Sprintf("fields.%s (%s)", fieldNames[f], paths[f]))
		}
	}
	return strings.Join(names, ", ")
}
