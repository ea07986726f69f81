package schema

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"
)

// A Record is a [*Post], an [*XEvent], a [*Gap] or a [*Rejected].
type Record interface {
	Attributes() Envelope
	AppendJSON(dst []byte) []byte
}

// Attributes returns the attributes that every [Record] has.
func (e *Envelope) Attributes() Envelope { return *e }

// ErrUnknownType is the error for a CloudEvent that this package has no type
// for, such as a notice from a later release. Consumers can skip it.
var ErrUnknownType = errors.New("unknown record type")

// Original is the upstream's own JSON, which may repeat a key or cut a
// surrogate pair in half.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Decode reads a message's body. It ignores fields that it does not know, and
// keeps no reference to body.
func Decode(body []byte) (Record, error) {
	var e Envelope
	if err := json.Unmarshal(body, &e, lenient); err != nil {
		return nil, fmt.Errorf("decoding a record: %w", err)
	}
	if e.Source == "" || e.ID == "" || e.Type == "" {
		return nil, errors.New("decoding a record: it lacks a source, an id or a type, so feedgate did not write it")
	}
	record := recordOf(e.Type)
	if record == nil {
		return nil, fmt.Errorf("decoding record %q: %w %q", e.ID, ErrUnknownType, e.Type)
	}
	if err := json.Unmarshal(body, record, lenient); err != nil {
		return nil, fmt.Errorf("decoding record %q: %w", e.ID, err)
	}
	return record, nil
}

func recordOf(typ string) Record {
	switch typ {
	case TypePost, TypePostEdited, TypePostUpdated, TypePostRemoved, TypePostRestored:
		return new(Post)
	case KindDiscourse.GapType(), KindX.GapType():
		return new(Gap)
	case KindDiscourse.RejectedType(), KindX.RejectedType():
		return new(Rejected)
	}
	if strings.HasPrefix(typ, "x.") && !strings.HasPrefix(typ, "x.feedgate.") {
		return new(XEvent)
	}
	return nil
}
