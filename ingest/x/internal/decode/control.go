package decode

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"regexp"
	"slices"

	"github.com/feedgate/feedgate/internal/rawjson"
)

// A controlKind says whether an object is a control frame.
type controlKind int

const (
	notControl controlKind = iota
	plainControl
	errorReport
)

// An object within both of these is too small to hold a post.
const (
	maxSmallMembers = 2
	maxSmallBytes   = 80
)

var (
	// typeName matches the members in which providers say what a frame is.
	typeName    = regexp.MustCompile(`(?i)^(\W?type|.*(event|message|msg)_?type|t|e|op|event|kind|action|method|channel|status)$`)
	controlWord = regexp.MustCompile(`(?i)^"(\w+[.:])?(hello|welcome|connected|ready|subscribed|ack|heartbeat|hb|keep.?alive|ping|pong|tick|status|info|notice)"$`)
	errorWord   = regexp.MustCompile(`(?i)^"(\w+[.:])?error"$`)
	// textMember matches a member that may be a post's text, at any depth.
	textMember = regexp.MustCompile(`(?i)"(\w*text|body|content)"\s*:\s*"`)
	// jsonInString matches a string that holds an object or an array, as some providers' payloads do.
	jsonInString = regexp.MustCompile(`^"\s*[{[]`)
	// emptyValue matches what providers put in `error` to say that there is none.
	emptyValue = regexp.MustCompile(`^(null|false|0|""|\[\s*\]|\{\s*\})?$`)

	// connectionTypes are about the connection even where they have an id. A
	// word such as "status" could then be the type of an event.
	connectionTypes = []string{`"hello"`, `"welcome"`, `"connected"`, `"heartbeat"`, `"keepalive"`, `"ping"`, `"pong"`}
)

// mayBeControl is the quick test that spares events the work of classify.
func mayBeControl(picked []jsontext.Value) bool {
	if !present(picked[fieldID]) || !present(picked[fieldType]) {
		return true
	}
	return !present(picked[fieldPostID]) && slices.Contains(connectionTypes, string(picked[fieldType]))
}

// classify looks at an object that is no sound event. Under a wrong field map
// that is true of every post, and a control frame is dropped. So an object is
// one only if its type says so, or if it has no text and either reports an
// error or is too small to be an event.
func classify(object []byte, picked []jsontext.Value) controlKind {
	var members map[string]jsontext.Value
	if json.Unmarshal(object, &members, rawjson.Lenient) != nil {
		return notControl
	}
	types := []jsontext.Value{picked[fieldType], picked[fieldOp]}
	hasError := false
	hasText := false
	hasNested := false
	for name, value := range members {
		if name == "error" || name == "errors" {
			hasError = hasError || !emptyValue.Match(value)
			continue
		}
		if typeName.MatchString(name) {
			types = append(types, value)
		}
		hasText = hasText || textMember.MatchString(`"`+name+`":`+string(value))
		hasNested = hasNested || !isScalar(value) || jsonInString.Match(value)
	}
	says := func(word *regexp.Regexp) bool {
		return slices.ContainsFunc(types, func(v jsontext.Value) bool { return word.Match(v) })
	}
	// An id, or a type with a position, marks an event that lacks something. So
	// does a null id, which is what a jq program gives for a wrong path.
	isPartOfEvent := picked[fieldID] != nil || present(picked[fieldSID]) && present(picked[fieldType])

	isSmall := len(members) <= maxSmallMembers && len(object) <= maxSmallBytes

	switch {
	case present(picked[fieldPostID]) && present(picked[fieldText]):
		return notControl
	case says(errorWord), hasError && !hasText:
		return errorReport
	case says(controlWord), isSmall && !hasNested && !hasText && !isPartOfEvent:
		return plainControl
	}
	return notControl
}

func isScalar(v jsontext.Value) bool { return v.Kind() != '{' && v.Kind() != '[' }
